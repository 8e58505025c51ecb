"""The coefficients of SciPy's explicit Runge-Kutta methods, as constants of one layout."""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy.integrate import DOP853, RK23, RK45

from .._types import Array


class Tableau(NamedTuple):
    """A method. Stage number ``stages`` is at the step's result. Only dense output needs any more.

    Attributes:
        order: That of the estimate of the error.
        nodes: The time of each stage, as a share of the step.
        weights: For each stage, those of the earlier slopes in its state.
        errors: The weights of the slopes in each estimate of the error.
        dense: For each power of the share of a step, from the first, the weights of the slopes.
    """

    order: int
    stages: int
    nodes: Array
    weights: Array
    errors: Array
    dense: Array


def _tableau(method: Any, errors: Array, dense: Array, more: Any = (), at: Any = ()) -> Tableau:
    nodes, rows = [*method.C, 1, *at], [*method.A, method.B, *more]
    weights = [np.pad(row, (0, len(nodes) - len(row))) for row in rows]
    tables = [tuple(map(tuple, np.array(x, float).tolist())) for x in (weights, errors, dense)]
    return Tableau(method.error_estimator_order, method.n_stages, (*map(float, nodes),), *tables)


def _dense_of_dop853() -> Array:
    """Its interpolant is given as terms that are multiplied by x and by 1 - x in turn."""
    first, last = np.eye(16)[[0, DOP853.n_stages]]
    change = np.pad(DOP853.B, (0, 4))
    terms = [change, first - change, 2 * change - first - last, *DOP853.D]
    powers = np.zeros((len(terms) + 1, 16))
    factor: Array = np.ones(1)
    for at, term in enumerate(terms):
        factor = polynomial.polymul(factor, [1, -1] if at % 2 else [0, 1])
        powers[: len(factor)] += np.outer(factor, term)
    return powers[1:]


TABLEAUX = {
    "RK23": _tableau(RK23, [RK23.E], RK23.P.T),
    "RK45": _tableau(RK45, [RK45.E], RK45.P.T),
    "DOP853": _tableau(
        DOP853, [DOP853.E5, DOP853.E3], _dense_of_dop853(), DOP853.A_EXTRA, DOP853.C_EXTRA
    ),
}
