"""The log densities of distributions of vectors."""

import math
from typing import Any

import numpy as np
from scipy import special as sp
from scipy import stats

from .._errors import NoRuleError, user_line
from .._essentials import cast
from .._stop_gradient import stop_gradient
from .._types import Array, Function
from . import special  # noqa: F401 (The formulas need its rules.)
from ._distribution import Distribution, serve_frozen
from ._gamma import log_poch
from ._solves import cholesky, solve_triangular


def _whitened(x: Array, mean: Array, cov: Array) -> tuple[Array, Array, int]:
    """Give the squared Mahalanobis distances, half the log determinant, and the dimension."""
    cov = cast(cov.covariance if isinstance(cov, stats.Covariance) else cov, np.float64)
    size = np.size(mean) if mean is not None else len(cov) if cov.ndim == 2 else 1
    if cov.ndim < 2:
        cov = np.eye(size) * cov
    if cov.shape != (size, size) or np.ndim(mean) > 1:
        raise ValueError(f"A mean of shape {np.shape(mean)} does not fit a matrix of {cov.shape}.")
    x = np.atleast_1d(x)
    x = x[:, None] if x.ndim == 1 and size == 1 else x
    x = x if mean is None else x - mean
    if x.shape[-1] != size:
        raise ValueError(f"The points need {size} components, and have shape {x.shape}.")
    factor = cholesky(cov, lower=True)
    z = solve_triangular(factor, np.reshape(x, (-1, size)).T, lower=True, check_finite=False)
    distances = np.squeeze(np.reshape(np.sum(z * z, axis=0), x.shape[:-1]))
    return distances, np.sum(np.log(np.diagonal(factor))), size


def _normal(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    if allow_singular:
        raise NoRuleError(
            f"multivariate_normal has no derivative rule for allow_singular=True, at {user_line()}."
            " Add a small diagonal to the covariance instead."
        )
    distances, log_volume, size = _whitened(x, mean, cov)
    return -0.5 * distances - log_volume - size * math.log(2 * math.pi) / 2


def _student(x: Array, loc: Array = None, shape: Array = 1, df: Array = 1) -> Array:
    if df == np.inf:
        return _normal(x, loc, shape)
    if not df > 0:
        raise ValueError("'df' must be greater than zero.")
    distances, log_volume, size = _whitened(x, loc, shape)
    half = (df + size) / 2
    constant = log_poch(df / 2, size / 2) - size / 2 * np.log(df * np.pi)
    return constant - log_volume - half * np.log1p(distances / df)


def _dirichlet(x: Array, alpha: Array) -> Array:
    stats.dirichlet.logpdf(*stop_gradient((x, alpha)))  # SciPy checks that x is on the simplex.
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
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
