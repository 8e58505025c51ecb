"""The factorisations `splu`, `spilu` and `factorized`."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...._context import is_active
from ...._define import composite, rrule
from ...._errors import NoRuleError, user_line
from ...._inspection import inspection
from ...._primitive import primitive
from ...._sparse.storage import Matrix
from ...._types import Array, Cotangents, Function, Pullback
from .._entries import chosen, entries, holding, joined
from .._patterns import plainly
from .._products import Places, taken_apart
from .._serving import serves
from ._direct import Inverse, solved

_BLOCK = 1 << 21  # The most elements of an inverse that are held at once.
_NOWHERE = Places(sparse.coo_array((1, 1)))

_INCOMPLETE = (
    "an incomplete factorisation",
    "Use spilu only as the preconditioner M of an iterative solver, or use splu",
)
_OFF_DIAGONAL = ("the factors L and U, beyond the diagonal of U", "Use the method solve")
_CURVATURE = ("the slope of the diagonal of U", "Use np.linalg.slogdet for second derivatives")


class Factors:
    """What `splu` and `spilu` give for a matrix that needs a gradient, in place of a SuperLU."""

    def __init__(self, factors: Any, matrix: Matrix, is_complete: bool) -> None:
        self._factors, self._is_complete = factors, is_complete
        self._places, values = taken_apart(matrix)
        self._values = np.copy(values)  # The matrix may be written to, and the factors stay.
        self.shape, self.nnz = factors.shape, factors.nnz
        self.perm_r, self.perm_c = factors.perm_r, factors.perm_c

    def solve(self, rhs: Array, trans: str = "N") -> Array:
        if self._is_complete:
            return _solve(self._factors, self._places, self._values, np.asarray(rhs), trans)
        return _underivable(self._factors.solve(rhs, trans), self._values, *_INCOMPLETE)

    @property
    def L(self) -> Matrix:
        return self._triangle(self._factors.L.copy(), is_upper=False)

    @property
    def U(self) -> Matrix:
        return self._triangle(self._factors.U.copy(), is_upper=True)

    def _triangle(self, matrix: Matrix, *, is_upper: bool) -> Matrix:
        # A factor lacks its zeros. Those in the places of the matrix show if they are needed.
        places = _permuted(self._factors, self._places)
        found = joined(entries(matrix), (places, np.zeros(len(places[0]), matrix.dtype)))
        rows, columns = found[0]
        coords, values = chosen(found, rows < columns if is_upper else rows > columns)
        reason = _OFF_DIAGONAL if self._is_complete else _INCOMPLETE
        values = _underivable(values, self._values, *reason)
        diagonal = matrix.diagonal()
        if is_upper and self._is_complete:
            diagonal = _pivots(self._factors, self._places, self._values)
        elif is_upper:
            diagonal = _underivable(diagonal, self._values, *reason)
        along = np.arange(len(diagonal))
        return holding(matrix, joined((coords, values), ((along, along), diagonal)))


@serves(linalg.splu, linalg.spilu)
def factorise(f: Function, A: Any, *args: Any, **kwargs: Any) -> Any:
    return Factors(plainly(f, A, *args, **kwargs), A, f is linalg.splu)


@serves(linalg.factorized)
def factorized(f: Function, A: Any) -> Any:
    return linalg.splu(A).solve


@composite(linalg.SuperLU.solve)
def solve_with_constant(factors: Any, rhs: Array, trans: str = "N") -> Array:
    return _solve(factors, _NOWHERE, np.zeros(0), rhs, trans)


def _solve(factors: Any, places: Places, values: Array, rhs: Array, trans: str) -> Array:
    return solved(_inverse_for(factors, rhs, trans), places, values, rhs, trans.upper())


@inspection
def _inverse_for(factors: Any, rhs: Array, trans: str) -> Inverse:
    """A solve for no columns raises SciPy's errors, and shows the dtype of the factors."""
    return Inverse(factors.solve, factors.solve(np.zeros((len(rhs), 0), rhs.dtype), trans).dtype)


@inspection
def _permuted(factors: Any, places: Places) -> tuple[Array, Array]:
    """Where the entries of the matrix are in the product of its factors."""
    rows, columns = places.coords()
    return factors.perm_r[rows], factors.perm_c[columns]


@primitive
def _pivots(factors: Any, places: Places, values: Array) -> Array:
    """The diagonal of U, whose product is the determinant but for its sign."""
    return factors.U.diagonal()


@rrule(_pivots)
def _pivots_rule(factors: Any, places: Places, values: Array) -> tuple[Array, Pullback]:
    def pullback(dpivots: Array) -> Cotangents:
        slopes = _underivable(_pulled_through(factors, places, dpivots), dpivots, *_CURVATURE)
        return None, None, _underivable(slopes, values, *_CURVATURE)

    return _pivots(factors, places, values), pullback


@inspection
def _pulled_through(factors: Any, places: Places, dpivots: Array) -> Array:
    """Sample ``inv(L.H) @ diag(dpivots * conj(pivots)) @ inv(U.H)``, some columns at a time."""
    lower, upper, size = factors.L.conj().T, factors.U.conj().T, factors.shape[0]
    rows, columns = _permuted(factors, places)
    weights, slopes = dpivots * upper.diagonal(), np.zeros(len(rows), upper.dtype)
    width = max(1, _BLOCK // size)
    for start in range(0, size, width):
        units = sparse.eye_array(size, min(width, size - start), k=-start).toarray()
        block = weights[:, None] * linalg.spsolve_triangular(upper, units, lower=True)
        block = linalg.spsolve_triangular(lower, block, lower=False)
        index = np.flatnonzero((start <= columns) & (columns < start + width))
        slopes[index] = block[rows[index], columns[index] - start]
    return slopes


def _underivable(x: Array, source: Array, what: str, fix: str) -> Array:
    """Give ``x``, and refuse any gradient that needs its slope in ``source``."""
    if not is_active(source):
        return x
    message = f"The gradient needs the derivative of {what}, at {user_line()}, which has no rule."
    return _refusing(x, source, f"{message} {fix}.")


@primitive
def _refusing(x: Array, source: Array, message: str) -> Array:
    return np.copy(x)


@rrule(_refusing)
def _refusing_rule(x: Array, source: Array, message: str) -> tuple[Array, Pullback]:
    def pullback(dx: Array) -> Cotangents:
        def of_source() -> None:
            if is_active(dx) or np.any(dx != 0):
                raise NoRuleError(message)

        return dx, of_source, None

    return _refusing(x, source, message), pullback
