"""The elementwise functions of scipy.special. Each formula uses only functions that have one."""

import math

import numpy as np
from scipy import special as sp

from .._define import non_differentiable, primitive, scalar_rule
from .._errors import NoRuleError, user_line
from .._types import Array, Function

_ERF = 2 / math.sqrt(math.pi)
_ROOT_2PI = math.sqrt(2 * math.pi)

# Logistic functions, logarithms and entropies

scalar_rule(sp.expit, lambda x, y: y * sp.expit(-x))
scalar_rule(sp.log_expit, lambda x, y: sp.expit(-x))
scalar_rule(sp.logit, lambda x, y: 1 / (x * (1 - x)))
scalar_rule(sp.log1p, lambda x, y: 1 / (1 + x))
scalar_rule(sp.expm1, lambda x, y: np.exp(x))
scalar_rule(sp.exp2, lambda x, y: y * math.log(2))
scalar_rule(sp.exp10, lambda x, y: y * math.log(10))
scalar_rule(sp.cosm1, lambda x, y: -np.sin(x))
scalar_rule(sp.cbrt, lambda x, y: 1 / (3 * y * y))
scalar_rule(sp.exprel, lambda x, y: sp.hyp1f1(2, 3, x) / 2)


def _ratio(a: Array, b: Array) -> Array:
    """``a / b``, with 0 / 0 as 0: these functions are 0 wherever ``a`` is."""
    return a / (b + ((a == 0) & (b == 0)))


scalar_rule(sp.xlogy, lambda a, x, y: np.log(x), lambda a, x, y: _ratio(a, x))
scalar_rule(sp.xlog1py, lambda a, x, y: np.log1p(x), lambda a, x, y: _ratio(a, 1 + x))
scalar_rule(sp.entr, lambda x, y: -np.log(x) - 1)
scalar_rule(sp.rel_entr, lambda p, q, y: np.log(p / q) + 1, lambda p, q, y: -_ratio(p, q))
scalar_rule(sp.kl_div, lambda p, q, y: np.log(p / q), lambda p, q, y: 1 - _ratio(p, q))
scalar_rule(
    sp.huber,
    lambda delta, r, y: np.maximum(np.abs(r) - delta, 0),
    lambda delta, r, y: np.minimum(np.maximum(r, -delta), delta),
)
scalar_rule(
    sp.pseudo_huber,
    lambda delta, r, y: 2 * y / delta - r * r / np.hypot(delta, r),
    lambda delta, r, y: delta * r / np.hypot(delta, r),
)
scalar_rule(
    sp.boxcox,
    lambda x, power, y: x ** (power - 1),
    lambda x, power, y: np.log(x) ** 2 * sp.hyp1f1(2, 3, power * np.log(x)) / 2,
)

# Error functions and the normal distribution


def _erfcx_slope(x: Array, y: Array) -> Array:
    """Far out the closed form cancels, so the asymptotic series takes over."""
    is_far = np.real(x) > 50
    t = 1 / np.where(is_far, x, 1) ** 2
    series = -_ERF / 2 * t * (1 - t * (1.5 - t * (3.75 - t * 13.125)))
    return np.where(is_far, series, 2 * x * y - _ERF)


scalar_rule(sp.erf, lambda x, y: _ERF * np.exp(-x * x))
scalar_rule(sp.erfc, lambda x, y: -_ERF * np.exp(-x * x))
scalar_rule(sp.erfi, lambda x, y: _ERF * np.exp(x * x))
scalar_rule(sp.erfcx, _erfcx_slope)
scalar_rule(sp.erfinv, lambda x, y: np.exp(y * y) / _ERF)
scalar_rule(sp.erfcinv, lambda x, y: -np.exp(y * y) / _ERF)
scalar_rule(sp.dawsn, lambda x, y: 1 - 2 * x * y)
scalar_rule(sp.wofz, lambda x, y: 1j * _ERF - 2 * x * y)
scalar_rule(sp.ndtr, lambda x, y: np.exp(-x * x / 2) / _ROOT_2PI)
scalar_rule(sp.log_ndtr, lambda x, y: 2 / _ROOT_2PI / sp.erfcx(-x / math.sqrt(2)))
scalar_rule(sp.ndtri, lambda x, y: _ROOT_2PI * np.exp(y * y / 2))
scalar_rule(sp.ndtri_exp, lambda x, y: _ROOT_2PI / 2 * sp.erfcx(-y / math.sqrt(2)))

# Gamma and beta functions


def _with_stand_in(f: Function, *partials: Function | None) -> Function:
    stand_in = primitive(f)
    for function in (f, stand_in):
        scalar_rule(function, *partials)
    return stand_in


def _rgamma_slope(x: Array, y: Array) -> Array:
    """Left of zero, the reflection formula steps over the poles of the digamma function."""
    is_left = np.real(x) < 0.5
    right = np.where(is_left, 1 - x, x)
    turn, psi = np.pi * x, sp.digamma(right)
    reflected = sp.gamma(np.where(is_left, right, 1)) * (np.cos(turn) - psi * np.sin(turn) / np.pi)
    return np.where(is_left, reflected, -y * psi)


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _student_density(df: Array, t: Array) -> Array:
    return np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - sp.betaln(df / 2, 0.5)) / np.sqrt(df)


