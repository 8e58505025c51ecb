"""Standard forms of discrete distributions, with their slopes where a probability is 0 or 1."""

from typing import Any

import numpy as np
from scipy import special as sp
from scipy import stats

from ..._conversions import as_array
from ..._define import composite
from ..._types import Array
from .._differences import NON_NEGATIVE, POSITIVE
from .._limits import trials
from ..special._cumulative import gamma_density
from ..special._gamma import log_poch
from ._compiled import by_differences
from ._forms import define


def _log_choose(n: Array, k: Array) -> Array:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


def _log_waits(k: Array, n: Array) -> Array:
    """The log of the number of ways for ``k`` failures to come before the ``n``-th success."""
    return log_poch(n, k) - sp.gammaln(k + 1)


def _log_trials(successes: Array, failures: Array, p: Array) -> Array:
    return sp.xlogy(successes, p) + sp.xlog1py(failures, -p)


def _negative_binomial_logcdf(k: Array, n: Array, p: Array) -> Array:
    cdf, sf = sp.betainc(n, np.floor(k) + 1, p), sp.betaincc(n, np.floor(k) + 1, p)
    return np.where(cdf > 0.5, np.log1p(-sf), np.log(cdf))


def _negative_binomial_moments(n: Array, p: Array) -> tuple[Array, ...]:
    count = n * (1 - p)
    return count / p, count / (p * p), (2 - p) / np.sqrt(count), 6 / n + p * p / count


def _beta_binomial(k: Array, n: Array, a: Array, b: Array) -> Array:
    return _log_choose(n, k) + log_poch(a, k) + log_poch(b, n - k) - log_poch(a + b, n)


define(
    stats.poisson,
    logpmf=lambda k, mu: sp.xlogy(k, mu) - mu - sp.gammaln(k + 1),
    pmf=lambda k, mu: gamma_density(k + 1, mu),
)
define(
    stats.bernoulli,
    logpmf=lambda k, p: _log_trials(k, 1 - k, p),
    pmf=lambda k, p: np.where(k == 1, p, 1 - p),
    cdf=lambda k, p: np.where(k < 1, 1 - p, 1),
    sf=lambda k, p: np.where(k < 1, p, 0),
)
define(
    stats.binom,
    logpmf=lambda k, n, p: _log_choose(n, k) + _log_trials(k, n - k, p),
    pmf=lambda k, n, p: trials(k, n - k, p, _log_choose(n, k)),
    cdf=lambda k, n, p: sp.betaincc(np.floor(k) + 1, n - np.floor(k), p),
    sf=lambda k, n, p: sp.betainc(np.floor(k) + 1, n - np.floor(k), p),
)
define(
    stats.nbinom,
    logpmf=lambda k, n, p: _log_waits(k, n) + _log_trials(n, k, p),
    pmf=lambda k, n, p: trials(n, k, p, _log_waits(k, n)),
    cdf=lambda k, n, p: sp.betainc(n, np.floor(k) + 1, p),
    sf=lambda k, n, p: sp.betaincc(n, np.floor(k) + 1, p),
    logcdf=_negative_binomial_logcdf,
    stats=_negative_binomial_moments,
)
define(
    stats.geom,
    logpmf=lambda k, p: _log_trials(1, k - 1, p),
    pmf=lambda k, p: trials(1, k - 1, p, 0),
    cdf=lambda k, p: sp.betainc(1, np.floor(k), p),
    sf=lambda k, p: trials(0, np.floor(k), p, 0),
)
define(stats.betabinom, logpmf=_beta_binomial)


@composite(type(stats.multinomial).pmf)
def multinomial_pmf(family: Any, x: Array, n: Array, p: Array) -> Array:
    log, x, p = family.logpmf(x, n, p), np.asarray(x), as_array(p)
    is_root = (log == -np.inf) & (np.sum(x, axis=-1) == n) & np.all(x >= 0, axis=-1)
    if not np.any(is_root):
        return np.exp(log)
    is_zero = p == 0
    log_rest = np.sum(sp.xlogy(x, np.where(is_zero, 1, p)) - sp.gammaln(x + 1), axis=-1)
    zeros = np.prod(np.where(is_zero, p, 1) ** x, axis=-1)
    return np.where(is_root, zeros * np.exp(log_rest + sp.gammaln(np.add(n, 1))), np.exp(log))[()]


# SciPy's forms are compiled

_ALL = ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")
for _original, _methods, _shapes in [
    (stats.skellam, ("pmf", "cdf"), (POSITIVE, POSITIVE)),
    (stats.zipfian, ("pmf", "cdf", "sf"), (NON_NEGATIVE, None)),
    (stats.nchypergeom_fisher, _ALL, (None, None, None, POSITIVE)),
    (stats.nchypergeom_wallenius, _ALL, (None, None, None, POSITIVE)),
]:
    define(_original, **{m: by_differences(_original, m, None, *_shapes) for m in _methods})
