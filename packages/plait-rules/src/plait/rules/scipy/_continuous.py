"""Standard forms of continuous distributions, where SciPy's own would not give the right slopes."""

import math
from typing import Any

import numpy as np
from scipy import special as sp
from scipy import stats

from .._types import Array, Function
from ._compiled import by_density, by_differences, moments_by_differences
from ._cumulative import beta_density, chi2_density, f_density, gamma_density, student_log_density
from ._differences import NON_NEGATIVE, POSITIVE, REAL, Range
from ._limits import expm1_over, log1p_over, power_times_exp
from ._univariate import define, exp_of

_LOG_2 = math.log(2)
_LOG_2PI = math.log(2 * math.pi)

# The densities that are most used, in forms that are quick and that every engine can follow


def _normal(z: Array) -> Array:
    return -0.5 * z * z - _LOG_2PI / 2


def _gamma(z: Array, a: Array) -> Array:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def _chi2(z: Array, df: Array) -> Array:
    return _gamma(z / 2, df / 2) - _LOG_2


def _log_normal_mass(a: Array, b: Array) -> Array:
    """It is found in the left tail, where the distribution function keeps its digits."""
    is_right = a > 0
    low, high = sp.log_ndtr(np.where(is_right, -b, a)), sp.log_ndtr(np.where(is_right, -a, b))
    return high + np.log(-np.expm1(low - high))


define(stats.norm, logpdf=_normal)
define(stats.halfnorm, logpdf=lambda z: _normal(z) + _LOG_2)
define(stats.lognorm, logpdf=lambda z, s: _normal(np.log(z) / s) - np.log(s * z))
define(stats.truncnorm, logpdf=lambda z, a, b: _normal(z) - _log_normal_mass(a, b))
define(stats.t, logpdf=lambda z, df: student_log_density(df, z))
define(stats.gamma, logpdf=_gamma, pdf=lambda z, a: gamma_density(a, z))
define(
    stats.chi2,
    logpdf=_chi2,
    pdf=lambda z, df: chi2_density(df, z),
)
define(
    stats.beta,
    logpdf=lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    pdf=lambda z, a, b: beta_density(a, b, z),
    ppf=lambda q, a, b: sp.betaincinv(a, b, q),
)
define(stats.laplace, logpdf=lambda z: -np.abs(z) - _LOG_2)
define(stats.pareto, logpdf=lambda z, b: np.log(b) - (b + 1) * np.log(z))
define(stats.kappa3, logpdf=lambda z, a: np.log(a) - (1 + 1 / a) * np.log(a + z**a))
define(stats.uniform, logpdf=lambda z: 0 * z)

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


def _cauchy(z: Array) -> Array:
    return -2 * np.log(np.hypot(1, z)) - math.log(math.pi)


def _von_mises(z: Array, kappa: Array) -> Array:
    return kappa * sp.cosm1(z) - _LOG_2PI - _log_i0e(kappa)


def _von_mises_entropy(kappa: Array) -> Array:
    return _LOG_2PI + _log_i0e(kappa) + kappa * (1 - sp.i1e(kappa) / sp.i0e(kappa))


def _rice_density(z: Array, b: Array) -> Array:
    return z * np.exp(_log_i0e(z * b) - (z - b) ** 2 / 2)


def _generalised_normal(z: Array, beta: Array) -> Array:
    return -(np.where(beta > 1, _size(z), np.abs(z)) ** beta) - sp.gammaln(1 + 1 / beta) - _LOG_2


define(stats.logistic, logpdf=lambda z: sp.log_expit(z) + sp.log_expit(-z))
define(stats.genlogistic, logpdf=lambda z, c: np.log(c) + c * sp.log_expit(z) + sp.log_expit(-z))
define(stats.dweibull, cdf=_double_weibull_cdf, sf=lambda z, c: _double_weibull_cdf(-z, c))
define(stats.gennorm, logpdf=_generalised_normal)
define(stats.gennorm, **by_density(stats.gennorm, exp_of(_generalised_normal), POSITIVE))
define(stats.cauchy, logpdf=_cauchy)
define(stats.vonmises, logpdf=_von_mises, entropy=_von_mises_entropy)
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


