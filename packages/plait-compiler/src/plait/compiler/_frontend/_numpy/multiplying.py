"""The routines that multiply matrices: plain loops when small, and BLAS when large."""

import functools
from collections.abc import Sequence

from ... import _ir as code
from ..._ir import F32, F64, ONE, ZERO, Atom, DType, const, op, select
from ..._ir.statements import Call, Product, Routine, View
from . import maps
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
from .values import Array, number

_TILE = 4
_STACKED = 2  # The axes of a stack of float32 products that one call goes through.


def _blas_name(name: str, dtype: DType) -> str:
    return ("d" if dtype == F64 else "s") + name


def multiply(out: Array, a: Array, b: Array, *, adds: bool = False, sign: int = 1) -> None:
    """Store ``sign * a @ b`` in a stack of matrices, or add it. The three stacks have one shape."""
    together = min(out.ndim - 2, _STACKED if out.dtype == F32 else 0)
    # The first axes are seldom broadcast, and so give the threads the most to share.
    order = [*range(together, out.ndim - 2), *range(together), -2, -1]
    with maps.each_index(out.shape[together:-2]) as index:
        out, a, b = (x.permuted(order).at(*index) for x in (out, a, b))
        sizes, product = (*out.shape, a.shape[-1]), _product(out, a, b, adds, sign)
        require_linked(_blas_name("gemm", out.dtype), code.product(sizes[-3:]) > SMALL_WORK)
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
            matrices = [arg for stack in stacks for arg in as_arguments(stack.at(*index))]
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
    if shares_a == shares_b or ((m * n * k).example or 0) <= SMALL_WORK:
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
    return (by_rows | by_columns) & fits_blas(leading) & fits_blas(rows + columns), by_rows, leading


@functools.cache
def _multiply(dtype: DType) -> Routine:
    with defining(f"multiply_{dtype}") as (routine, parameter):
        m, n, k = parameter(), parameter(), parameter()
        sign, keep = parameter(dtype), parameter(dtype)
        out, a, b = (
            matrix_parameter(parameter, dtype, *shape) for shape in ((m, n), (m, k), (k, n))
        )
        (fits_out, by_rows, ld), (fits_a, a_rows, lda), (fits_b, b_rows, ldb) = map(
            _blas_layout, (out, a, b)
        )
        is_large = (m * n * k > SMALL_WORK) & fits_out & fits_a & fits_b
        name = _blas_name("gemm", dtype)

        def flag(is_plain: Atom) -> Atom:
            return select(is_plain, ord("N"), ord("T"), CHAR)

        with code.when(is_large & by_rows):  # Fortran sees the transposes.
            call_fortran(
                name, flag(b_rows), flag(a_rows), n, m, k, sign, b, ldb, a, lda, keep, out, ld
            )
        with code.when(is_large & ~by_rows):
            call_fortran(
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
    return _blas_layout(matrix)[0] & (step > 0) & fits_blas(step * vector.shape[0])


def add_product(out: Array, matrix: Array, vector: Array) -> None:
    """Add ``matrix @ vector`` to a vector, by BLAS."""
    (m, n), (_, by_rows, leading), one = matrix.shape, _blas_layout(matrix), const(1, out.dtype)
    layout = (
        select(by_rows, ord("T"), ord("N"), CHAR),
        select(by_rows, n, m),
        select(by_rows, m, n),
    )
    operands = one, matrix, leading, vector, vector.strides[0], one, out, out.strides[0]
    require_linked(_blas_name("gemv", out.dtype), code.TRUE)
    columns = [x.viewed((*x.shape, ONE), (*x.strides, ZERO)) for x in (out, vector)]
    effects = {"work": m * n, "product": _product(columns[0], matrix, columns[1], True, 1)}
    call_fortran(
        _blas_name("gemv", out.dtype), *layout, *operands, writes=(out.pointer,), **effects
    )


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
                code.copy(code.cast(sign * read_at(out, *place), F64), total)
        with code.repeat(a.shape[1]) as inner:
            left = {i: code.cast(read_at(a, i, inner), F64) for i in rows}
            right = {j: code.cast(read_at(b, inner, j), F64) for j in columns}
            for (i, j), total in sums.items():
                code.copy(op("multiply_add", left[i], right[j], code.copy(total)), total)
        for place, total in sums.items():
            code.write(out.element(*place), sign * code.cast(code.copy(total), out.dtype))
