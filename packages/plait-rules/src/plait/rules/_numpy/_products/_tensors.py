"""Inner, outer, cross and Kronecker products, `np.tensordot` and traces."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._define import composite, rrule
from ..._types import Array, Cotangents, Function, Pullback
from .._arguments import arrays_in, beside, conj, sum_leading
from .._matrices import adjoint
from ._contraction import contract, contraction_pullback, labels

_LONGEST_CHAIN = 50  # `np.einsum` has only 52 subscripts.
_vecdot: Function = np.vecdot  # NumPy's type stubs omit its keywords.


@rrule(np.tensordot, linear=2)
def tensordot_rule(a: Array, b: Array, axes: Any = 2) -> tuple[Array, Pullback]:
    y = np.tensordot(a, b, axes)
    if isinstance(axes, int | np.integer):
        axes = range(-axes, 0), range(axes)
    pullback = _joining(a, b, *axes)
    return y, lambda dy: (*pullback(dy), None)


@rrule(np.inner, linear=2)
def inner_rule(a: Array, b: Array) -> tuple[Array, Pullback]:
    joined = (-1,) if np.ndim(a) and np.ndim(b) else ()
    return np.inner(a, b), _joining(a, b, joined, joined)


def _joining(a: Array, b: Array, axes_a: Any, axes_b: Any) -> Pullback:
    """The pullback of a product that sums some pairs of axes, and keeps the others in order."""
    if not (np.ndim(a) and np.ndim(b)):
        return lambda dy: (lambda: dy * conj(b), lambda: dy * conj(a))
    of_a, of_b = labels(a.ndim), list(labels(b.ndim, a.ndim))
    pairs = normalize_axis_tuple(axes_a, a.ndim), normalize_axis_tuple(axes_b, b.ndim)
    for axis_a, axis_b in zip(*pairs, strict=True):
        of_b[axis_b] = of_a[axis_a]
    of_y = [label for label in [*of_a, *of_b] if (label in of_a) != (label in of_b)]
    return contraction_pullback(a, b, of_a, "".join(of_b), "".join(of_y))


@rrule(np.outer, linear=2)
def outer_rule(a: Array, b: Array, out: None = None) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: np.reshape(dy @ conj(np.ravel(b)), np.shape(a)),
            lambda: np.reshape(conj(np.ravel(a)) @ dy, np.shape(b)),
            None,
        )

    return np.outer(a, b), pullback


@rrule(np.vdot, linear=2)
def vdot_rule(a: Array, b: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: conj(dy) * np.reshape(b, np.shape(a)),
            lambda: dy * np.reshape(a, np.shape(b)),
        )

    return np.vdot(a, b), pullback


@rrule(np.vecdot, linear=2)
def vecdot_rule(
    a: Array, b: Array, *, axis: int = -1, keepdims: bool = False
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        dy = np.moveaxis(dy, axis, -1) if keepdims else dy[..., None]
        return lambda: _scaled(conj(dy), b, a, axis), lambda: _scaled(dy, a, b, axis)

    return _vecdot(a, b, axis=axis, keepdims=keepdims), pullback


def _scaled(dy: Array, other: Array, own: Array, axis: int) -> Array:
    """Each operand counts ``axis`` among its own axes, so extra ones are summed before it moves."""
    return np.moveaxis(sum_leading(dy * np.moveaxis(other, axis, -1), own.ndim), -1, axis)


def matvec_rule(a: Array, x: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return lambda: _outer_products(dy, x, a.ndim), lambda: (adjoint(a) @ dy[..., None])[..., 0]

    return np.matvec(a, x), pullback


def vecmat_rule(x: Array, a: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return lambda: np.matvec(a, conj(dy)), lambda: _outer_products(x, conj(dy), a.ndim)

    return np.vecmat(x, a), pullback


def _outer_products(u: Array, v: Array, rank: int) -> Array:
    """``u v^H`` for each pair of vectors. One matrix that served them all gets their sum."""
    if rank > 2:
        return u[..., :, None] * conj(v)[..., None, :]
    return np.tensordot(u, conj(v), (list(range(u.ndim - 1)),) * 2)


if hasattr(np, "matvec"):  # New in NumPy 2.2.
    rrule(np.matvec)(matvec_rule)
    rrule(np.vecmat)(vecmat_rule)


@rrule(np.kron, linear=2)
def kron_rule(a: Array, b: Array) -> tuple[Array, Pullback]:
    rank = max(np.ndim(a), np.ndim(b))
    padded_a, padded_b = [(1,) * (rank - np.ndim(x)) + np.shape(x) for x in (a, b)]
    blocks = [size for pair in zip(padded_a, padded_b, strict=True) for size in pair]
    of_y = labels(2 * rank)
    of_a, of_b = of_y[::2], of_y[1::2]

    def pullback(dy: Array) -> Cotangents:
        dy = np.reshape(dy, blocks)
        return (
            lambda: contract(dy, conj(np.reshape(b, padded_b)), of_y, of_b, of_a),
            lambda: contract(dy, conj(np.reshape(a, padded_a)), of_y, of_a, of_b),
        )

    return np.kron(a, b), pullback


@rrule(np.cross)
def cross_rule(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> tuple[Array, Pullback]:
    y = np.cross(a, b, axisa, axisb, axisc, axis)
    if axis is not None:
        axisa = axisb = axisc = axis

    def in_space(x: Array, at: int) -> Array:
        x = conj(np.moveaxis(x, at, -1))
        return x if x.shape[-1] == 3 else np.concatenate([x, np.zeros_like(x[..., :1])], axis=-1)

    def like(own: Array, at: int, dx: Array) -> Array:
        return np.moveaxis(sum_leading(dx, own.ndim)[..., : own.shape[at]], -1, at)

    def pullback(dy: Array) -> Cotangents:
        if a.shape[axisa] == b.shape[axisb] == 2:
            dy = np.stack([np.zeros_like(dy), np.zeros_like(dy), dy], axis=-1)
        else:
            dy = np.moveaxis(dy, axisc, -1)
        return (
            lambda: like(a, axisa, np.cross(in_space(b, axisb), dy)),
            lambda: like(b, axisb, np.cross(dy, in_space(a, axisa))),
            *[None] * 4,
        )

    return y, pullback


@rrule(np.trace, linear=1)
def trace_rule(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> tuple[Array, Pullback]:
    y, shape = np.trace(a, offset, axis1, axis2, dtype), a.shape

    def pullback(dy: Array) -> Cotangents:
        summed = beside(dy, np.eye(shape[axis1], shape[axis2], offset, dtype=bool))
        da = np.where(summed, dy[..., None, None], 0)
        return np.moveaxis(da, (-2, -1), (axis1, axis2)), *[None] * 5

    return y, pullback


@composite(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any], *, out: None = None) -> Array:
    arrays = arrays_in(arrays)
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2 or len(arrays) > _LONGEST_CHAIN:
        return functools.reduce(np.dot, arrays)
    sublists = [[at, at + 1] for at in range(len(arrays))]
    if arrays[0].ndim == 1:
        sublists[0].pop(0)
    if arrays[-1].ndim == 1:
        sublists[-1].pop()
    for at in range(1, len(arrays)):
        if arrays[at - 1].shape[-1] != arrays[at].shape[0]:  # `np.einsum` would broadcast a 1.
            raise ValueError(f"shapes {arrays[at - 1].shape} and {arrays[at].shape} not aligned")
    return np.einsum(*[item for pair in zip(arrays, sublists, strict=True) for item in pair])
