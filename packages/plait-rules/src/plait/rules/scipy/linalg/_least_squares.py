"""Least squares, differentiated with the rank held as SciPy found it."""

from typing import Any

import numpy as np
from scipy import linalg as la

from ..._define import rrule
from ..._errors import NoRuleError, user_line
from ..._numpy._linalg._least_squares import from_pinv, lstsq_pullback
from ..._numpy._matrices import adjoint
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._offer import offer


@offer(la.lstsq, rrule)
def lstsq(
    a: Array,
    b: Array,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, Pullback]:
    if np.ndim(a) > 2 or np.ndim(b) > 2:
        raise NoRuleError(
            f"scipy.linalg.lstsq can be differentiated for one matrix only, and {user_line()} "
            "passes a stack. Loop over the stack, or use np.linalg.pinv, which takes stacks."
        )
    result = lstsq(a, b, cond, check_finite=check_finite, lapack_driver=lapack_driver)
    _, _, rank, s = stop_gradient(result)
    if rank == min(a.shape):
        pullback = lstsq_pullback(a, b, result, 0)
    elif rank == 0:
        pullback = lstsq_pullback(a, b, result, 1)
    elif s is None:
        pullback = _pivoted_pullback(a, b, rank)
    else:
        pullback = lstsq_pullback(a, b, result, (s[rank - 1] + s[rank]) / s[0] / 2)
    return result, lambda cotangents: (*pullback(cotangents), *[None] * 5)


def _pivoted_pullback(a: Array, b: Array, rank: int) -> Pullback:
    """The driver gelsy lowers the rank by projecting onto the columns that pivoting puts first.

    So ``a`` becomes ``columns @ weights``, and the solution ``pinv(weights) @ pinv(columns) @ b``.
    """

    def pullback(cotangents: tuple[Array, ...]) -> Cotangents:
        dx, bs = np.reshape(cotangents[0], (a.shape[1], -1)), np.reshape(b, (a.shape[0], -1))
        _, pivots = la.qr(stop_gradient(a), mode="r", pivoting=True)
        choice = np.arange(a.shape[1])[:, None] == pivots[:rank]
        columns = a @ choice
        of_columns = np.linalg.pinv(columns, 0)
        weights = of_columns @ a
        of_weights = np.linalg.pinv(weights, 0)
        dy = adjoint(of_weights) @ dx

        def da() -> Array:
            dweights = from_pinv(weights, of_weights, dx @ adjoint(of_columns @ bs))
            dcolumns = from_pinv(columns, of_columns, dy @ adjoint(bs) + dweights @ adjoint(a))
            return adjoint(of_columns) @ dweights + dcolumns @ choice.T

        return da, lambda: np.reshape(adjoint(of_columns) @ dy, b.shape)

    return pullback
