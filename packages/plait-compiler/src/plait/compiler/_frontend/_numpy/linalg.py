"""Solves, factors and determinants. Like NumPy, they work in float64 whatever they are given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import F32, F64, ONE, ZERO, Atom
from ..._ir.declined import Declined
from . import factors, maps, memory
from .creation import diagonal_of, eye
from .elementwise import apply, converted
from .indexing import broadcast
from .reductions import all_true
from .shapes import swapaxes, with_axes
from .values import Array, Number, Numeric, Shape, constant, lowers, number

_SlogdetResult: Any = type(np.linalg.slogdet(np.eye(1)))


def _solve(a: Array, b: Array) -> Array:
    return factors.Lu(a).solve(memory.copied(b))


def _solve_triangular(a: Array, b: Array, *, is_lower: bool) -> Array:
    triangle = memory.copied(a)
    code.check(number(all_true(diagonal_of(triangle))).atom)
    return factors.Triangle(triangle, is_lower=is_lower).solve(memory.copied(b))


def _square(a: Any) -> Array:
    matrix = memory.in_memory(a)
    if matrix.ndim < 2:
        raise Declined("linear algebra is given something other than a matrix")
    code.check_equal(matrix.shape[-2], matrix.shape[-1])
    return matrix


def _each_matrix(f: Callable[..., Array], shape: Shape, *stacks: Array) -> Array:
    """Apply a function of float64 matrices, with results of this shape, over stacks of them."""
    dtype = F32 if all(stack.dtype == F32 for stack in stacks) else F64
    wide = [memory.in_memory(converted(stack, F64)) for stack in stacks]
    batch = maps.broadcast_shape(*[stack.shape[:-2] for stack in wide])
    if not batch:
        return memory.in_memory(converted(f(*wide), dtype))
    result = memory.allocate(batch + shape, dtype)
    with maps.each_index(batch) as index:
        matrices = [broadcast(stack, batch + stack.shape[-2:]).at(*index) for stack in wide]
        maps.fill(result.at(*index), f(*matrices))
    return result


def _last_axis_at(array: Array, index: Atom) -> Numeric:
    return memory.loaded(array.permuted([-1, *range(array.ndim - 1)]).at(index))


def _solution(f: Callable[..., Array], a: Any, b: Any) -> Numeric:
    matrix, given = _square(a), memory.in_memory(b)
    if not given.ndim:
        raise Declined("a system is solved for a number")
    columns = with_axes(given, [1]) if given.ndim == 1 else given
    code.check_equal(matrix.shape[-1], columns.shape[-2])
    x = _each_matrix(f, columns.shape[-2:], matrix, columns)
    return _last_axis_at(x, ZERO) if given.ndim == 1 else x


@lowers(np.linalg.solve)
def solve(a: Any, b: Any) -> Numeric:
    return _solution(_solve, a, b)


@lowers(np.linalg.inv)
def inv(a: Any) -> Numeric:
    matrix = _square(a)
    return solve(matrix, eye(Number(matrix.shape[-1]), dtype=matrix.dtype))


@lowers(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    pairs = _each_matrix(
        lambda a: factors.Lu(a).signed_log_determinant(), (code.const(2),), _square(a)
    )
    return _SlogdetResult(_last_axis_at(pairs, ZERO), _last_axis_at(pairs, ONE))


@lowers(np.linalg.det)
def det(a: Any) -> Numeric:
    sign, size = slogdet(a)
    return apply(np.multiply, sign, apply(np.exp, size))


@lowers(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Array:
    matrix = _square(a)
    if constant(upper):
        return swapaxes(cholesky(swapaxes(matrix, -1, -2)), -1, -2)
    return _each_matrix(factors.cholesky, matrix.shape[-2:], matrix)


def _as_scipy_takes(value: Any, check_finite: Any) -> Array:
    array = memory.in_memory(value)
    if array.ndim > 2 or array.dtype not in (F32, F64):
        raise Declined("SciPy's linear algebra is compiled for single matrices of floats")
    if constant(check_finite):
        code.check(number(all_true(apply(np.isfinite, array))).atom)
    return array


@lowers("scipy.linalg.cholesky")
def scipy_cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Array:
    return cholesky(_as_scipy_takes(a, check_finite), upper=not constant(lower))


@lowers("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> tuple[Array, bool]:
    """SciPy says that the other triangle holds anything at all. Here it holds zeros."""
    return scipy_cholesky(a, lower, check_finite=check_finite), bool(constant(lower))


@lowers("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: Any = False, *, check_finite: Any = True
) -> Numeric:
    matrix, is_lower = _square(_as_scipy_takes(a, check_finite)), bool(constant(lower))
    if constant(trans) in (1, 2, "T", "C"):
        matrix, is_lower = swapaxes(matrix, 0, 1), not is_lower
    elif constant(trans) not in (0, "N"):
        raise Declined(f"trans={trans!r} means nothing to solve_triangular")
    given = _as_scipy_takes(b, check_finite)
    return _solution(lambda a, b: _solve_triangular(a, b, is_lower=is_lower), matrix, given)


@lowers("scipy.linalg.cho_solve")
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True
) -> Numeric:
    if constant(overwrite_b):
        raise Declined("cho_solve is not compiled with `overwrite_b`")
    factor, lower = c_and_lower
    for trans in (0, 1) if constant(lower) else (1, 0):
        b = solve_triangular(factor, b, trans, lower, check_finite=check_finite)
    return memory.numeric(b)
