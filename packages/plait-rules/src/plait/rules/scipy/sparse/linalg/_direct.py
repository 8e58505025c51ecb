"""Direct solvers. The pullback of a solve is one more solve, with the same factors."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...._define import rrule
from ...._errors import NoRuleError, user_line
from ...._inspection import inspection
from ...._primitive import primitive
from ...._types import Array, Cotangents, Function, Pullback
from .._entries import chosen, dense, entries
from .._moves import quietly
from .._patterns import format_of, is_sparse, plainly, shape_of
from .._products import Places, places_at, taken_apart
from .._serving import serves

_FEW_ROWS, _FEW_PER_ROW = 8000, 20


class Inverse:
    """Solves with a constant matrix, as ``SuperLU.solve`` does, and for any dtype."""

    __plait_constant__ = True

    @inspection
    def __init__(self, solve: Function, dtype: Any) -> None:
        self._solve, self._dtype = solve, np.dtype(dtype)

    def __call__(self, b: Array, trans: str) -> Array:
        if np.iscomplexobj(b) and self._dtype.kind != "c":
            return self(b.real, trans) + 1j * self(b.imag, trans)
        return self._solve(np.asarray(b, self._dtype), trans)


@primitive
def solved(inverse: Inverse, places: Places, values: Array, b: Array, trans: str) -> Array:
    """Solve with the matrix that has some entries, or with its transpose "T" or adjoint "H"."""
    return inverse(b, trans)


@rrule(solved)
def _solved_rule(
    inverse: Inverse, places: Places, values: Array, b: Array, trans: str
) -> tuple[Array, Pullback]:
    x = solved(inverse, places, values, b, trans)

    def pullback(dx: Array) -> Cotangents:
        if trans == "T":
            db = np.conjugate(solved(inverse, places, values, np.conjugate(dx), "N"))
        else:
            db = solved(inverse, places, values, dx, "H" if trans == "N" else "N")

        def of_values() -> Array:
            if trans == "N":
                return -places.outer(db, x)
            terms = -places.outer(x, db)
            return terms if trans == "H" else np.conjugate(terms)

        return None, None, of_values, db, None

    return x, pullback


@serves(linalg.spsolve)
def spsolve(f: Function, A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    if is_sparse(A) and format_of(A) in ("csr", "csc"):
        A.sum_duplicates()  # As SciPy does, in place.
    right = dense(b)
    is_vector = right.ndim == 1 or right.shape[1:] == (1,)
    inverse = plainly(_factorised, A, right, permc_spec)
    x = solved(inverse, *taken_apart(A), np.ravel(right) if is_vector else right, "N")
    if is_vector or not is_sparse(b):
        return x
    return (type(A) if is_sparse(A) and format_of(A) in ("csr", "csc") else sparse.csc_array)(x)


def _factorised(matrix: Any, b: Array, permc_spec: Any) -> Inverse:
    """Factorise as `spsolve` does, with its errors and warnings."""
    if not (is_sparse(matrix) and matrix.format in ("csr", "csc")):
        matrix = sparse.csc_array(matrix)
        warnings.warn("spsolve needs the CSC or CSR format.", sparse.SparseEfficiencyWarning, 2)
    matrix.sum_duplicates()
    if matrix.shape != (len(b), len(b)):
        linalg.spsolve(matrix, b)
    dtype = np.result_type(matrix.dtype, np.float32, b.dtype)
    matrix, is_csr = matrix.astype(dtype, copy=False), matrix.format == "csr"
    # SuperLU's wide panels repay their workspace only where the factors have large dense blocks.
    panel = 4 if len(b) < _FEW_ROWS and matrix.nnz < _FEW_PER_ROW * len(b) else None
    try:
        factors = linalg.splu(matrix.T if is_csr else matrix, permc_spec, panel_size=panel)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        warnings.warn("Matrix is exactly singular", linalg.MatrixRankWarning, 2)
        return Inverse(lambda right, trans: np.full_like(right, np.nan), dtype)
    return Inverse(_of_transpose(factors.solve) if is_csr else factors.solve, dtype)


def _of_transpose(solve: Function) -> Function:
    """Solve with the transpose of the matrix that was factorised."""

    def transposed(b: Array, trans: str) -> Array:
        if trans == "H":
            return np.conjugate(solve(np.conjugate(b), "N"))
        return solve(b, "T" if trans == "N" else "N")

    return transposed


@serves(linalg.spsolve_triangular)
def spsolve_triangular(
    f: Function,
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    b, found = np.asarray(b), entries(A)
    rows, columns = found[0]
    if np.any((rows < columns if lower else rows > columns) & (found[1] != 0)):
        raise NoRuleError(
            f"{user_line()} gives spsolve_triangular a matrix with entries outside its triangle, "
            "where a gradient is needed. Pass sparse.tril(A) or sparse.triu(A)."
        )
    is_inside = rows > columns if lower else rows < columns
    coords, values = chosen(found, is_inside if unit_diagonal else is_inside | (rows == columns))
    inverse = plainly(_substitution, A, b, lower, unit_diagonal)
    return solved(inverse, places_at(coords, shape_of(A)), values, b, "N")


def _substitution(matrix: Any, b: Array, lower: bool, unit_diagonal: bool) -> Inverse:
    def solve(right: Array, trans: str) -> Array:
        if trans == "N":
            return linalg.spsolve_triangular(matrix, right, lower, unit_diagonal=unit_diagonal)
        adjoint = matrix.conj().T
        return quietly(
            linalg.spsolve_triangular, adjoint, right, not lower, False, False, unit_diagonal
        )

    return Inverse(solve, np.result_type(matrix.dtype, np.float32, b.dtype))
