"""Functions that are only a few others put together."""

import functools
import itertools
from typing import Any

import numpy as np

from .._declined import Declined
from .._ir import builder as code
from . import memory
from .creation import counting, eye, shape_from
from .indexing import axis_from, get, nonzero
from .products import matmul
from .reductions import all_true, mean, total
from .shapes import reshape, with_axes
from .values import LOWERINGS, Array, Number, Numeric, constant, integer, lowers


@lowers(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Numeric]:
    array, cuts = memory.in_memory(ary), indices_or_sections
    axis = axis_from(axis, array.ndim)
    if not isinstance(cuts, list | tuple):
        count, size = constant(cuts), array.shape[axis]
        code.check((size // count * count).equals(size) & code.const(count > 0, code.BOOL))
        cuts = [integer(size // count * at) for at in range(1, count)]
    spans = itertools.pairwise([None, *cuts, None])
    return [get(array, (*[slice(None)] * axis, slice(*span))) for span in spans]


@lowers(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Numeric:
    if weights is None:
        return mean(a, axis)
    values, shares = memory.numeric(a), memory.in_memory(weights)
    if values.ndim != shares.ndim or values.dtype != shares.dtype:
        raise Declined("np.average is compiled for weights of the array's own shape and dtype")
    for size, other in zip(values.shape, shares.shape, strict=True):
        code.check_equal(size, other)
    whole = memory.stored(total(shares, axis))
    code.check(memory.element(all_true(whole), ()))
    result: Numeric = total(values * shares, axis) / whole
    return result


@lowers(np.kron)
def kron(a: Any, b: Any) -> Numeric:
    left, right = memory.in_memory(a), memory.in_memory(b)
    if left.ndim != right.ndim:
        raise Declined("np.kron is compiled for arrays of one rank")
    places = range(2 * left.ndim)
    blocks = with_axes(left, list(places[1::2])) * with_axes(right, list(places[::2]))
    sizes = [integer(m * n) for m, n in zip(left.shape, right.shape, strict=True)]
    return reshape(memory.copied(blocks), sizes)


@lowers(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Numeric:
    matrix, power = memory.in_memory(a), constant(n)
    if matrix.ndim != 2 or power < 0:
        raise Declined("np.linalg.matrix_power is compiled for one matrix and a power of 0 or more")
    size = code.check_equal(matrix.shape[0], matrix.shape[1])
    if power < 2:
        return matrix if power else eye(Number(size), dtype=matrix.dtype)
    even = matrix_power(matmul(matrix, matrix), power // 2)
    return matmul(even, matrix) if power % 2 else even


def _triangle_indices(compare: Any, n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    rows, columns = map(counting, shape_from((n, n if m is None else m)))
    return nonzero(compare(columns, with_axes(rows, [1]) + k))


LOWERINGS[np.tril_indices] = functools.partial(_triangle_indices, np.less_equal)
LOWERINGS[np.triu_indices] = functools.partial(_triangle_indices, np.greater_equal)
