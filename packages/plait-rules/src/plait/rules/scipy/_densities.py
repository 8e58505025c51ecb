"""The log densities of distributions of one variable, at location 0 and scale 1."""

import math

import numpy as np
from scipy import special as sp
from scipy import stats

from .._types import Array
from . import special  # noqa: F401 (The formulas need its rules.)
from ._univariate import continuous, discrete

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def _normal(z: Array) -> Array:
    return -0.5 * z * z - _LOG_ROOT_2PI


def _student(z: Array, df: Array) -> Array:
    is_normal = df == np.inf
    df = np.where(is_normal, 1, df)
    y = -(df + 1) / 2 * np.log1p(z * z / df) - sp.betaln(df / 2, 0.5) - np.log(df) / 2
    return np.where(is_normal, _normal(z), y)[()]


def _gamma(z: Array, a: Array) -> Array:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def _truncated_normal(z: Array, a: Array, b: Array) -> Array:
    # The mass is found in the left tail, where the distribution function keeps its digits.
    is_right = a > 0
    low, high = sp.log_ndtr(np.where(is_right, -b, a)), sp.log_ndtr(np.where(is_right, -a, b))
    return _normal(z) - high - np.log(-np.expm1(low - high))


def _is_negative(z: Array, *shapes: Array) -> Array:
    return z < 0


def _is_not_positive(z: Array, *shapes: Array) -> Array:
    return z <= 0


def _is_beyond_unit(z: Array, *shapes: Array) -> Array:
    return (z < 0) | (z > 1)


norm = continuous(
    stats.norm,
    _normal,
    cdf=sp.ndtr,
    logcdf=sp.log_ndtr,
    sf=lambda z: sp.ndtr(-z),
    logsf=lambda z: sp.log_ndtr(-z),
    ppf=sp.ndtri,
    isf=lambda q: -sp.ndtri(q),
)
logistic = continuous(
    stats.logistic,
    lambda z: sp.log_expit(z) + sp.log_expit(-z),
    cdf=sp.expit,
    logcdf=sp.log_expit,
    sf=lambda z: sp.expit(-z),
    logsf=lambda z: sp.log_expit(-z),
    ppf=sp.logit,
    isf=lambda q: -sp.logit(q),
)
t = continuous(stats.t, _student)
cauchy = continuous(stats.cauchy, lambda z: -np.log1p(z * z) - math.log(math.pi))
laplace = continuous(stats.laplace, lambda z: -np.abs(z) - math.log(2))
gumbel_r = continuous(stats.gumbel_r, lambda z: -z - np.exp(-z))
skewnorm = continuous(
    stats.skewnorm,
    lambda z, a: _normal(z) + sp.log_ndtr(a * z) + math.log(2),
    is_valid=np.isfinite,
)
vonmises = continuous(
    stats.vonmises,
    lambda z, kappa: kappa * sp.cosm1(z) - np.log(2 * np.pi * sp.i0e(kappa)),
    is_valid=lambda kappa: kappa >= 0,
)
truncnorm = continuous(
    stats.truncnorm,
    _truncated_normal,
    is_outside=lambda z, a, b: (z < a) | (z > b),
    is_valid=lambda a, b: a < b,
)

expon = continuous(stats.expon, lambda z: -z, is_outside=_is_negative)
gamma = continuous(stats.gamma, _gamma, is_outside=_is_negative)
chi2 = continuous(
    stats.chi2, lambda z, df: _gamma(z / 2, df / 2) - math.log(2), is_outside=_is_negative
)
invgamma = continuous(
    stats.invgamma, lambda z, a: _gamma(1 / z, a) - 2 * np.log(z), is_outside=_is_not_positive
)
lognorm = continuous(
    stats.lognorm, lambda z, s: _normal(np.log(z) / s) - np.log(s * z), is_outside=_is_not_positive
)
halfnorm = continuous(stats.halfnorm, lambda z: _normal(z) + math.log(2), is_outside=_is_negative)
halfcauchy = continuous(
    stats.halfcauchy, lambda z: math.log(2 / math.pi) - np.log1p(z * z), is_outside=_is_negative
)
rayleigh = continuous(stats.rayleigh, lambda z: np.log(z) - z * z / 2, is_outside=_is_not_positive)
weibull_min = continuous(
    stats.weibull_min, lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c, is_outside=_is_negative
)
pareto = continuous(
    stats.pareto, lambda z, b: np.log(b) - (b + 1) * np.log(z), is_outside=lambda z, b: z < 1
)

uniform = continuous(stats.uniform, lambda z: 0 * z, is_outside=_is_beyond_unit)
beta = continuous(
    stats.beta,
    lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    is_outside=_is_beyond_unit,
)


def _log_choose(n: Array, k: Array) -> Array:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


def _log_trials(successes: Array, failures: Array, p: Array) -> Array:
    return sp.xlogy(successes, p) + sp.xlog1py(failures, -p)


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _is_count(n: Array) -> Array:
    return (n >= 0) & (n == np.floor(n))


def _is_beyond_count(k: Array, n: Array, *shapes: Array) -> Array:
    return (k < 0) | (k > n)


poisson = discrete(
    stats.poisson,
    lambda k, mu: sp.xlogy(k, mu) - mu - sp.gammaln(k + 1),
    is_outside=_is_negative,
    is_valid=lambda mu: mu >= 0,
)
bernoulli = discrete(
    stats.bernoulli,
    lambda k, p: _log_trials(k, 1 - k, p),
    is_outside=_is_beyond_unit,
    is_valid=_is_probability,
)
binom = discrete(
    stats.binom,
    lambda k, n, p: _log_choose(n, k) + _log_trials(k, n - k, p),
    is_outside=_is_beyond_count,
    is_valid=lambda n, p: _is_count(n) & _is_probability(p),
)
betabinom = discrete(
    stats.betabinom,
    lambda k, n, a, b: _log_choose(n, k) + sp.betaln(k + a, n - k + b) - sp.betaln(a, b),
    is_outside=_is_beyond_count,
    is_valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
)
nbinom = discrete(
    stats.nbinom,
    lambda k, n, p: _log_choose(n + k - 1, k) + _log_trials(n, k, p),
    is_outside=_is_negative,
    is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
)
geom = discrete(
    stats.geom,
    lambda k, p: _log_trials(1, k - 1, p),
    is_outside=_is_not_positive,
    is_valid=lambda p: (p > 0) & (p <= 1),
)
