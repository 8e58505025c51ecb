"""The factorisations with a triangular factor."""

from typing import Any

import numpy as np

from ..._define import rrule
from ..._errors import GradientError, NoRuleError, user_line
from ..._types import Array, Cotangents, Pullback
from .._matrices import (
    adjoint,
    diagonal,
    epsilon,
    from_diagonal,
    hermitian_from,
    largest,
    onto_triangle,
)
from ._bases import without_complement


@rrule(np.linalg.cholesky)
def cholesky_rule(a: Array, *, upper: bool = False) -> tuple[Array, Pullback]:
    y = np.linalg.cholesky(a, upper=True) if upper else np.linalg.cholesky(a)
    return y, lambda dy: (from_cholesky_factor(y, dy, lower=not upper),)


def from_cholesky_factor(factor: Array, dfactor: Array, *, lower: bool) -> Array:
    """Pull back to the one triangle of the matrix that was read."""
    if not lower:
        factor, dfactor = adjoint(factor), adjoint(dfactor)
    overlap, inverse = adjoint(factor) @ dfactor, np.linalg.inv(factor)
    half = np.tril(overlap, -1) + from_diagonal(diagonal(overlap) / 2)
    return onto_triangle(adjoint(inverse) @ half @ inverse, lower=lower)


@rrule(np.linalg.qr)
def qr_rule(a: Array, mode: Any = "reduced") -> tuple[Any, Pullback]:
    if mode in ("raw", "economic", "e"):
        raise NoRuleError(
            f"numpy.linalg.qr has no derivative rule for mode={mode!r}, which {user_line()} asks "
            "for. Use 'reduced', 'complete' or 'r'."
        )
    q, r = result = np.linalg.qr(a, "reduced" if mode == "r" else mode)
    count = min(a.shape[-2:])

    def pullback(dy: Any) -> Cotangents:
        dq, dr = (np.zeros_like(q), dy) if mode == "r" else dy
        basis, dq = without_complement("qr", q, dq, count)
        square, dsquare = r[..., :count, :count], dr[..., :count, :count]
        if r.shape[-1] == count:
            return _from_qr(basis, square, dq, dsquare), None
        # The later columns of a wide matrix are only expressed in the basis of the first.
        rest, drest = r[..., count:], dr[..., count:]
        first = _from_qr(basis, square, dq + basis @ (rest @ adjoint(drest)), dsquare)
        return np.concatenate([first, basis @ drest], axis=-1), None

    return r if mode == "r" else result, pullback


def _from_qr(q: Array, r: Array, dq: Array, dr: Array) -> Array:
    if np.any(np.abs(diagonal(r)) <= 8 * epsilon(r) * largest(r, -2)[..., 0, :]):
        raise GradientError(
            "numpy.linalg.qr was given a matrix whose leading columns are linearly dependent, and "
            "its factors have no derivative. Use svd or pinv, or drop those columns."
        )
    hermitian = hermitian_from(r @ adjoint(dr) - adjoint(dq) @ q, lower=True)
    return adjoint(np.linalg.solve(r, adjoint(dq + q @ hermitian)))
