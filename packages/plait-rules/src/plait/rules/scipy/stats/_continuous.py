"""Standard forms of continuous distributions, where following SciPy's would lose a slope."""

import numpy as np
from scipy import special as sp
from scipy import stats

from ..._types import Array
from .._differences import NON_NEGATIVE, POSITIVE, REAL
from .._limits import expm1_over, log1p_over
from ._compiled import by_density, moments_by_differences
from ._densities import LOG_2, LOG_2PI, log_gamma, log_normal
from ._forms import define, exp_of

# SciPy takes an absolute value or a sign, though the function is smooth at zero


def _log_i0e(x: Array) -> Array:
    """For ``x >= 0``. The scaled function has a kink at zero, of which only one side is wanted."""
    is_near = x < 1
    near = np.where(is_near, x, 0)
    return np.where(is_near, np.log(sp.i0(near)) - near, np.log(sp.i0e(x)))


def _mirrored(z: Array, tail: Array) -> Array:
    """The distribution function of a symmetric density, from the mass beyond ``abs(z)``."""
    return np.where(z > 0, 1 - tail / 2, tail / 2)


def _size(z: Array) -> Array:
    """``abs(z)``, with the slope at zero that goes with `_mirrored`."""
    return np.where(z > 0, z, -z)


def _double_weibull_cdf(z: Array, c: Array) -> Array:
    return _mirrored(z, np.exp(-(_size(z) ** c)))


def _von_mises(z: Array, kappa: Array) -> Array:
    return kappa * sp.cosm1(z) - LOG_2PI - _log_i0e(kappa)


def _von_mises_entropy(kappa: Array) -> Array:
    return LOG_2PI + _log_i0e(kappa) + kappa * (1 - sp.i1e(kappa) / sp.i0e(kappa))


def _rice_density(z: Array, b: Array) -> Array:
    return z * np.exp(_log_i0e(z * b) - (z - b) ** 2 / 2)


def _generalised_normal(z: Array, beta: Array) -> Array:
    return -(np.where(beta > 1, _size(z), np.abs(z)) ** beta) - sp.gammaln(1 + 1 / beta) - LOG_2


define(stats.logistic, logpdf=lambda z: sp.log_expit(z) + sp.log_expit(-z), cdf=sp.expit)
define(stats.genlogistic, logpdf=lambda z, c: np.log(c) + c * sp.log_expit(z) + sp.log_expit(-z))
define(stats.dweibull, cdf=_double_weibull_cdf, sf=lambda z, c: _double_weibull_cdf(-z, c))
define(stats.gennorm, logpdf=_generalised_normal)
define(stats.gennorm, **by_density(stats.gennorm, exp_of(_generalised_normal), POSITIVE))
define(stats.vonmises, logpdf=_von_mises, entropy=_von_mises_entropy)
define(stats.vonmises, **by_density(stats.vonmises, exp_of(_von_mises), NON_NEGATIVE))
_rice_tails = stats.rice.cdf, lambda z, b: stats.ncx2.sf(z * z, 2, b * b)  # Its own is 1 - cdf.
define(stats.rice, pdf=_rice_density)
define(stats.rice, **by_density(stats.rice, _rice_density, NON_NEGATIVE, tails=_rice_tails))

# SciPy changes formula at one value of a shape, and the formula there does not mention the shape


def _decay(z: Array, c: Array) -> Array:
    """``(1 - c z)**(1 / c)``, which is ``exp(-z)`` at ``c = 0``."""
    is_end = c * z == 1
    at_end = np.where(is_end, 1 - c * z, 1) ** (1 / np.where(is_end, c, 1))
    return at_end * np.exp(-log1p_over(np.where(is_end, 0, z), -c, 0))


def _log_decay_rate(z: Array, c: Array) -> Array:
    """The log of minus the slope of `_decay`. At ``c = 1`` it is zero, even at the end."""
    return (c - 1) * log1p_over(np.where((c == 1) & (z == 1), 0, z), -c, 0)


def _kappa(z: Array, h: Array, k: Array) -> Array:
    return _log_decay_rate(z, k) + _log_decay_rate(_decay(z, k), h)


def _kappa_support(h: Array, k: Array) -> tuple[Array, Array]:
    end = 1 / np.where(k == 0, 1, k)
    start = -expm1_over(-np.log(np.where(h > 0, h, 1)), k, 0)
    return np.where(h > 0, start, np.where(k < 0, end, -np.inf)), np.where(k > 0, end, np.inf)


