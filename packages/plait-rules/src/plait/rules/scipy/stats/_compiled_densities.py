"""Standard forms of continuous distributions, where SciPy's are compiled."""

from typing import Any

import numpy as np
from scipy import special as sp
from scipy import stats

from ..._types import Array, Function
from .._differences import NON_NEGATIVE, POSITIVE, REAL, Range
from .._limits import power_times_exp
from ..special._cumulative import f_density
from ._compiled import by_density, by_differences
from ._densities import LOG_2, LOG_2PI, log_cauchy, log_chi2, log_normal
from ._forms import define, exp_of


def _skew_normal(z: Array, a: Array) -> Array:
    return log_normal(z) + sp.log_ndtr(a * z) + LOG_2


def _log_kv(v: Array, x: Array) -> Array:
    return np.log(sp.kve(v, x)) - x


def _generalised_inverse_gaussian(z: Array, p: Array, b: Array) -> Array:
    return (p - 1) * np.log(z) - b * (z + 1 / z) / 2 - _log_kv(p, b) - LOG_2


def _hyperbolic(z: Array, p: Array, a: Array, b: Array) -> Array:
    gamma, radius = np.sqrt((a + b) * (a - b)), np.hypot(1, z)
    constant = p * np.log(gamma) - _log_kv(p, gamma) - LOG_2PI / 2
    return constant + (p - 0.5) * np.log(radius / a) + _log_kv(p - 0.5, a * radius) + b * z


def _inverse_gaussian_density(z: Array, mu: Array) -> Array:
    return np.exp(log_normal((z / mu - 1) / np.sqrt(z))) / z**1.5


define(stats.geninvgauss, logpdf=_generalised_inverse_gaussian)
define(stats.genhyperbolic, logpdf=_hyperbolic)
define(stats.skewnorm, logpdf=_skew_normal)
define(stats.skewnorm, **by_density(stats.skewnorm, exp_of(_skew_normal), REAL))
define(stats.cosine, **by_density(stats.cosine, lambda z: np.cos(z / 2) ** 2 / np.pi))


def _with_quantiles(original: Any, pdf: Function, *shapes: Range) -> None:
    forms = by_density(original, pdf, *shapes)
    define(original, ppf=forms["ppf"], isf=forms["isf"])


_with_quantiles(stats.cauchy, exp_of(log_cauchy))
_with_quantiles(stats.invgauss, _inverse_gaussian_density, POSITIVE)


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
    return log_chi2(z, df) + _log_noncentral_factor(z, df, nc)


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
