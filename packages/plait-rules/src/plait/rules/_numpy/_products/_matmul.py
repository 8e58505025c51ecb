"""Matrix products. They are in every inner loop, so each case has a pullback of its own."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..._cotangents import Outer
from ..._define import rrule
from ..._types import Array, Cotangents, Pullback
from .._arguments import conj, sum_leading
from .._matrices import adjoint, product

_LARGE = 1024  # Elements. A smaller outer product is quicker to make than to put off.


@rrule(np.matmul, linear=2)
def matmul_rule(a: Array, b: Array, *, axes: Any = None) -> tuple[Array, Pullback]:
    if axes is not None:
        return _along_axes(a, b, axes)
    try:
        ranks = a.ndim, b.ndim
    except AttributeError:
        ranks = 0, 0  # A Python number, which NumPy is about to refuse.
    if ranks == (2, 1) and type(a) is type(b) is ndarray and a.dtype.kind == b.dtype.kind == "f":
        # The step of many a small recurrence, where dot takes half the time of the ufuncs.
        return a.dot(b), lambda dy: (lambda: _outer(dy, b), lambda: dy.dot(a))
    if ranks[0] > 2 and ranks[1] == 2 and a.shape[-1] == b.shape[0]:
        return _stack_times_matrix(a, b)
    return a @ b if all(ranks) else np.matmul(a, b), _PULLBACKS.get(ranks, _of_stacks)(a, b)


@rrule(np.dot, linear=2)
def dot_rule(a: Array, b: Array, out: None = None) -> tuple[Array, Pullback]:
    y = np.dot(a, b)
    ranks = getattr(a, "ndim", 0), getattr(b, "ndim", 0)
    if 0 in ranks:
        return y, lambda dy: (lambda: dy * conj(b), lambda: dy * conj(a), None)
    pullback = _PULLBACKS.get(ranks, _of_tensors)(a, b)
    return y, lambda dy: (*pullback(dy), None)


def _of_vectors(a: Array, b: Array) -> Pullback:
    return lambda dy: (lambda: dy * conj(b), lambda: dy * conj(a))


def _of_matrix_and_vector(a: Array, b: Array) -> Pullback:
    return lambda dy: (lambda: _outer(dy, conj(b)), lambda: _dense(dy) @ conj(a))


def _of_vector_and_matrix(a: Array, b: Array) -> Pullback:
    return lambda dy: (lambda: conj(b) @ _dense(dy), lambda: _outer(conj(a), dy))


def _outer(left: Array, right: Array) -> Any:
    if not (type(left) is type(right) is ndarray):
        return left[:, None] * right
    return left[:, None].dot(right[None]) if len(left) * len(right) < _LARGE else Outer(left, right)


def _of_matrices(a: Array, b: Array) -> Pullback:
    def pullback(dy: Array) -> Cotangents:
        dy = _dense(dy)
        return lambda: dy @ conj(b).T, lambda: product(conj(a).T, dy)

    return pullback


_PULLBACKS = {
    (1, 1): _of_vectors,
    (2, 1): _of_matrix_and_vector,
    (1, 2): _of_vector_and_matrix,
    (2, 2): _of_matrices,
}


def _stack_times_matrix(a: Array, b: Array) -> tuple[Array, Pullback]:
    """One large product in each direction, where NumPy would make one for each matrix."""
    shape, count = a.shape, math.prod(a.shape[:-1])
    rows = a.reshape(count, shape[-1])

    def pullback(dy: Array) -> Cotangents:
        dy = _dense(dy.reshape(count, b.shape[1]))
        return lambda: (dy @ conj(b).T).reshape(shape), lambda: product(conj(rows).T, dy)

    return (rows @ b).reshape(*shape[:-1], b.shape[1]), pullback


def _of_stacks(a: Array, b: Array) -> Pullback:
    """An operand with no batch axes gets one contraction, and not a sum of many products."""

    def da(dy: Array) -> Array:
        if b.ndim == 1:
            return dy[..., None] * conj(b)
        if a.ndim > 2:
            return _dense(dy) @ adjoint(b)
        if a.ndim == 1:
            return (conj(b) @ dy[..., None])[..., 0]
        summed = [*range(b.ndim - 2), b.ndim - 1]
        return np.tensordot(dy, conj(b), (summed, summed))

    def db(dy: Array) -> Array:
        if b.ndim == 1:
            return np.tensordot(dy, conj(a), dy.ndim)
        if a.ndim == 1:
            return conj(a)[:, None] * dy[..., None, :]
        return adjoint(a) @ _dense(dy)

    return lambda dy: (lambda: da(dy), lambda: db(dy))


def _along_axes(a: Array, b: Array, axes: Any) -> tuple[Array, Pullback]:
    """``axes`` says where the matrices or vectors lie in each operand and in the result."""
    places = [(place,) if isinstance(place, int) else place for place in axes]
    ends = [tuple(range(-len(place), 0)) for place in places]
    moved = [np.moveaxis(x, places[at], ends[at]) for at, x in enumerate((a, b))]
    inner = _of_stacks(*moved)

    def cotangent(at: int, dy: Array) -> Array:
        part = inner(np.moveaxis(dy, places[2], ends[2]))[at]()
        return np.moveaxis(sum_leading(part, moved[at].ndim), ends[at], places[at])

    y = np.matmul(a, b, axes=axes)
    return y, lambda dy: (lambda: cotangent(0, dy), lambda: cotangent(1, dy))


def _of_tensors(a: Array, b: Array) -> Pullback:
    """`np.dot` joins the last axis of ``a`` to the last but one of ``b``, and pairs no others."""
    joined = max(b.ndim - 2, 0)
    of_a = list(range(a.ndim - 1))
    of_b = [axis for axis in range(b.ndim) if axis != joined]

    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: np.tensordot(dy, conj(b), (list(range(len(of_a), dy.ndim)), of_b)),
            lambda: np.moveaxis(np.tensordot(conj(a), dy, (of_a, of_a)), 0, joined),
        )

    return pullback


def _dense(dy: Array) -> Array:
    """A sum's cotangent is a broadcast view, which would keep a product from reaching BLAS."""
    return dy.copy() if type(dy) is np.ndarray and 0 in dy.strides else dy
