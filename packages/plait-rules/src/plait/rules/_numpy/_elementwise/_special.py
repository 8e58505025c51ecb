"""NumPy's two special functions, sinc and i0."""

import math

import numpy as np

from ..._define import scalar_rule
from ..._primitive import primitive
from ..._types import Array

# The Taylor coefficients of the slope of sin(t) / t, for t, t**3 and so on.
_SINC_SERIES = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 9)]
_OVERFLOW = 750  # Beyond this a Bessel function is infinite in float64.


def _sinc_slope(x: Array, y: Array) -> Array:
    """Near zero the closed form cancels, so a series takes over. It serves higher orders too."""
    is_small = np.abs(x) < 0.15
    t = np.pi * np.where(is_small, x, 0)
    series = 0.0
    for coefficient in reversed(_SINC_SERIES):
        series = series * t * t + coefficient
    return np.where(is_small, np.pi * t * series, (np.cos(np.pi * x) - y) / (x + is_small))


scalar_rule(np.sinc, _sinc_slope)


@primitive
def _bessel_i(order: int, x: Array) -> Array:
    """The modified Bessel function, by a series whose terms all have one sign."""
    order, half = abs(order), np.clip(x, -_OVERFLOW, _OVERFLOW) / 2
    total = term = half**order / math.factorial(order)
    largest = np.max(np.abs(np.nan_to_num(half))) if np.size(half) else 0
    for k in range(1, 20 + int(2 * largest)):
        term = term * (half * half / (k * (k + order)))
        total = total + term
    return total


scalar_rule(_bessel_i, None, lambda n, x, y: (_bessel_i(n - 1, x) + _bessel_i(n + 1, x)) / 2)
scalar_rule(np.i0, lambda x, y: _bessel_i(1, x))
