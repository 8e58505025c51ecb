"""Products of vectors and matrices."""

import functools
import operator
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL, ONE
from ..._ir.declined import Declined
from . import maps, memory
from .elementwise import apply, builtin_rule, converted
from .joining import stack
from .matrix_products import multiply
from .matrix_vector import matrix_times_vector
from .reductions import total
from .shapes import as_vector, moveaxis, swapaxes, with_axes
from .values import LOWERINGS, Array, Lazy, Numeric, dtype_from, lowers


def as_factors(*given: Any) -> list[Numeric]:
    values = [memory.strong(memory.numeric(value)) for value in given]
    common = np.result_type(*[value.dtype for value in values])
    if common == BOOL:
        raise Declined("a product of booleans is outside the native subset")
    return [converted(value, dtype_from(common, common)) for value in values]


def _contracted(a: Numeric, b: Numeric, axis: int) -> Numeric:
    return total(apply(np.multiply, a, b), axis, a.dtype)


def _with_axis(value: Numeric, axis: int) -> Array:
    return with_axes(memory.in_memory(value), [axis % (value.ndim + 1)])


@lowers(np.matmul, operator.matmul)
def matmul(x1: Any, x2: Any, /) -> Numeric:
    builtin_rule(np.matmul)
    a, b = as_factors(x1, x2)
    if not (a.ndim and b.ndim):
        raise Declined("a matrix product is given a number")
    code.check_equal(a.shape[-1], b.shape[-min(b.ndim, 2)])
    # A matrix that is still to be computed, as in `2 * a @ x`, is used as it is and never stored.
    if (a.ndim, b.ndim) == (2, 1) and not _is_unstored(a):
        return matrix_times_vector(memory.in_memory(a), memory.in_memory(b))
    if (a.ndim, b.ndim) == (1, 2) and not _is_unstored(b):
        return matrix_times_vector(swapaxes(b, 0, 1), memory.in_memory(a))
    if b.ndim == 1:
        return _contracted(a, b, -1)
    if a.ndim == 1:
        return _contracted(_with_axis(a, -1), b, -2)
    if a.dtype.kind != "f":
        return _contracted(_with_axis(a, -1), _with_axis(b, -3), -2)
    return matrix_product(memory.in_memory(a), memory.in_memory(b))


def _is_unstored(value: Numeric) -> bool:
    return isinstance(value, Lazy) and value.stored is None


def matrix_product(a: Array, b: Array) -> Array:
    batch = maps.broadcast_shape(a.shape[:-2], b.shape[:-2])
    result = memory.allocate([*batch, a.shape[-2], b.shape[-1]], a.dtype)
    if a.ndim > 2 and b.ndim == 2 and a.is_contiguous:
        multiply(_as_one_matrix(result), _as_one_matrix(a), b)
    else:
        multiply(result, a, b)
    return result


def _as_one_matrix(stack: Array) -> Array:
    """All the rows of a contiguous stack."""
    return stack.viewed([code.product(stack.shape[:-1]), stack.shape[-1]], [stack.shape[-1], ONE])


@lowers(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any) -> Numeric:
    a, b = as_factors(a, b)
    if b.ndim > 2 and a.ndim > 1:
        left = with_axes(memory.in_memory(a), list(range(a.ndim - 1, a.ndim + b.ndim - 2)))
        code.check_equal(a.shape[-1], b.shape[-2])
        return _contracted(left, swapaxes(b, -1, -2), -1)
    return matmul(a, b) if a.ndim and b.ndim else apply(np.multiply, a, b)


@lowers(np.inner)
def inner(a: Any, b: Any, /) -> Numeric:
    a, b = as_factors(a, b)
    return dot(a, swapaxes(b, -1, -2) if b.ndim > 1 and a.ndim else b)


@lowers(np.vdot)
def vdot(a: Any, b: Any, /) -> Numeric:
    return matmul(as_vector(a), as_vector(b))


@lowers(np.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Numeric:
    a, b = (moveaxis(operand, axis, -1) for operand in as_factors(x1, x2))
    code.check_equal(a.shape[-1], b.shape[-1])
    return _contracted(a, b, -1)


@lowers(np.outer)
def outer(a: Any, b: Any) -> Numeric:
    return apply(np.multiply, _with_axis(as_vector(a), -1), as_vector(b))


@lowers(np.cross)
def cross(a: Any, b: Any) -> Numeric:
    left, right = map(memory.in_memory, as_factors(a, b))
    if not (left.ndim and right.ndim):
        raise Declined("a cross product is given a number")
    components = []
    for array in (left, right):
        code.check_equal(array.shape[-1], code.const(3))
        rows = array.permuted([-1, *range(array.ndim - 1)])
        components.append([memory.loaded(rows.at(code.const(at))) for at in range(3)])
    u, v = components
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


def _ufunc_outer(ufunc: Any, a: Any, b: Any, /) -> Numeric:
    left, right = memory.in_memory(a), memory.strong(memory.numeric(b))
    return apply(ufunc, with_axes(left, list(range(left.ndim, left.ndim + right.ndim))), right)


for _ufunc in (np.add, np.subtract, np.multiply, np.minimum, np.maximum):
    LOWERINGS[f"numpy.{_ufunc.__name__}.outer"] = functools.partial(_ufunc_outer, _ufunc)
