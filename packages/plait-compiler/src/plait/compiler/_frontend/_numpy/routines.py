"""Dense linear algebra in the typed form: plain loops when small, and BLAS or LAPACK when large."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait.jit import blas_integer

from ... import _ir as code
from ..._ir import BOOL, F32, F64, INT, ONE, ZERO, Atom, Builder, DType, const, op, select
from ..._ir.operations import FORTRAN
from ..._ir.statements import Call, Product, Routine, Status, View
from . import maps
from .values import Array, number

_CHAR = np.dtype("int8")
_TILE = 4
_STACKED = 2  # The axes of a stack of float32 products that one call goes through.
_SMALL_WORK = 400  # Below so many multiplications, calling a library costs more than it saves.
_SMALL_FACTOR = 16


@contextmanager
def defining(
    name: str, *, stands_alone: bool = False
) -> Iterator[tuple[Routine, Callable[..., Atom]]]:
    """Write the body of a routine, given it and the function that adds its next parameter."""

    def parameter(dtype: DType = INT, *, is_pointer: bool = False) -> Atom:
        routine.parameters.append(Atom(dtype, is_pointer=is_pointer))
        return routine.parameters[-1]

    with Builder() as body, code.untracked():
        routine = Routine(name, [], body, stands_alone)
        yield routine, parameter


def _matrix(parameter: Callable[..., Atom], dtype: DType, rows: Atom, columns: Atom) -> Array:
    pointer = parameter(dtype, is_pointer=True)
    return Array(pointer, ZERO, (rows, columns), (parameter(), parameter()))


def _passed(matrix: Array) -> tuple[Atom | View, ...]:
    return (matrix.element(), *matrix.strides)


def _fortran(
    name: str, *args: Atom | Array | str, writes: tuple[Atom, ...] = (), **more: Any
) -> None:
    def converted(arg: Atom | Array | str) -> Atom | View:
        if isinstance(arg, Atom):
            return code.cast(arg, blas_integer()) if arg.dtype == INT else arg
        return const(ord(arg), _CHAR) if isinstance(arg, str) else arg.element()

    code.emit(Call(name, tuple(map(converted, args)), writes, **more))


def _fits(size: Atom) -> Atom:
    """Whether BLAS can be told this size. Plain loops serve those that it cannot."""
    return size <= int(np.iinfo(blas_integer()).max)


def _may_call(name: str, is_large: Atom) -> None:
    """Before a call that may reach Fortran, since a `Routine` cannot stop the run to load it."""
    code.check(~is_large | op("is_linked", const(FORTRAN.index(name)), dtype=BOOL), Status.UNLINKED)


def _blas(name: str, dtype: DType) -> str:
    return ("d" if dtype == F64 else "s") + name


def _less_products(start: Atom, count: Atom, term: Callable[[Atom], Atom]) -> Atom:
    rest = code.cell_holding(start)
    with code.repeat(count) as at:
        code.copy(code.copy(rest) - term(at), rest)
    return code.copy(rest)


def _get(array: Array, *indices: Atom) -> Atom:
    return code.read(array.element(*indices))


def multiply(out: Array, a: Array, b: Array, *, adds: bool = False, sign: int = 1) -> None:
    """Store ``sign * a @ b`` in a stack of matrices, or add it. The three stacks have one shape."""
    together = min(out.ndim - 2, _STACKED if out.dtype == F32 else 0)
    # The first axes are seldom broadcast, and so give the threads the most to share.
    order = [*range(together, out.ndim - 2), *range(together), -2, -1]
    with maps.each_index(out.shape[together:-2]) as index:
        out, a, b = (x.permuted(order).at(*index) for x in (out, a, b))
        sizes, product = (*out.shape, a.shape[-1]), _product(out, a, b, adds, sign)
        _may_call(_blas("gemm", out.dtype), code.product(sizes[-3:]) > _SMALL_WORK)
        callee, missing = _multiply(out.dtype), 0
        if out.dtype == F32:
            callee, missing = _multiply_stacks(), _STACKED - together
        args: list[Atom | View] = [*[ONE] * missing, *sizes]
        args += [const(sign, out.dtype), const(adds, out.dtype)]
        for x in (out, a, b):
            args += [x.element(), *[ZERO] * missing, *x.strides]
        code.emit(Call(callee, tuple(args), (out.pointer,), code.product(sizes), product))


@functools.cache
def _multiply_stacks() -> Routine:
    with defining("multiply_stacks") as (routine, parameter):
        routine.is_product = True
        batch, (m, n, k) = ([parameter() for _ in range(count)] for count in (_STACKED, 3))
        settings, stacks = (parameter(F32), parameter(F32)), []
        for shape in ((*batch, m, n), (*batch, m, k), (*batch, k, n)):
            pointer = parameter(F32, is_pointer=True)
            stacks.append(Array(pointer, ZERO, shape, tuple(parameter() for _ in shape)))
        with maps.each_index(tuple(batch)) as index:
            matrices = [arg for stack in stacks for arg in _passed(stack.at(*index))]
            code.emit(Call(_multiply(F32), (m, n, k, *settings, *matrices), (stacks[0].pointer,)))
    return routine


def _product(out: Array, a: Array, b: Array, adds: bool, sign: int) -> Product:
    def in_lanes(given: tuple[Sequence[View], Atom]) -> None:
        views, width = given
        stacks = [
            Array(view.pointer, view.offset, (*x.shape, width), view.strides)
            for view, x in zip(views, (out, a, b), strict=True)
        ]
        with code.untracked(), maps.each_index(out.shape[:-2]) as index:
            _multiply_in_lanes(*[stack.at(*index) for stack in stacks], adds=adds, sign=sign)

    views = tuple(View(x.pointer, x.offset, x.strides) for x in (out, a, b))
    return Product(views, code.later(in_lanes))


def _multiply_in_lanes(out: Array, a: Array, b: Array, *, adds: bool, sign: int) -> None:
    """A factor that all the lanes share makes them columns of one larger product."""
    (m, n, width), k = out.shape, a.shape[1]
    shares_a, shares_b = a.strides[2] is ZERO, b.strides[2] is ZERO
    if shares_a == shares_b or ((m * n * k).example or 0) <= _SMALL_WORK:
        sums, left, right = (
            x.viewed((m, k, n, width), [*x.strides[:at], ZERO, *x.strides[at:]])
            for x, at in ((out, 1), (a, 2), (b, 0))
        )
        if not adds:
            maps.fill(out, number(0))
        maps.fill(sums, left * right if sign == 1 else -left * right, "add")
        return
    if shares_b:
        out, a, b = (x.permuted([1, 0, 2]) for x in (out, b, a))
    shared = a.viewed(a.shape[:2], a.strides[:2])
    if all(x.strides[2] is ONE and code.is_product(x.strides[1], width) for x in (out, b)):
        out, b = (x.viewed((x.shape[0], x.shape[1] * width), x.strides[::2]) for x in (out, b))
        multiply(out, shared, b, adds=adds, sign=sign)
        return
    with code.repeat(out.shape[1]) as at:
        result, factor = (x.permuted([1, 0, 2]).at(at) for x in (out, b))
        multiply(result, shared, factor, adds=adds, sign=sign)


def _blas_layout(matrix: Array) -> tuple[Atom, Atom, Atom]:
    """Whether BLAS can read it, whether it lies row by row, and its leading dimension."""
    (rows, columns), (down, across) = matrix.shape, matrix.strides
    by_rows = (across.equals(1) | columns.equals(1)) & (down >= columns)
    by_columns = (down.equals(1) | rows.equals(1)) & (across >= rows)
    leading = select(by_rows, down, across)
    return (by_rows | by_columns) & _fits(leading) & _fits(rows + columns), by_rows, leading


@functools.cache
def _multiply(dtype: DType) -> Routine:
    with defining(f"multiply_{dtype}") as (routine, parameter):
        m, n, k = parameter(), parameter(), parameter()
        sign, keep = parameter(dtype), parameter(dtype)
        out, a, b = (_matrix(parameter, dtype, *shape) for shape in ((m, n), (m, k), (k, n)))
        (fits_out, by_rows, ld), (fits_a, a_rows, lda), (fits_b, b_rows, ldb) = map(
            _blas_layout, (out, a, b)
        )
        is_large = (m * n * k > _SMALL_WORK) & fits_out & fits_a & fits_b
        name = _blas("gemm", dtype)

        def flag(is_plain: Atom) -> Atom:
            return select(is_plain, ord("N"), ord("T"), _CHAR)

        with code.when(is_large & by_rows):  # Fortran sees the transposes.
            _fortran(name, flag(b_rows), flag(a_rows), n, m, k, sign, b, ldb, a, lda, keep, out, ld)
        with code.when(is_large & ~by_rows):
            _fortran(
                name, flag(~a_rows), flag(~b_rows), m, n, k, sign, a, lda, b, ldb, keep, out, ld
            )
        with code.when(~is_large):
            with code.when((m <= 2) & (n <= 2)):
                _multiply_tiles(out, a, b, sign, keep, 2)
            with code.when((m > 2) | (n > 2)):
                _multiply_tiles(out, a, b, sign, keep, _TILE)
    return routine


def suits_blas(matrix: Array, vector: Array) -> Atom:
    """Whether `add_product` can read these."""
    step = vector.strides[0]  # BLAS multiplies it by the length, in its own integers.
    return _blas_layout(matrix)[0] & (step > 0) & _fits(step * vector.shape[0])


def add_product(out: Array, matrix: Array, vector: Array) -> None:
    """Add ``matrix @ vector`` to a vector, by BLAS."""
    (m, n), (_, by_rows, leading), one = matrix.shape, _blas_layout(matrix), const(1, out.dtype)
    layout = (
        select(by_rows, ord("T"), ord("N"), _CHAR),
        select(by_rows, n, m),
        select(by_rows, m, n),
    )
    operands = one, matrix, leading, vector, vector.strides[0], one, out, out.strides[0]
    _may_call(_blas("gemv", out.dtype), code.TRUE)
    columns = [x.viewed((*x.shape, ONE), (*x.strides, ZERO)) for x in (out, vector)]
    effects = {"work": m * n, "product": _product(columns[0], matrix, columns[1], True, 1)}
    _fortran(_blas("gemv", out.dtype), *layout, *operands, writes=(out.pointer,), **effects)


def _multiply_tiles(out: Array, a: Array, b: Array, sign: Atom, keep: Atom, tile: int) -> None:
    """Hold a square of results in registers. At an edge, its last row or column is repeated."""
    m, n = out.shape
    with (
        code.repeat(code.ceil_divide(m, tile)) as down,
        code.repeat(code.ceil_divide(n, tile)) as on,
    ):
        rows = [op("minimum", down * tile + at, m - 1) for at in range(tile)]
        columns = [op("minimum", on * tile + at, n - 1) for at in range(tile)]
        zero = const(0, F64)  # A long sum would drift in float32.
        sums = {(i, j): code.cell_holding(zero) for i in rows for j in columns}
        with code.when(keep > 0):
            for place, total in sums.items():
                code.copy(code.cast(sign * _get(out, *place), F64), total)
        with code.repeat(a.shape[1]) as inner:
            left = {i: code.cast(_get(a, i, inner), F64) for i in rows}
            right = {j: code.cast(_get(b, inner, j), F64) for j in columns}
            for (i, j), total in sums.items():
                code.copy(op("multiply_add", left[i], right[j], code.copy(total)), total)
        for place, total in sums.items():
            code.write(out.element(*place), sign * code.cast(code.copy(total), out.dtype))


def substitute(triangle: Array, b: Array, *, is_lower: bool, is_unit: bool = False) -> None:
    """Overwrite a contiguous matrix with its solution, for a contiguous or transposed triangle."""
    args = (*b.shape, *_passed(triangle), *_passed(b))
    _may_call("dtrsm", _is_large_system(*b.shape))
    code.emit(
        Call(_substitute(is_lower, is_unit), args, (b.pointer,), b.shape[0] * code.product(b.shape))
    )


def _is_large_system(rows: Atom, columns: Atom) -> Atom:
    return (rows * rows * columns > 2 * _SMALL_WORK) & _fits(columns)


@functools.cache
def _substitute(is_lower: bool, is_unit: bool) -> Routine:
    name = f"substitute_{'lower' if is_lower else 'upper'}{'_unit' if is_unit else ''}"
    with defining(name) as (routine, parameter):
        n, k = parameter(), parameter()
        triangle, b = _matrix(parameter, F64, n, n), _matrix(parameter, F64, n, k)
        is_large = _is_large_system(n, k)
        with code.when(is_large):
            by_columns = triangle.strides[0].equals(1)
            side = select(by_columns if is_lower else ~by_columns, ord("L"), ord("U"), _CHAR)
            flag = select(by_columns, ord("T"), ord("N"), _CHAR)
            diagonal = "U" if is_unit else "N"
            _fortran("dtrsm", "R", side, flag, diagonal, k, n, const(1, F64), triangle, n, b, k)
        with code.when(~is_large), code.repeat(n) as done, code.repeat(k) as column:
            row, first = (done, ZERO) if is_lower else (n - 1 - done, n - done)
            rest = _less_products(
                _get(b, row, column),
                done,
                lambda at: _get(triangle, row, first + at) * _get(b, first + at, column),
            )
            code.write(b.element(row, column), rest if is_unit else rest / _get(triangle, row, row))
    return routine


def factorise(matrix: Array, work: Array, *, is_cholesky: bool) -> None:
    """Factorise a contiguous matrix in place, and check that it can be.

    Cholesky's method takes it row by row, and LU column by column. ``work`` is ``n + 1`` values
    of `blas_integer`, in which LU leaves its pivots, counted from 1.
    """
    n = matrix.shape[0]
    args = (n, *_passed(matrix), work.element())
    _may_call("dpotrf" if is_cholesky else "dgetrf", n > _SMALL_FACTOR)
    code.emit(Call(_factorise(is_cholesky), args, (matrix.pointer, work.pointer), n * n * n))
    code.check(_get(work, n).equals(0))


@functools.cache
def _factorise(is_cholesky: bool) -> Routine:
    with defining("cholesky" if is_cholesky else "lu") as (routine, parameter):
        n = parameter()
        a = _matrix(parameter, F64, n, n)
        work = Array(parameter(blas_integer(), is_pointer=True), ZERO, (n + 1,), (ONE,))
        code.write(work.element(n), ZERO)
        with code.when(n > _SMALL_FACTOR):
            if is_cholesky:
                _fortran("dpotrf", "U", n, a, n, work.at(n))
            else:
                _fortran("dgetrf", n, n, a, n, work, work.at(n))
        with code.when(n <= _SMALL_FACTOR):
            (_small_cholesky if is_cholesky else _small_lu)(a, work)
        with code.repeat(n) as at:
            pivot = _get(a, at, at)
            with code.when(~(pivot > 0) if is_cholesky else pivot.equals(0)):
                code.write(work.element(n), ONE)
    return routine


def _small_cholesky(a: Array, work: Array) -> None:
    with code.repeat(a.shape[0]) as i, code.repeat(i + 1) as j:
        rest = _less_products(_get(a, i, j), j, lambda at: _get(a, i, at) * _get(a, j, at))
        with code.when(j < i):
            code.write(a.element(i, j), rest / _get(a, j, j))
        with code.when(j.equals(i)):
            code.write(a.element(i, j), op("sqrt", rest))


def _small_lu(a: Array, pivots: Array) -> None:
    n = a.shape[0]
    with code.repeat(n) as j:
        largest, below = code.cell_holding(j), n - 1 - j
        with code.repeat(below) as at:
            leader, i = code.copy(largest), j + 1 + at
            code.copy(select(abs(_get(a, i, j)) > abs(_get(a, leader, j)), i, leader), largest)
        chosen = code.copy(largest)
        code.write(pivots.element(j), chosen + 1)
        swap_rows(a, j, chosen)
        with code.repeat(below) as at:
            i = j + 1 + at
            factor = _get(a, i, j) / _get(a, j, j)
            code.write(a.element(i, j), factor)
            with code.repeat(below) as across:
                column = j + 1 + across
                code.write(a.element(i, column), _get(a, i, column) - factor * _get(a, j, column))


def swap_rows(a: Array, first: Atom, second: Atom) -> None:
    with code.when(~first.equals(second)), code.repeat(a.shape[1]) as column:
        upper, lower = _get(a, first, column), _get(a, second, column)
        code.write(a.element(first, column), lower)
        code.write(a.element(second, column), upper)