polygamma: Function = _with_stand_in(sp.polygamma, None, lambda n, x, y: polygamma(n + 1, x))
zeta: Function = _with_stand_in(sp.zeta, None, lambda s, q, y: -s * zeta(s + 1, q))
non_differentiable(sp.gammasgn)
scalar_rule(sp.gamma, lambda x, y: y * sp.digamma(x))
scalar_rule(sp.gammaln, lambda x, y: sp.digamma(x))
scalar_rule(sp.loggamma, lambda x, y: sp.digamma(x))
scalar_rule(sp.rgamma, _rgamma_slope)
scalar_rule(sp.digamma, lambda x, y: polygamma(1, x))
scalar_rule(
    sp.betaln,
    lambda a, b, y: sp.digamma(a) - sp.digamma(a + b),
    lambda a, b, y: sp.digamma(b) - sp.digamma(a + b),
)
scalar_rule(
    sp.beta,
    lambda a, b, y: y * (sp.digamma(a) - sp.digamma(a + b)),
    lambda a, b, y: y * (sp.digamma(b) - sp.digamma(a + b)),
)
scalar_rule(
    sp.binom,
    lambda n, k, y: y * (sp.digamma(n + 1) - sp.digamma(n - k + 1)),
    lambda n, k, y: y * (sp.digamma(n - k + 1) - sp.digamma(k + 1)),
)
scalar_rule(
    sp.poch,
    lambda z, m, y: y * (sp.digamma(z + m) - sp.digamma(z)),
    lambda z, m, y: y * sp.digamma(z + m),
)
scalar_rule(sp.gammainc, None, lambda a, x, y: _gamma_density(a, x))
scalar_rule(sp.gammaincc, None, lambda a, x, y: -_gamma_density(a, x))
scalar_rule(sp.gammaincinv, None, lambda a, p, x: 1 / _gamma_density(a, x))
scalar_rule(sp.betainc, None, None, lambda a, b, x, y: _beta_density(a, b, x))
scalar_rule(sp.betaincc, None, None, lambda a, b, x, y: -_beta_density(a, b, x))
scalar_rule(sp.betaincinv, None, None, lambda a, b, p, x: 1 / _beta_density(a, b, x))
scalar_rule(sp.stdtr, None, lambda df, t, y: _student_density(df, t))

# Bessel functions


def _real_sign(x: Array) -> Array:
    if np.iscomplexobj(x):
        raise NoRuleError(
            f"scipy.special.ive has no derivative rule for the complex argument at {user_line()}. "
            "Write it as iv(v, z) * np.exp(-abs(z.real))."
        )
    return np.sign(x)


def _yv_slope(v: Array, x: Array) -> Array:
    return (sp.yv(v - 1, x) - sp.yv(v + 1, x)) / 2


def _kv_slope(v: Array, x: Array) -> Array:
    return -(sp.kv(v - 1, x) + sp.kv(v + 1, x)) / 2


scalar_rule(sp.j0, lambda x, y: -sp.j1(x))
scalar_rule(sp.j1, lambda x, y: (sp.j0(x) - sp.jv(2, x)) / 2)
scalar_rule(sp.jv, None, lambda v, x, y: (sp.jv(v - 1, x) - sp.jv(v + 1, x)) / 2)
scalar_rule(sp.y0, lambda x, y: -sp.y1(x))
scalar_rule(sp.y1, lambda x, y: sp.y0(x) - y / x)
scalar_rule(sp.yn, None, lambda n, x, y: _yv_slope(np.trunc(n), x))
scalar_rule(sp.yv, None, lambda v, x, y: _yv_slope(v, x))
scalar_rule(sp.i0, lambda x, y: sp.i1(x))
scalar_rule(sp.i1, lambda x, y: (sp.i0(x) + sp.iv(2, x)) / 2)
scalar_rule(sp.iv, None, lambda v, x, y: (sp.iv(v - 1, x) + sp.iv(v + 1, x)) / 2)
scalar_rule(sp.i0e, lambda x, y: sp.i1e(x) - np.sign(x) * y)
scalar_rule(sp.i1e, lambda x, y: (sp.i0e(x) + sp.ive(2, x)) / 2 - np.sign(x) * y)
scalar_rule(
    sp.ive, None, lambda v, x, y: (sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - _real_sign(x) * y
)
scalar_rule(sp.k0, lambda x, y: -sp.k1(x))
scalar_rule(sp.k1, lambda x, y: -sp.k0(x) - y / x)
scalar_rule(sp.kn, None, lambda n, x, y: _kv_slope(np.trunc(n), x))
scalar_rule(sp.kv, None, lambda v, x, y: _kv_slope(v, x))
scalar_rule(sp.k0e, lambda x, y: y - sp.k1e(x))
scalar_rule(sp.k1e, lambda x, y: y - sp.k0e(x) - y / x)
scalar_rule(sp.kve, None, lambda v, x, y: y - (sp.kve(v - 1, x) + sp.kve(v + 1, x)) / 2)

# Integrals and hypergeometric functions

scalar_rule(sp.expi, lambda x, y: np.exp(x) / x)
scalar_rule(sp.exp1, lambda x, y: -np.exp(-x) / x)
scalar_rule(sp.ellipk, lambda m, y: np.pi / 8 * sp.hyp2f1(1.5, 1.5, 2, m))
scalar_rule(sp.ellipe, lambda m, y: -np.pi / 8 * sp.hyp2f1(0.5, 1.5, 2, m))
scalar_rule(sp.hyp0f1, None, lambda b, x, y: sp.hyp0f1(b + 1, x) / b)
scalar_rule(sp.hyp1f1, None, None, lambda a, b, x, y: a / b * sp.hyp1f1(a + 1, b + 1, x))
scalar_rule(
    sp.hyp2f1, None, None, None, lambda a, b, c, x, y: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x)
)
