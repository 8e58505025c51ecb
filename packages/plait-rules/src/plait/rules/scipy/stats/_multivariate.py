"""The log densities of distributions of vectors."""

import math
from typing import Any

import numpy as np
from scipy import special as sp
from scipy import stats

from ..._context import in_machine_code
from ..._conversions import cast
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._numpy._matrices import hermitian_from
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function
from .. import special  # noqa: F401 (The formulas need its rules.)
from .._limits import log1p_over
from ..linalg._solves import cholesky, solve_triangular
from ..special._cumulative import student_log_constant
from ..special._gamma import log_poch
from ._distribution import Distribution, serve_frozen

_SINGULAR_BELOW = 1e6 * np.finfo(np.float64).eps  # SciPy's limit, relative to the largest value.


def _whitened(
    x: Array, mean: Array, cov: Array, allow_singular: bool
) -> tuple[Array, Array, int, int]:
    """Give the squared Mahalanobis distances, half the log determinant, the dimension and the rank.

    A singular covariance is restricted to its range, with its rank held as it was found.
    """
    cov = cast(cov.covariance if isinstance(cov, stats.Covariance) else cov, np.float64)
    size = np.size(mean) if mean is not None else len(cov) if cov.ndim == 2 else 1
    if cov.ndim < 2:
        cov = np.eye(size) * cov
    if cov.shape != (size, size) or (mean is not None and np.ndim(mean) > 1):
        raise ValueError(f"A mean of shape {np.shape(mean)} does not fit a matrix of {cov.shape}.")
    x = np.atleast_1d(x) if mean is None else np.atleast_1d(x) - mean
    if x.shape[-1] != size and (x.ndim > 1 or size > 1):
        raise ValueError(f"The points need {size} components, and have shape {x.shape}.")
    if x.ndim == 1:  # One point, or many that have one component each.
        x = np.reshape(x, (-1, size))
    points = np.reshape(x, (-1, size)).T
    if allow_singular and (basis := _range_of(cov := hermitian_from(cov, lower=True))) is not None:
        cov, points = basis.T @ cov @ basis, basis.T @ points
    factor = cholesky(cov, lower=True)
    z = solve_triangular(factor, points, lower=True, check_finite=False)
    distances = np.squeeze(np.reshape(np.sum(z * z, axis=0), x.shape[:-1]))
    return distances, np.sum(np.log(np.diagonal(factor))), size, len(cov)


def _range_of(cov: Array) -> Array | None:
    """An orthonormal basis that turns with the range of a singular matrix. None for any other."""
    if in_machine_code():  # It leaves to the general tier any matrix that may be singular.
        fixed = stop_gradient(cov)
        if not np.trace(fixed) * np.trace(np.linalg.inv(fixed)) < 1 / _SINGULAR_BELOW:
            raise np.linalg.LinAlgError
        return None
    w, v = np.linalg.eigh(stop_gradient(cov))
    is_kept = np.abs(w) > _SINGULAR_BELOW * np.max(np.abs(w))
    return None if np.all(is_kept) else np.linalg.qr(cov @ v[:, is_kept])[0]


def _normal(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    distances, log_volume, size, rank = _whitened(x, mean, cov, allow_singular)
    density = -0.5 * distances - log_volume - rank * math.log(2 * math.pi) / 2
    if in_machine_code() or rank == size:
        return density
    is_outside = evaluate(stats.multivariate_normal.logpdf, x, mean, cov, True) == -np.inf
    return np.where(is_outside, -np.inf, density)[()]


def _student(x: Array, loc: Array = None, shape: Array = 1, df: Array = 1) -> Array:
    if df == np.inf:
        return _normal(x, loc, shape)
    if not df > 0:
        raise ValueError("'df' must be greater than zero.")
    distances, log_volume, size, _ = _whitened(x, loc, shape, allow_singular=True)
    half = (df + size) / 2
    constant = log_poch(df / 2, size / 2) - size / 2 * np.log(df * np.pi)
    density = constant - log_volume - half * np.log1p(distances / df)
    if df < 1e4:
        return density
    if in_machine_code():
        raise NotImplementedError  # The general tier takes the call.
    # Near the normal distribution, the slopes of those terms in df would cancel to nothing.
    steps = np.arange(size)
    constant = np.sum(student_log_constant(df + steps) + np.log1p(steps / df) / 2)
    steady = constant - log_volume - (1 + size / df) / 2 * log1p_over(distances, 1 / df, 0)
    return with_derivatives_of(steady, stop_gradient(density))


def _is_inside_simplex(x: Array, alpha: Array) -> Array:
    if alpha.ndim != 1 or x.ndim > 2 or len(x) != len(alpha):
        return False
    is_inside = np.all((x > 0) & (x <= 1)) & np.all(np.abs(np.sum(x, axis=0) - 1) < 1e-9)
    return is_inside & np.all(alpha > 0)


def _dirichlet(x: Array, alpha: Array) -> Array:
    if not in_machine_code():
        stats.dirichlet.logpdf(*stop_gradient((x, alpha)))  # SciPy checks the arguments.
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    if in_machine_code() and not _is_inside_simplex(x, alpha):
        raise ValueError  # The general tier then asks SciPy.
    log_beta = np.sum(sp.gammaln(alpha)) - sp.gammaln(np.sum(alpha))
    return np.squeeze(np.sum(sp.xlogy(alpha - 1, x.T), axis=-1).T) - log_beta


def _distribution(original: Any, logpdf: Function, example: Any, *parameters: str) -> Distribution:
    """``example`` is frozen by SciPy, and has the parameters as attributes."""

    def pdf(*args: Any, **kwargs: Any) -> Array:
        return np.exp(distribution.logpdf(*args, **kwargs))

    def thaw(frozen: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        return original, tuple([getattr(frozen, name) for name in parameters]), {}

    distribution = Distribution(original, {"logpdf": logpdf, "pdf": pdf})
    serve_frozen(example, thaw)
    return distribution


multivariate_normal = _distribution(
    stats.multivariate_normal, _normal, stats.multivariate_normal(), "mean", "cov", "allow_singular"
)
multivariate_t = _distribution(
    stats.multivariate_t, _student, stats.multivariate_t(), "loc", "shape", "df"
)
dirichlet = _distribution(stats.dirichlet, _dirichlet, stats.dirichlet([1, 1]), "alpha")
