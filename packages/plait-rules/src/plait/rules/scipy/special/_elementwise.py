"""Logistic functions, entropies, power transforms and hypergeometric functions.

Here and in the other modules of special functions, a formula uses only functions that have one.
"""

import math

import numpy as np
from scipy import special as sp

from ..._define import scalar_rule
from ..._types import Array
from .._differences import REAL, measured_rule
from .._limits import log1p_over, ratio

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
scalar_rule(sp.wrightomega, lambda x, y: y / (1 + y))
scalar_rule(sp.exprel, lambda x, y: sp.hyp1f1(2, 3, x) / 2)
scalar_rule(sp.xlogy, lambda a, x, y: np.log(x), lambda a, x, y: ratio(a, x))
scalar_rule(sp.xlog1py, lambda a, x, y: np.log1p(x), lambda a, x, y: ratio(a, 1 + x))
scalar_rule(sp.entr, lambda x, y: -np.log(x) - 1)
scalar_rule(sp.rel_entr, lambda p, q, y: np.log(p / q) + 1, lambda p, q, y: -ratio(p, q))
scalar_rule(sp.kl_div, lambda p, q, y: np.log(p / q), lambda p, q, y: 1 - ratio(p, q))
scalar_rule(
    sp.huber,
    lambda delta, r, y: np.maximum(np.abs(r) - delta, 0),
    lambda delta, r, y: np.minimum(np.maximum(r, -delta), delta),
)


def _pseudo_huber_slope(delta: Array, r: Array, y: Array) -> Array:
    length = np.hypot(delta, r)
    excess = r * ratio(r, length + delta)
    return excess * ratio(excess, length)


scalar_rule(
    sp.pseudo_huber, _pseudo_huber_slope, lambda delta, r, y: delta * ratio(r, np.hypot(delta, r))
)

# Power transforms


def _boxcox_slope(log: Array, power: Array) -> Array:
    """The slope in the power. At a base of zero the transform is ``-1 / power``."""
    is_end = (log == -np.inf) & (power > 0)
    log, end = np.where(is_end, 0, log), 1 / np.where(is_end, power, 1) ** 2
    return np.where(is_end, end, log * log * sp.hyp1f1(2, 3, power * log) / 2)


def _inverse_boxcox_slope(x: Array, power: Array) -> Array:
    return np.exp(log1p_over(x, power, 0)) / (1 + power * x)


def _inverse_boxcox_slope_in_power(x: Array, power: Array) -> Array:
    return np.exp(log1p_over(x, power, 0)) * log1p_over(x, power, 1)


scalar_rule(
    sp.boxcox,
    lambda x, power, y: x ** (power - 1.0),
    lambda x, power, y: _boxcox_slope(np.log(x), power),
)
scalar_rule(
    sp.boxcox1p,
    lambda x, power, y: np.exp(sp.xlog1py(power - 1, x)),
    lambda x, power, y: _boxcox_slope(np.log1p(x), power),
)
for _inverse in (sp.inv_boxcox, sp.inv_boxcox1p):
    scalar_rule(
        _inverse,
        lambda x, power, y: _inverse_boxcox_slope(x, power),
        lambda x, power, y: _inverse_boxcox_slope_in_power(x, power),
    )
scalar_rule(
    sp.powm1,
    lambda x, power, y: power * (x + ((x == 0) & (power == 0))) ** (power - 1.0),
    lambda x, power, y: x**power * np.log(x + (x == 0)),
)


def _tukey_density(x: Array, power: Array, y: Array) -> Array:
    """``tklmbda`` inverts ``boxcox(y) - boxcox(1 - y)``, and is flat beyond its range."""
    is_inside = (y > 0) & (y < 1)
    p = np.where(is_inside, y, 0.5)
    return is_inside / (p ** (power - 1.0) + (1 - p) ** (power - 1.0))


def _tukey_slope_in_power(x: Array, power: Array, y: Array) -> Array:
    p = np.where((y > 0) & (y < 1), y, 0.5)
    shift = _boxcox_slope(np.log1p(-p), power) - _boxcox_slope(np.log(p), power)
    return shift * _tukey_density(x, power, y)


scalar_rule(sp.tklmbda, _tukey_density, _tukey_slope_in_power)

# Hypergeometric functions


measured_rule(sp.hyp0f1, REAL, lambda b, x, y: sp.hyp0f1(b + 1, x) / b)
measured_rule(sp.hyp1f1, REAL, REAL, lambda a, b, x, y: a / b * sp.hyp1f1(a + 1, b + 1, x))
measured_rule(sp.hyperu, REAL, REAL, lambda a, b, x, y: -a * sp.hyperu(a + 1, b + 1, x))
measured_rule(
    sp.hyp2f1, REAL, REAL, REAL, lambda a, b, c, x, y: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x)
)
