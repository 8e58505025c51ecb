"""Elementary functions of vectors, good to a few units in the last place. NaN stays NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ._language import LANES, VECTOR, Builder, Vector, inline, instruction
from ._vectors import as_exponent, at_least, at_most, fma, where

_LOG2_E = 1 / math.log(2)
_LN2_HIGH = round(math.log(2) * 512) / 512  # So short that its multiples are exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23 + 126  # Adding it leaves round(x) + 126 in the lowest bits.
_UNDERFLOW = -86.5
_OVERFLOW = 89.0
_SQUEEZE = 0.3


def _fitted(function: Callable[[float], float], low: float, high: float, degree: int) -> Any:
    """Make the instruction for a polynomial that approximates a function on an interval."""
    series = Chebyshev.interpolate(np.vectorize(function), degree, domain=[low, high])
    coefficients = series.convert(kind=Polynomial).coef

    @instruction
    def polynomial(builder: Builder, x: Vector) -> Vector:
        result, *rest = (VECTOR([float(c)] * LANES) for c in reversed(coefficients))
        for coefficient in rest:
            result = fma(builder, result, x, coefficient)
        return result

    return polynomial


def _exact_tail_ratio(t: float) -> float:
    x = (1 / t - 1) / _SQUEEZE
    return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) / t


_expm1_ratio = _fitted(lambda r: math.expm1(r) / r, -0.35, 0.35, degree=5)
_tail_ratio = _fitted(_exact_tail_ratio, 1 / (1 + 14 * _SQUEEZE), 1, degree=8)


@inline
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """Give ``(half, excess)`` with ``exp(x) = 2 * half * (1 + excess)``; `half` is a power of 2."""
    shifted = x * _LOG2_E + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    return as_exponent(shifted), r * _expm1_ratio(r)


@inline
def exp(x: Vector) -> Vector:
    """Exponentiate. Results below 3e-38 are zero, since denormal numbers are slow."""
    half, excess = _exp_parts(at_most(at_least(x, _UNDERFLOW), _OVERFLOW))
    return where(x < _UNDERFLOW, 0.0, fma(excess, 2.0, 2.0) * half)


@inline
def tanh(x: Vector) -> Vector:
    half, excess = _exp_parts(at_most(at_least(x + x, -20.0), 20.0))
    half_expm1 = fma(half, excess, half - 0.5)
    return half_expm1 / (half_expm1 + 1.0)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


@inline
def normal_cdf(x: Vector) -> Vector:
    """Give the standard normal distribution function, which is erf rescaled."""
    bell = exp(-0.5 * x * x)
    t = 1.0 / fma(abs(x), _SQUEEZE, 1.0)
    tail = bell * t * _tail_ratio(t)
    return where(x < 0.0, tail, 1.0 - tail)
