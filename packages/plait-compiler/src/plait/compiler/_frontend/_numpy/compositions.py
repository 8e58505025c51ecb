"""Functions that are only a few others put together."""

import functools
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir.declined import Declined
from . import memory
from .creation import counting, shape_from
from .indexing import axes_from, axis_from, get, nonzero, put
from .products import matmul
from .shapes import flatten, reshape, with_axes
from .values import (
    LOWERINGS,
    Array,
    Numeric,
    ScalarType,
    constant,
    dtype_from,
    integer,
    lowers,
)


@lowers(np.kron)
def kron(a: Any, b: Any) -> Numeric:
    left, right = memory.in_memory(a), memory.in_memory(b)
    if left.ndim != right.ndim:
        raise Declined("np.kron is compiled for arrays of one rank")
    places = range(2 * left.ndim)
    blocks = with_axes(left, list(places[1::2])) * with_axes(right, list(places[::2]))
    sizes = [integer(m * n) for m, n in zip(left.shape, right.shape, strict=True)]
    return reshape(memory.copied(blocks), sizes)


@lowers(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Numeric:
    left, right, axes = memory.in_memory(a), memory.in_memory(b), constant(axes)
    if isinstance(axes, int):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    inner = [axes_from(given, x.ndim) for given, x in zip(axes, (left, right), strict=True)]
    shared = [code.check_equal(left.shape[i], right.shape[j]) for i, j in zip(*inner, strict=True)]
    rows = [at for at in range(left.ndim) if at not in inner[0]]
    columns = [at for at in range(right.ndim) if at not in inner[1]]
    down, across = [left.shape[at] for at in rows], [right.shape[at] for at in columns]

    def as_matrix(array: Array, *sides: list[code.Atom]) -> Array:
        return memory.contiguous(memory.copied(array).pointer, [*map(code.product, sides)])

    product = matmul(
        as_matrix(left.permuted(rows + inner[0]), down, shared),
        as_matrix(right.permuted(inner[1] + columns), shared, across),
    )
    result = memory.contiguous(memory.in_memory(product).pointer, down + across)
    return memory.strong(memory.loaded(result), ScalarType.BOXED)


@lowers(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Numeric:
    """Its composite is an `einsum`, which as one loop would cost a power of the size more."""
    if not isinstance(arrays, list | tuple) or len(arrays) < 2:
        raise Declined("np.linalg.multi_dot needs a list of two arrays or more")
    first, *middle, last = ranks = [memory.numeric(array).ndim for array in arrays]
    if max(ranks) > 2 or not (first and last) or min(middle, default=2) < 2:
        raise Declined("np.linalg.multi_dot needs matrices, or vectors at its ends")
    if last == 1:  # Starting from a vector forms no matrix.
        return functools.reduce(lambda b, a: matmul(a, b), reversed(arrays))  # type: ignore[no-any-return]
    return functools.reduce(matmul, arrays)  # type: ignore[no-any-return]


@lowers(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    labels = memory.in_memory(x)
    shares = memory.in_memory(1 if weights is None else weights)
    if labels.dtype.kind not in "iu" or labels.ndim != 1 or shares.ndim != (weights is not None):
        raise Declined("np.bincount needs a vector of integers, and any weights in a vector")
    if shares.ndim:
        code.check_equal(labels.shape[0], shares.shape[0])
    lowest, highest = (memory.size_from(f(labels)) for f in (np.min, np.max))
    code.check((lowest >= 0) & (highest < 2**48))
    count = code.op("maximum", highest + 1, *shape_from(minlength))
    result = memory.filled([count], code.INT if weights is None else code.F64)
    put(result, labels, shares, np.add)
    return result


@lowers(np.diag_indices)
def diag_indices(n: Any) -> tuple[Array, ...]:
    return (counting(*shape_from(n)),) * 2


@lowers(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    rows, columns = memory.numeric(arr).shape
    return diag_indices(integer(code.check_equal(rows, columns)))


def _triangle_indices(compare: Any, n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    rows, columns = map(counting, shape_from((n, n if m is None else m)))
    return nonzero(compare(columns, with_axes(rows, [1]) + k))


LOWERINGS[np.tril_indices] = functools.partial(_triangle_indices, np.less_equal)
LOWERINGS[np.triu_indices] = functools.partial(_triangle_indices, np.greater_equal)


@lowers(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Numeric:
    ones = memory.filled(shape_from((N, N if M is None else M)), dtype_from(dtype, code.F64), 1)
    return memory.in_memory(LOWERINGS[np.tril](ones, k))


@lowers(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return nonzero(flatten(memory.numeric(a)))[0]


@lowers(np.ix_)
def crossed(*args: Any) -> tuple[Array, ...]:
    lines = [memory.in_memory(line) for line in args]
    if any(line.ndim != 1 for line in lines):
        raise Declined("np.ix_ needs vectors")
    lines = [nonzero(line)[0] if line.dtype == code.BOOL else line for line in lines]
    axes = range(len(lines))
    return tuple(with_axes(lines[at], [other for other in axes if other != at]) for at in axes)


@lowers(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any) -> Numeric:
    array, picks = memory.in_memory(arr), memory.in_memory(indices)
    if picks.ndim != array.ndim or picks.dtype == code.BOOL:
        raise Declined("np.take_along_axis needs integers of the array's own rank")
    index = list(crossed(*map(counting, array.shape)))
    index[axis_from(axis, array.ndim)] = picks
    return get(array, tuple(index))


def _trapezoids(y: Any, x: Any, dx: Any) -> Any:
    """The area between each two samples along the last axis."""
    heights = memory.in_memory(y)
    code.check(heights.shape[-1] > 1)
    later, earlier = (..., slice(1, None)), (..., slice(-1))
    if x is not None:
        points = memory.in_memory(x)
        if points.ndim not in (1, heights.ndim):
            raise Declined("the points of an integral need one axis, or as many as its values")
        code.check_equal(points.shape[-1], heights.shape[-1])
        dx = get(points, later) - get(points, earlier)
    return dx * (get(heights, later) + get(heights, earlier)) / 2.0


@lowers("scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    return LOWERINGS[np.sum](_trapezoids(y, x, dx), -1)


@lowers("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, *, initial: Any = None) -> Any:
    totals = LOWERINGS[np.cumsum](_trapezoids(y, x, dx), -1)
    if initial is None:
        return totals
    if constant(initial) != 0:
        raise Declined("a cumulative integral starts at zero")
    start = memory.filled([*totals.shape[:-1], code.ONE], totals.dtype)
    return LOWERINGS[np.concatenate]([start, totals], -1)
