"""The standard forms that are most used, written to be quick and for every engine to follow."""

import math

import numpy as np
from scipy import special as sp
from scipy import stats

from ..._types import Array
from ..special._cumulative import beta_density, chi2_density, gamma_density, student_log_density
from ._forms import define

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)


def log_normal(z: Array) -> Array:
    return -0.5 * z * z - LOG_2PI / 2


def log_gamma(z: Array, a: Array) -> Array:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def log_cauchy(z: Array) -> Array:
    return -2 * np.log(np.hypot(1, z)) - math.log(math.pi)


def log_chi2(z: Array, df: Array) -> Array:
    return log_gamma(z / 2, df / 2) - LOG_2


def _log_normal_mass(a: Array, b: Array) -> Array:
    """It is found in the left tail, where the distribution function keeps its digits."""
    is_right = a > 0
    low, high = sp.log_ndtr(np.where(is_right, -b, a)), sp.log_ndtr(np.where(is_right, -a, b))
    return high + np.log(-np.expm1(low - high))


def _truncated_logcdf(z: Array, a: Array, b: Array) -> Array:
    """The smaller tail is the one that has the digits."""
    whole = _log_normal_mass(a, b)
    below, above = _log_normal_mass(a, z) - whole, _log_normal_mass(z, b) - whole
    return np.where(below < above, below, np.log1p(-np.exp(above)))


def _log_logistic(z: Array, c: Array) -> Array:
    """Beyond 1 it is written in ``1 / z``, so that no power overflows."""
    power = np.where(z > 1, -c, c)
    return np.log(c) + sp.xlogy(power - 1, z) - 2 * np.log1p(z**power)


define(
    stats.norm,
    logpdf=log_normal,
    cdf=sp.ndtr,
    logcdf=sp.log_ndtr,
    sf=lambda z: sp.ndtr(-z),
    logsf=lambda z: sp.log_ndtr(-z),
    ppf=sp.ndtri,
)
define(stats.expon, logpdf=lambda z: -z)
define(stats.gumbel_r, logpdf=lambda z: -z - np.exp(-z))
define(stats.rayleigh, logpdf=lambda z: np.log(z) - z * z / 2)
define(
    stats.cauchy,
    logpdf=log_cauchy,
    cdf=lambda z: np.arctan2(1, -z) / math.pi,
    sf=lambda z: np.arctan2(1, z) / math.pi,
)
define(stats.fisk, logpdf=_log_logistic)
define(stats.halfcauchy, logpdf=lambda z: log_cauchy(z) + LOG_2)
define(stats.invgamma, logpdf=lambda z, a: log_gamma(1 / z, a) - 2 * np.log(z))
define(stats.weibull_min, logpdf=lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c)
define(stats.halfnorm, logpdf=lambda z: log_normal(z) + LOG_2)
define(stats.lognorm, logpdf=lambda z, s: log_normal(np.log(z) / s) - np.log(s * z))
define(
    stats.truncnorm,
    logpdf=lambda z, a, b: log_normal(z) - _log_normal_mass(a, b),
    logcdf=_truncated_logcdf,
    logsf=lambda z, a, b: _truncated_logcdf(-z, -b, -a),
)
define(stats.t, logpdf=lambda z, df: student_log_density(df, z))
define(stats.gamma, logpdf=log_gamma, pdf=lambda z, a: gamma_density(a, z))
define(
    stats.chi2,
    logpdf=log_chi2,
    pdf=lambda z, df: chi2_density(df, z),
)
define(
    stats.beta,
    logpdf=lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    pdf=lambda z, a, b: beta_density(a, b, z),
    ppf=lambda q, a, b: sp.betaincinv(a, b, q),
)
define(stats.laplace, logpdf=lambda z: -np.abs(z) - LOG_2)
define(stats.pareto, logpdf=lambda z, b: np.log(b) - (b + 1) * np.log(z))
define(stats.kappa3, logpdf=lambda z, a: np.log(a) - (1 + 1 / a) * np.log(a + z**a))
define(stats.uniform, logpdf=lambda z: 0 * z)