def _extreme_support(c: Array) -> tuple[Array, Array]:
    end = 1 / np.where(c == 0, 1, c)
    return np.where(c < 0, end, -np.inf), np.where(c > 0, end, np.inf)


def _pareto_support(c: Array) -> tuple[Array, Array]:
    end = np.where(c < 0, -1 / np.where(c < 0, c, 1), np.inf)
    return np.zeros_like(end), end


def _pearson(z: Array, skew: Array) -> Array:
    """A gamma density with shape ``4 / skew**2``, whose large terms cancel for a small skew."""
    is_near = (np.abs(skew) < 0.2) & (skew * z > -1)
    s, x = np.where(is_near, skew / 2, 0), np.where(is_near, z, 0)
    c = s * s
    stirling = c * (1 / 12 - c * c * (1 / 360 - c * c / 1260))
    near = -log1p_over(x, s, 1) - x * x / (1 + s * x) - np.log1p(s * x) - stirling - LOG_2PI / 2
    rate = 2 / np.where(is_near, 2, skew)
    y = rate * (np.where(is_near, 0, z) + rate)
    far = np.log(np.abs(rate)) + log_gamma(np.where(y < 0, 1, y), rate * rate)
    return np.where(is_near, near, np.where(y < 0, -np.inf, far))


def _pearson_cdf(z: Array, skew: Array) -> Array:
    """SciPy's own is flat in the skew close to zero, so the first term of a series is put back."""
    is_flat = np.abs(skew) < 1.6e-5
    return stats.pearson3.cdf(z, skew) + is_flat * skew / 6 * (1 - z * z) * np.exp(log_normal(z))


def _tukey_density(z: Array, power: Array) -> Array:
    p = sp.tklmbda(z, power)
    return 1 / (p ** (power - 1) + (1 - p) ** (power - 1))


def _trapezoid_moment(n: int, c: Array, d: Array) -> Array:
    powers = sum(d**j for j in range(int(n) + 2))
    return 2 * (powers - c ** (n + 1)) / ((n + 1) * (n + 2) * (1 + d - c))


def _trapezoid_density(z: Array, c: Array, d: Array) -> Array:
    """Where the top has shrunk into an end of the support, the slope in ``z`` is the side's."""
    rising = np.where((z < c) | (c == 1), z, 1) / np.where(z < c, c, 1)
    falling = np.where((z > d) | (d == 0), 1 - z, 1) / np.where(z > d, 1 - d, 1)
    return 2 * rising * falling / (1 + d - c)


def _triangle(z: Array, c: Array, rising: Array, falling: Array) -> Array:
    """Choose between ``rising / c`` and ``falling / (1 - c)``."""
    is_rising = (z < c) | (c == 1)
    return np.where(is_rising, rising, falling) / np.where(is_rising, c, 1 - c)


define(
    stats.genpareto,
    logpdf=lambda z, c: _log_decay_rate(z, -c),
    logsf=lambda z, c: -log1p_over(z, c, 0),
    get_support=_pareto_support,
)
define(
    stats.genextreme,
    logpdf=lambda z, c: _log_decay_rate(z, c) - _decay(z, c),
    logcdf=lambda z, c: -_decay(z, c),
    ppf=lambda q, c: -expm1_over(np.log(-np.log(q)), c, 0),
    isf=lambda q, c: -expm1_over(np.log(-np.log1p(-q)), c, 0),
    stats=moments_by_differences(stats.genextreme, REAL),
    get_support=_extreme_support,
)
define(
    stats.kappa4,
    logpdf=_kappa,
    logcdf=lambda z, h, k: -log1p_over(_decay(z, k), -h, 0),
    ppf=lambda q, h, k: -expm1_over(np.log(-expm1_over(np.log(q), h, 0)), k, 0),
    get_support=_kappa_support,
)
define(
    stats.pearson3,
    logpdf=_pearson,
    **by_density(
        stats.pearson3,
        exp_of(_pearson),
        REAL,
        tails=(_pearson_cdf, lambda z, skew: _pearson_cdf(-z, -skew)),
    ),
)
define(stats.trapezoid, pdf=_trapezoid_density, munp=_trapezoid_moment)
define(stats.tukeylambda, pdf=_tukey_density)
define(
    stats.triang,
    pdf=lambda z, c: 2 * _triangle(z, c, z, 1 - z),
    cdf=lambda z, c: _triangle(z, c, z * z, z * (2 - z) - c),
)
