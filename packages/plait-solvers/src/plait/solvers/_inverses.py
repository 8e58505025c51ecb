"""Solving linear systems in the Jacobian of a residual, which is known only by its pullback.

Every program that has the plug-in loads this module, so SciPy is imported only where it is used.
"""

import functools
import warnings
from collections.abc import Callable

import numpy as np

from ._engine import Constant, linearise
from ._types import Array, Function

_LARGEST_DENSE = 400  # Beyond this many unknowns, iterating takes fewer pullbacks than the matrix.
_LARGEST_FALLBACK = 5000


class Inverse(Constant):
    """The inverse of a Jacobian. Where that is singular, its solutions are NaN.

    Args:
        solve: Gives ``x`` from ``J @ x``.
        solve_transposed: Gives ``x`` from ``J.T @ x``.
        is_diagonal: Each unknown has an equation of its own, and may be singular alone.
    """

    def __init__(
        self, solve: Function, solve_transposed: Function, *, is_diagonal: bool = False
    ) -> None:
        self.solve, self.solve_transposed, self.is_diagonal = solve, solve_transposed, is_diagonal

    def size(self, x: Array) -> Array:
        """How large a vector is, for each group of unknowns that are solved together."""
        return np.abs(x) if self.is_diagonal else np.max(np.abs(x), initial=0)


def probe(size: int) -> Array:
    """A fixed vector with no pattern, which a structured matrix is unlikely to annul."""
    return np.random.default_rng(0).uniform(0.5, 1.5, size)


def invert(residual: Function, z: Array) -> tuple[Array, Inverse]:
    """Give a residual at ``z``, and the inverse of its Jacobian there."""
    value, transposed = linearise(residual, z)
    diagonal = transposed(np.ones(len(z)))
    weights = probe(len(z))
    if len(z) == 1 or np.allclose(
        transposed(weights), weights * diagonal, rtol=1e-12, atol=0, equal_nan=True
    ):
        divide = functools.partial(_divided, diagonal)
        return value, Inverse(divide, divide, is_diagonal=True)
    dense = functools.cache(
        lambda: of_matrix(np.array([transposed(row) for row in np.eye(len(z))]))
    )
    return value, dense() if len(z) <= _LARGEST_DENSE else _iterative(transposed, len(z), dense)


def _divided(diagonal: Array, x: Array) -> Array:
    is_regular = (diagonal != 0) & ~np.isnan(diagonal)
    return np.divide(x, diagonal, out=np.where(x == 0, 0, np.nan), where=is_regular)


def of_matrix(matrix: Array) -> Inverse:
    """The inverse of a matrix. It is scaled first, so that units cannot make it look singular."""
    from scipy import linalg

    with np.errstate(all="ignore"):
        rows = 1 / np.max(np.abs(matrix), axis=1)
        columns = 1 / np.max(np.abs(matrix * rows[:, None]), axis=0)
        scaled = matrix * rows[:, None] * columns
    if np.isfinite(scaled).all():
        with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):
            factors = linalg.lu_factor(scaled)
        if linalg.lapack.dgecon(factors[0], linalg.norm(scaled, 1))[0] > 1e-14:
            solve = functools.partial(linalg.lu_solve, factors, check_finite=False)
            return Inverse(
                lambda x: columns * solve(rows * x), lambda x: rows * solve(columns * x, trans=1)
            )
    return SINGULAR


def _undefined(x: Array) -> Array:
    return np.full(len(x), np.nan)


SINGULAR = Inverse(_undefined, _undefined)


def _iterative(transposed: Function, size: int, dense: Callable[[], Inverse]) -> Inverse:
    """Solve by GMRES. If that fails, form the matrix after all, provided that it is not vast."""
    from scipy.sparse.linalg import LinearOperator, gmres

    direct = functools.cache(lambda: linearise(transposed, np.ones(size))[1])
    has_failed = False

    def solve(x: Array, is_transposed: bool) -> Array:
        nonlocal has_failed
        if not has_failed:
            product = transposed if is_transposed else direct()
            operator = LinearOperator((size, size), product, dtype=float)
            rounds = size // 200 if size <= _LARGEST_FALLBACK else 100
            solution, has_failed = gmres(operator, x, rtol=1e-10, restart=100, maxiter=rounds)
            if not has_failed:
                return solution
        inverse = dense() if size <= _LARGEST_FALLBACK else SINGULAR
        return (inverse.solve_transposed if is_transposed else inverse.solve)(x)

    return Inverse(lambda x: solve(x, False), lambda x: solve(x, True))
