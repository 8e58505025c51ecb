"""The gamma function, and the ratios and sums that are made of it."""

from typing import Any

import numpy as np
from scipy import special as sp

from ..._define import composite, non_differentiable, scalar_rule
from ..._primitive import primitive
from ..._types import Array
from .._differences import REAL, Range, measured
from .._limits import is_nowhere
from .._offer import offer

polygamma = primitive(sp.polygamma)
for _function in (sp.polygamma, polygamma):
    scalar_rule(_function, None, lambda n, x, y: polygamma(n + 1, x))

non_differentiable(sp.gammasgn)
scalar_rule(sp.gamma, lambda x, y: y * sp.digamma(x))
scalar_rule(sp.gammaln, lambda x, y: sp.digamma(x))
scalar_rule(sp.loggamma, lambda x, y: sp.digamma(x))
scalar_rule(sp.digamma, lambda x, y: polygamma(1, x))


def _digamma_step(z: Array, m: Array) -> Array:
    """``digamma(z + m) - digamma(z)``. Far out they cancel, so their series are subtracted."""
    is_far = (z > 100) & (z + m > 100)
    near = sp.digamma(z + m) - sp.digamma(z)
    if is_nowhere(is_far):
        return near
    step, a, b = np.where(is_far, m, 0), 1 / np.where(is_far, z, 1), 1 / np.where(is_far, z + m, 1)
    gap = step * a * b * (0.5 + (a + b) * (1 / 12 - (a * a + b * b) / 120))
    return np.where(is_far, np.log1p(step * a) + gap, near)


@primitive
def log_poch(z: Array, m: Array) -> Array:
    """``gammaln(z + m) - gammaln(z)``, with a slope that keeps its digits for a large ``z``."""
    return sp.gammaln(z + m) - sp.gammaln(z)


scalar_rule(log_poch, lambda z, m, y: _digamma_step(z, m), lambda z, m, y: sp.digamma(z + m))
scalar_rule(sp.betaln, lambda a, b, y: -_digamma_step(a, b), lambda a, b, y: -_digamma_step(b, a))

# A function with gamma(u) as a divisor has roots at u = 0, -1, -2 and so on, where the usual slope
# is zero times infinity. So left of a half, gamma(u) is pi / (sin(pi u) gamma(1 - u)).


def _sin_pi(x: Array) -> Array:
    """Exactly zero at the integers."""
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2))


def _reflected(u: Array, y: Array, scale: Array) -> Array:
    """The slope in ``u`` of ``y = c / gamma(u)``, given ``scale = c * gamma(1 - u)``."""
    return scale * np.cos(np.pi * u) - y * sp.digamma(1 - u)


def _rgamma_slope(x: Array, y: Array) -> Array:
    is_left = np.real(x) < 0.5
    left, right = np.where(is_left, x, 0), np.where(is_left, 1, x)
    return np.where(is_left, _reflected(left, y, sp.gamma(1 - left)), -y * sp.digamma(right))


def _beta_slope(a: Array, b: Array, y: Array) -> Array:
    is_left = a + b < 0.25
    p, q = np.where(is_left, a, 0.25), np.where(is_left, b, 0.25)
    scale = sp.beta(p, 1 - p - q) * np.pi / _sin_pi(q)
    left = y * sp.digamma(p) + _reflected(p + q, y, scale)
    return np.where(
        is_left, left, -y * _digamma_step(np.where(is_left, 1, a), np.where(is_left, 1, b))
    )


def _binom_slope_in_divisor(u: Array, n: Array, y: Array) -> Array:
    is_left = u < 0.5
    left, right = np.where(is_left, u, 0), np.where(is_left, 1, u)
    scale = sp.beta(1 - left, np.where(is_left, n + 1, 1))
    return np.where(is_left, _reflected(left, y, scale), -y * sp.digamma(right))


def _binom_slope_in_n(n: Array, k: Array, y: Array) -> Array:
    z = n - k + 1
    is_left = z < 0.5
    left = y * sp.digamma(n + 1) + _binom_slope_in_divisor(z, n, y)
    return np.where(
        is_left, left, y * _digamma_step(np.where(is_left, 1, z), np.where(is_left, 0, k))
    )


def _binom_slope_in_k(n: Array, k: Array, y: Array) -> Array:
    return _binom_slope_in_divisor(k + 1, n, y) - _binom_slope_in_divisor(n - k + 1, n, y)


def _poch_slope(z: Array, m: Array, y: Array) -> Array:
    """Where both gamma functions are reflected, their poles cancel if ``m`` is whole."""
    is_right = z >= 0.5
    is_left = (z < 0.5) & (z + m < 0.5)
    is_between = (z < 0.5) & (z + m >= 0.5)
    right = y * _digamma_step(np.where(is_right, z, 1), np.where(is_right, m, 0))

    u, w = np.where(is_between, z, 0), np.where(is_between, z + m, 1)
    between = y * sp.digamma(w) + _reflected(u, y, sp.gamma(w) * sp.gamma(1 - u))

    w, count = np.where(is_left, z + m, -0.5), np.where(is_left, m, 0)
    turn, poles = _sin_pi(count), _sin_pi(w) ** 2
    left = np.pi * sp.poch(1 - w, count) * turn / (poles + ((poles == 0) & (turn == 0)))
    left = left - y * _digamma_step(1 - w, count)
    return np.where(is_right, right, np.where(is_left, left, between))


scalar_rule(sp.rgamma, _rgamma_slope)
scalar_rule(sp.beta, _beta_slope, lambda a, b, y: _beta_slope(b, a, y))
scalar_rule(sp.binom, _binom_slope_in_n, _binom_slope_in_k)
scalar_rule(sp.poch, _poch_slope, lambda z, m, y: y * sp.digamma(z + m))

# Zeta functions. The first term is taken apart, since for a large power it would hide the others.


@primitive
def _later_terms(s: Array, q: Array) -> Array:
    return sp.zeta(s, q + 1)


@primitive
def _hurwitz(s: Array, q: Array) -> Array:
    return sp.zeta(s, q)


@primitive
def _riemann(s: Array) -> Array:
    return sp.zeta(s)


_later_slope: Any = measured(
    "scipy.special.zeta", _later_terms, Range(1), lambda s, q, y: -s * _later_terms(s + 1, q)
)[0]
scalar_rule(
    _hurwitz,
    lambda s, q, y: _later_slope(s, q, None) - np.log(q) * q**-s,
    lambda s, q, y: -s * _hurwitz(s + 1, q),
)
for _function in (sp.zetac, _riemann):
    scalar_rule(_function, *measured("scipy.special.zeta", sp.zetac, REAL))


@offer(sp.zeta, composite)
def zeta(x: Array, q: Array = None, out: Any = None) -> Array:
    return _riemann(x) if q is None else _hurwitz(x, q)
