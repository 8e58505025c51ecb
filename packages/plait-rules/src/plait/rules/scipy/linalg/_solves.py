"""The solvers of scipy.linalg, and the factors that they use.

The ``overwrite`` arguments only permit a function to spoil its inputs, so the rules need not.
"""

from typing import Any

import numpy as np
from scipy import linalg as la

from ..._define import composite, rrule
from ..._errors import NoRuleError, user_line
from ..._numpy._arguments import conj
from ..._numpy._linalg._triangular import from_cholesky_factor
from ..._numpy._matrices import adjoint, hermitian_from, transpose, triangle
from ..._types import Array, Cotangents, Pullback
from .._offer import offer

_TRANSPOSITIONS = {"N": 0, "T": 1, "C": 2}


def _columns(x: Array, b: Array) -> Array:
    return x[..., None] if np.ndim(b) == 1 else x


def _stack_error(name: str) -> NoRuleError:
    return NoRuleError(
        f"{name} can be differentiated for one matrix only, and {user_line()} passes a stack. Use "
        "np.linalg.solve, which takes stacks."
    )


@offer(la.solve_triangular, rrule)
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Array, Pullback]:
    x = solve_triangular(a, b, trans, lower, unit_diagonal, check_finite=check_finite)
    how = _TRANSPOSITIONS.get(trans, trans)

    def pullback(dx: Array) -> Cotangents:
        dx = conj(_columns(dx, b)) if how == 1 else _columns(dx, b)
        db = solve_triangular(a, dx, 0 if how else 2, lower, unit_diagonal, check_finite=False)
        db = conj(db) if how == 1 else db

        def da() -> Array:
            full = -db @ adjoint(_columns(x, b))
            full = transpose(full) if how == 1 else adjoint(full) if how == 2 else full
            return triangle(full, lower, strict=unit_diagonal)

        return da, db[..., 0] if b.ndim == 1 else db, *[None] * 5

    return x, pullback


@offer(la.solve_banded, rrule)
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Array, Pullback]:
    if ab.ndim > 2 or b.ndim > 2:
        raise _stack_error("solve_banded")
    x, (below, above) = solve_banded(l_and_u, ab, b, check_finite=check_finite), l_and_u

    def pullback(dx: Array) -> Cotangents:
        # ab[k, j] is the element of the matrix in column j and row j + offsets[k].
        size, offsets = len(b), np.arange(-above, below + 1)[:, None]
        band_of_adjoint = conj(np.take_along_axis(ab, (np.arange(size) - offsets) % size, 1))[::-1]
        db = solve_banded((above, below), band_of_adjoint, dx, check_finite=False)

        def dab() -> Array:
            rows = np.arange(size) + offsets
            terms = _columns(db, b)[rows % size] * conj(_columns(x, b))
            return np.where((rows >= 0) & (rows < size), -np.sum(terms, axis=-1), 0)

        return None, dab, db, None, None, None

    return x, pullback


@offer(la.cholesky, rrule)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Pullback]:
    factor = cholesky(a, lower, check_finite=check_finite)
    return factor, lambda dy: (from_cholesky_factor(factor, dy, lower=lower), None, None, None)


@offer(la.cho_factor, rrule)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, Pullback]:
    packed, _ = result = cho_factor(a, lower, check_finite=check_finite)

    def pullback(cotangents: Any) -> Cotangents:
        dpacked = cotangents[0]
        da = from_cholesky_factor(triangle(packed, lower), dpacked, lower=lower)
        # LAPACK leaves the other triangle as it was given.
        untouched = triangle(np.where(packed == a, dpacked, 0), not lower, strict=True)
        return da + untouched, None, None, None

    return result, pullback


@offer(la.cho_solve, rrule)
def cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> tuple[Array, Pullback]:
    x = cho_solve(c_and_lower, b, check_finite=check_finite)
    packed, lower = c_and_lower[0], bool(np.all(c_and_lower[1]))

    def pullback(dx: Array) -> Cotangents:
        db = cho_solve((packed, lower), _columns(dx, b), check_finite=False)

        def dfactor() -> tuple[Array, None]:
            left = np.tril(packed) if lower else adjoint(np.triu(packed))
            columns = _columns(x, b)
            dleft = -np.tril(db @ (adjoint(columns) @ left) + columns @ (adjoint(db) @ left))
            return dleft if lower else adjoint(dleft), None

        return dfactor, db[..., 0] if b.ndim == 1 else db, None, None

    return x, pullback


def _row_order(pivots: Array) -> Array:
    """Apply LAPACK's row exchanges, one after another."""
    if pivots.ndim != 1:
        raise _stack_error("lu_factor and lu_solve")
    order = np.arange(len(pivots))
    for row, other in enumerate(pivots):
        order[[row, other]] = order[[other, row]]
    return order


@offer(la.lu_factor, rrule)
def lu_factor(
    a: Array, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, Pullback]:
    packed, pivots = result = lu_factor(a, check_finite=check_finite)

    def pullback(cotangents: Any) -> Cotangents:
        dl, du = np.tril(cotangents[0], -1), np.triu(cotangents[0])
        inner = np.tril(dl + adjoint(np.tril(packed, -1)) @ dl, -1)
        inner = inner + np.triu(du @ adjoint(np.triu(packed)))
        inner = solve_triangular(packed, inner, "C", lower=True, unit_diagonal=True)
        da = adjoint(solve_triangular(packed, adjoint(inner)))
        return da[np.argsort(_row_order(pivots))], None, None

    return result, pullback


@offer(la.lu_solve, composite)
def lu_solve(
    lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    packed, order = lu_and_piv[0], _row_order(lu_and_piv[1])
    if np.ndim(b) > 2 or len(b) != len(order):
        raise ValueError(f"Shapes of lu {packed.shape} and b {b.shape} are incompatible")
    if trans == 0:
        y = solve_triangular(packed, b[order], 0, True, True, check_finite=check_finite)
        return solve_triangular(packed, y, check_finite=False)
    y = solve_triangular(packed, b, trans, check_finite=check_finite)
    return solve_triangular(packed, y, trans, True, True, check_finite=False)[np.argsort(order)]


def _as_read(a: Array, structure: str | None, lower: bool) -> Array:
    """The matrix that SciPy takes ``a`` for, when it is told to assume a structure."""
    if structure in (None, "gen", "general", "banded"):
        return a
    if structure in ("her", "hermitian", "pos", "positive definite"):
        return hermitian_from(a, lower=lower)
    if structure in ("sym", "symmetric"):
        return triangle(a, lower) + transpose(triangle(a, lower, strict=True))
    if structure in ("lower triangular", "upper triangular"):
        return triangle(a, structure == "lower triangular")
    if structure in ("diagonal", "tridiagonal"):
        width = int(structure == "tridiagonal")
        return np.triu(np.tril(a, width), -width)
    raise ValueError(f"{structure!r} is not a recognized matrix structure")


def _require_finite(a: Array) -> None:
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")


@offer(la.solve, composite)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = np.atleast_2d(a), np.atleast_1d(b)
    is_single = a.ndim == 2 and b.ndim <= 2
    if assume_a in ("pos", "positive definite") and is_single and not transposed:
        return cho_solve(cho_factor(a, lower, check_finite=check_finite), b, False, check_finite)
    if check_finite:
        _require_finite(a)
        _require_finite(b)
    a = _as_read(a, assume_a, lower)
    return np.linalg.solve(transpose(a) if transposed else a, b)


@offer(la.inv, composite)
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    if check_finite:
        _require_finite(a)
    return np.linalg.inv(_as_read(a, assume_a, lower))
