"""Solves, factors and determinants. Like NumPy, they work in float64 whatever they are given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.jit import blas_integer

from ... import _ir as code
from ..._ir import F32, F64, INT, ONE, ZERO, Atom
from ..._ir.declined import Declined
from . import maps, memory, pullbacks, routines
from .creation import diagonal_of, eye
from .elementwise import apply, converted
from .indexing import broadcast
from .reductions import all_true, total
from .shapes import swapaxes, with_axes
from .values import Array, Number, Numeric, Shape, constant, lowers, number

_SlogdetResult: Any = type(np.linalg.slogdet(np.eye(1)))


def _transposed(matrix: Array) -> Array:
    return matrix.permuted([1, 0])


class _Lu:
    """The pivoted factors of a matrix, as constants."""

    def __init__(self, matrix: Array) -> None:
        self.size = matrix.shape[0]
        with code.untracked():
            self.factors = _transposed(memory.copied(_transposed(matrix)))
            self._pivots = memory.allocate([self.size + 1], blas_integer())
            routines.factorise(self.factors, self._pivots, is_cholesky=False)

    def _pivot(self, row: Atom) -> Atom:
        return code.cast(code.read(self._pivots.element(row)), INT) - 1

    def solved(self, b: Numeric) -> Array:
        x = memory.copied(b)
        with code.repeat(self.size) as row:
            routines.swap_rows(x, row, self._pivot(row))
        routines.substitute(self.factors, x, is_lower=True, is_unit=True)
        routines.substitute(self.factors, x, is_lower=False)
        return x

    def solved_transposed(self, b: Numeric) -> Array:
        x = memory.copied(b)
        routines.substitute(_transposed(self.factors), x, is_lower=True)
        routines.substitute(_transposed(self.factors), x, is_lower=False, is_unit=True)
        with code.repeat(self.size, is_reversed=True) as row:
            routines.swap_rows(x, row, self._pivot(row))
        return x

    def sign(self) -> Atom:
        one = code.const(1, F64)
        sign = code.copy(one, code.cell(one))
        with code.repeat(self.size) as row:
            is_negative = code.read(self.factors.element(row, row)) < 0
            so_far = code.copy(sign)
            flips = is_negative.equals(self._pivot(row).equals(row))
            code.copy(code.select(flips, -so_far, so_far), sign)
        return code.copy(sign)


def _solve(a: Array, b: Array) -> Array:
    lu = _Lu(a)
    with code.untracked():
        x = lu.solved(b)

    def backward() -> None:
        db = lu.solved_transposed(x.shadow())
        with pullbacks.cotangent_of(b) as cotangent:
            maps.fill(cotangent, db, "add")
        with pullbacks.cotangent_of(a) as cotangent:
            routines.multiply(cotangent, memory.copied(-db), _transposed(x), adds=True)

    pullbacks.with_pullback([a, b], [x], backward)
    return x


def _signed_log_determinant(a: Array) -> Array:
    lu = _Lu(a)
    with code.untracked():
        logs = apply(np.log, abs(diagonal_of(lu.factors)))
        result = memory.from_nested([Number(lu.sign()), total(logs)])

    def backward() -> None:
        inverse = lu.solved_transposed(eye(Number(lu.size)))
        with pullbacks.cotangent_of(a) as cotangent:
            maps.fill(cotangent, inverse * memory.loaded(result.shadow().at(ONE)), "add")

    pullbacks.with_pullback([a], [result], backward)
    return result


def _keep_triangle(matrix: Array, *, is_lower: bool = True) -> None:
    lower = matrix if is_lower else _transposed(matrix)
    with code.repeat(lower.shape[0]) as row, code.repeat(row) as column:
        code.write(lower.element(column, row), code.const(0, F64))


def _cholesky(a: Array) -> Array:
    with code.untracked():
        factor = memory.copied(a)
        work = memory.allocate([a.shape[0] + 1], blas_integer())
        routines.factorise(factor, work, is_cholesky=True)
        _keep_triangle(factor)

    def halve_diagonal(matrix: Array) -> None:
        _keep_triangle(matrix)
        maps.fill(diagonal_of(matrix), diagonal_of(matrix) * 0.5)

    def backward() -> None:
        """With H the lower half of L'dL, the cotangent is the lower half of S + S', S = L'\\H/L."""
        upper, half = _transposed(factor), memory.allocate(a.shape, F64)
        _keep_triangle(factor.shadow())
        routines.multiply(half, upper, factor.shadow())
        halve_diagonal(half)
        routines.substitute(upper, half, is_lower=False)
        whole = memory.copied(_transposed(half))
        routines.substitute(upper, whole, is_lower=False)
        maps.fill(half, whole + _transposed(whole))
        halve_diagonal(half)
        with pullbacks.cotangent_of(a) as cotangent:
            maps.fill(cotangent, half, "add")

    pullbacks.with_pullback([a], [factor], backward)
    return factor


def _solve_triangular(a: Array, b: Array, *, is_lower: bool) -> Array:
    with code.untracked():
        triangle, x = memory.copied(a), memory.copied(b)
        code.check(number(all_true(diagonal_of(triangle))).atom)
        routines.substitute(triangle, x, is_lower=is_lower)

    def backward() -> None:
        db = memory.copied(x.shadow())
        routines.substitute(_transposed(triangle), db, is_lower=not is_lower)
        with pullbacks.cotangent_of(b) as cotangent:
            maps.fill(cotangent, db, "add")
        with pullbacks.cotangent_of(a) as cotangent:
            whole = memory.allocate(a.shape, F64)
            routines.multiply(whole, db, _transposed(x))
            _keep_triangle(whole, is_lower=is_lower)
            maps.fill(cotangent, -whole, "add")

    pullbacks.with_pullback([a, b], [x], backward)
    return x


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
    pairs = _each_matrix(_signed_log_determinant, (code.const(2),), _square(a))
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
    return _each_matrix(_cholesky, matrix.shape[-2:], matrix)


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
        matrix, is_lower = _transposed(matrix), not is_lower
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