def _pearson(z: Array, skew: Array) -> Array:
    """A gamma density with shape ``4 / skew**2``, whose large terms cancel for a small skew."""
    is_near = (np.abs(skew) < 0.2) & (skew * z > -1)
    s, x = np.where(is_near, skew / 2, 0), np.where(is_near, z, 0)
    c = s * s
    stirling = c * (1 / 12 - c * c * (1 / 360 - c * c / 1260))
    near = -log1p_over(x, s, 1) - x * x / (1 + s * x) - np.log1p(s * x) - stirling - _LOG_2PI / 2
    rate = 2 / np.where(is_near, 2, skew)
    y = rate * (np.where(is_near, 0, z) + rate)
    far = np.log(np.abs(rate)) + _gamma(np.where(y < 0, 1, y), rate * rate)
    return np.where(is_near, near, np.where(y < 0, -np.inf, far))


def _pearson_cdf(z: Array, skew: Array) -> Array:
    """SciPy's own is flat in the skew close to zero, so the first term of a series is put back."""
    is_flat = np.abs(skew) < 1.6e-5
    return stats.pearson3.cdf(z, skew) + is_flat * skew / 6 * (1 - z * z) * np.exp(_normal(z))


def _tukey_density(z: Array, power: Array) -> Array:
    p = sp.tklmbda(z, power)
    return 1 / (p ** (power - 1) + (1 - p) ** (power - 1))


def _trapezoid_moment(n: int, c: Array, d: Array) -> Array:
    powers = sum(d**j for j in range(int(n) + 2))
    return 2 * (powers - c ** (n + 1)) / ((n + 1) * (n + 2) * (1 + d - c))


def _triangle(z: Array, c: Array, rising: Array, falling: Array) -> Array:
    """Choose between ``rising / c`` and ``falling / (1 - c)``."""
    is_rising = (z < c) | (c == 1)
    return np.where(is_rising, rising, falling) / np.where(is_rising, c, 1 - c)


