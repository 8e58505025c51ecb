"""The routines that factorise and substitute: plain loops when small, and LAPACK when large."""

import functools
from collections.abc import Callable

from plait.jit import blas_integer

from ... import _ir as code
from ..._ir import F64, ONE, ZERO, Atom, const, op, select
from ..._ir.statements import Call, Routine
from .routines import (
    CHAR,
    SMALL_WORK,
    as_arguments,
    call_fortran,
    defining,
    fits_blas,
    matrix_parameter,
    read_at,
    require_linked,
)
from .values import Array

_SMALL_FACTOR = 16


def _less_products(start: Atom, count: Atom, term: Callable[[Atom], Atom]) -> Atom:
    rest = code.cell_holding(start)
    with code.repeat(count) as at:
        code.copy(code.copy(rest) - term(at), rest)
    return code.copy(rest)


def substitute(triangle: Array, b: Array, *, is_lower: bool, is_unit: bool = False) -> None:
    """Overwrite a contiguous matrix with its solution, for a contiguous or transposed triangle."""
    args = (*b.shape, *as_arguments(triangle), *as_arguments(b))
    require_linked("dtrsm", _is_large_system(*b.shape))
    code.emit(
        Call(_substitute(is_lower, is_unit), args, (b.pointer,), b.shape[0] * code.product(b.shape))
    )


def _is_large_system(rows: Atom, columns: Atom) -> Atom:
    return (rows * rows * columns > 2 * SMALL_WORK) & fits_blas(columns)


@functools.cache
def _substitute(is_lower: bool, is_unit: bool) -> Routine:
    name = f"substitute_{'lower' if is_lower else 'upper'}{'_unit' if is_unit else ''}"
    with defining(name) as (routine, parameter):
        n, k = parameter(), parameter()
        triangle, b = matrix_parameter(parameter, F64, n, n), matrix_parameter(parameter, F64, n, k)
        is_large = _is_large_system(n, k)
        with code.when(is_large):
            by_columns = triangle.strides[0].equals(1)
            side = select(by_columns if is_lower else ~by_columns, ord("L"), ord("U"), CHAR)
            flag = select(by_columns, ord("T"), ord("N"), CHAR)
            diagonal = "U" if is_unit else "N"
            call_fortran("dtrsm", "R", side, flag, diagonal, k, n, const(1, F64), triangle, n, b, k)
        with code.when(~is_large), code.repeat(n) as done, code.repeat(k) as column:
            row, first = (done, ZERO) if is_lower else (n - 1 - done, n - done)
            rest = _less_products(
                read_at(b, row, column),
                done,
                lambda at: read_at(triangle, row, first + at) * read_at(b, first + at, column),
            )
            code.write(
                b.element(row, column), rest if is_unit else rest / read_at(triangle, row, row)
            )
    return routine


def factorise(matrix: Array, work: Array, *, is_cholesky: bool) -> None:
    """Factorise a contiguous matrix in place, and check that it can be.

    Cholesky's method takes it row by row, and LU column by column. ``work`` is ``n + 1`` values
    of `blas_integer`, in which LU leaves its pivots, counted from 1.
    """
    n = matrix.shape[0]
    args = (n, *as_arguments(matrix), work.element())
    require_linked("dpotrf" if is_cholesky else "dgetrf", n > _SMALL_FACTOR)
    code.emit(Call(_factorise(is_cholesky), args, (matrix.pointer, work.pointer), n * n * n))
    code.check(read_at(work, n).equals(0))


@functools.cache
def _factorise(is_cholesky: bool) -> Routine:
    with defining("cholesky" if is_cholesky else "lu") as (routine, parameter):
        n = parameter()
        a = matrix_parameter(parameter, F64, n, n)
        work = Array(parameter(blas_integer(), is_pointer=True), ZERO, (n + 1,), (ONE,))
        code.write(work.element(n), ZERO)
        with code.when(n > _SMALL_FACTOR):
            if is_cholesky:
                call_fortran("dpotrf", "U", n, a, n, work.at(n))
            else:
                call_fortran("dgetrf", n, n, a, n, work, work.at(n))
        with code.when(n <= _SMALL_FACTOR):
            (_small_cholesky if is_cholesky else _small_lu)(a, work)
        with code.repeat(n) as at:
            pivot = read_at(a, at, at)
            with code.when(~(pivot > 0) if is_cholesky else pivot.equals(0)):
                code.write(work.element(n), ONE)
    return routine


def _small_cholesky(a: Array, work: Array) -> None:
    with code.repeat(a.shape[0]) as i, code.repeat(i + 1) as j:
        rest = _less_products(read_at(a, i, j), j, lambda at: read_at(a, i, at) * read_at(a, j, at))
        with code.when(j < i):
            code.write(a.element(i, j), rest / read_at(a, j, j))
        with code.when(j.equals(i)):
            code.write(a.element(i, j), op("sqrt", rest))


def _small_lu(a: Array, pivots: Array) -> None:
    n = a.shape[0]
    with code.repeat(n) as j:
        largest, below = code.cell_holding(j), n - 1 - j
        with code.repeat(below) as at:
            leader, i = code.copy(largest), j + 1 + at
            code.copy(
                select(abs(read_at(a, i, j)) > abs(read_at(a, leader, j)), i, leader), largest
            )
        chosen = code.copy(largest)
        code.write(pivots.element(j), chosen + 1)
        swap_rows(a, j, chosen)
        with code.repeat(below) as at:
            i = j + 1 + at
            factor = read_at(a, i, j) / read_at(a, j, j)
            code.write(a.element(i, j), factor)
            with code.repeat(below) as across:
                column = j + 1 + across
                code.write(
                    a.element(i, column), read_at(a, i, column) - factor * read_at(a, j, column)
                )


def swap_rows(a: Array, first: Atom, second: Atom) -> None:
    with code.when(~first.equals(second)), code.repeat(a.shape[1]) as column:
        upper, lower = read_at(a, first, column), read_at(a, second, column)
        code.write(a.element(first, column), lower)
        code.write(a.element(second, column), upper)