define(
    stats.genpareto,
    logpdf=lambda z, c: _log_decay_rate(z, -c),
    logsf=lambda z, c: -log1p_over(z, c, 0),
)
define(
    stats.genextreme,
    logpdf=lambda z, c: _log_decay_rate(z, c) - _decay(z, c),
    logcdf=lambda z, c: -_decay(z, c),
    ppf=lambda q, c: -expm1_over(np.log(-np.log(q)), c, 0),
    isf=lambda q, c: -expm1_over(np.log(-np.log1p(-q)), c, 0),
    stats=moments_by_differences(stats.genextreme, REAL),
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
define(stats.trapezoid, munp=_trapezoid_moment)
define(stats.tukeylambda, pdf=_tukey_density)
define(
    stats.triang,
    pdf=lambda z, c: 2 * _triangle(z, c, z, 1 - z),
    cdf=lambda z, c: _triangle(z, c, z * z, z * (2 - z) - c),
)

# SciPy's forms are compiled


def _skew_normal(z: Array, a: Array) -> Array:
    return _normal(z) + sp.log_ndtr(a * z) + _LOG_2


def _log_kv(v: Array, x: Array) -> Array:
    return np.log(sp.kve(v, x)) - x


def _generalised_inverse_gaussian(z: Array, p: Array, b: Array) -> Array:
    return (p - 1) * np.log(z) - b * (z + 1 / z) / 2 - _log_kv(p, b) - _LOG_2


def _hyperbolic(z: Array, p: Array, a: Array, b: Array) -> Array:
    gamma, radius = np.sqrt((a + b) * (a - b)), np.hypot(1, z)
    constant = p * np.log(gamma) - _log_kv(p, gamma) - _LOG_2PI / 2
    return constant + (p - 0.5) * np.log(radius / a) + _log_kv(p - 0.5, a * radius) + b * z


def _inverse_gaussian_density(z: Array, mu: Array) -> Array:
    return np.exp(_normal((z / mu - 1) / np.sqrt(z))) / z**1.5


define(stats.geninvgauss, logpdf=_generalised_inverse_gaussian)
define(stats.genhyperbolic, logpdf=_hyperbolic)
define(stats.skewnorm, logpdf=_skew_normal)
define(stats.skewnorm, **by_density(stats.skewnorm, exp_of(_skew_normal), REAL))
define(stats.cauchy, **by_density(stats.cauchy, exp_of(_cauchy)))
define(stats.cosine, **by_density(stats.cosine, lambda z: np.cos(z / 2) ** 2 / np.pi))
define(stats.vonmises, **by_density(stats.vonmises, exp_of(_von_mises), NON_NEGATIVE))
_inverses = by_density(stats.invgauss, _inverse_gaussian_density, POSITIVE)
define(stats.invgauss, ppf=_inverses["ppf"], isf=_inverses["isf"])


def _with_density(original: Any, pdf: Function, *shapes: Range) -> None:
    define(original, pdf=pdf, **by_density(original, pdf, *shapes))


def _noncentral(original: Any, pdf: Function, *dfs: Range) -> None:
    def density(z: Array, df: Array, *others: Array) -> Array:
        # SciPy gives 0 at zero even where the limit is not 0, and a NaN here defers to SciPy.
        return np.where((z == 0) & (df <= 2) & (others[-1] > 0), np.nan, pdf(z, df, *others))

    define(original, pdf=density, **by_density(original, pdf, *dfs, NON_NEGATIVE))


def _log_noncentral_factor(z: Array, df: Array, nc: Array) -> Array:
    """What turns a chi-squared density into a noncentral one."""
    b, u = df / 2, nc * z / 4
    is_near = u < 1e4
    root = np.sqrt(np.where(is_near, 1e4, u))
    order = np.where(is_near, 0, b - 1)
    far = sp.gammaln(b) - order * np.log(root) + np.log(sp.ive(order, 2 * root)) + 2 * root
    return np.where(is_near, np.log(sp.hyp0f1(b, np.where(is_near, u, 0))), far) - nc / 2


def _noncentral_chi2(z: Array, df: Array, nc: Array) -> Array:
    return _chi2(z, df) + _log_noncentral_factor(z, df, nc)


def _noncentral_chi2_density(z: Array, df: Array, nc: Array) -> Array:
    is_end = z == np.inf
    z = np.where(is_end, 1, z)
    log_rest = _log_noncentral_factor(z, df, nc) - z / 2 - sp.gammaln(df / 2)
    return np.where(is_end, 0, power_times_exp(z / 2, df / 2 - 1, log_rest) / 2)


def _noncentral_f_density(z: Array, m: Array, n: Array, nc: Array) -> Array:
    rest = n / (n + m * z)
    factor = np.exp(-nc * rest / 2) * sp.hyp1f1(-n / 2, m / 2, nc * (rest - 1) / 2)
    return f_density(m, n, z) * factor


define(stats.ncx2, logpdf=_noncentral_chi2)
_noncentral(stats.ncx2, _noncentral_chi2_density, POSITIVE)
_noncentral(stats.ncf, _noncentral_f_density, POSITIVE, POSITIVE)
_with_density(stats.nct, by_differences(stats.nct, "pdf", REAL, POSITIVE, REAL), POSITIVE, REAL)
_with_density(stats.kstwobign, by_differences(stats.kstwobign, "pdf", REAL))
if hasattr(stats, "landau"):
    _with_density(stats.landau, by_differences(stats.landau, "pdf", REAL))
