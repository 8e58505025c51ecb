"""Arithmetic and the elementary functions: one formula for each partial derivative.

Each formula takes the arguments and then the result ``y``. Adding a comparison, as in
``y + (y == 0)``, steps off a pole without a branch and without changing the dtype.
"""

import math
from typing import Any

import numpy as np

from ..._define import composite, rrule, scalar_rule
from ..._primitive import primitive
from ..._scalar import gate
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function, Pullback
from .._arguments import is_complex

_LOG_2 = math.log(2)
_LOG_10 = math.log(10)
_DEGREE = math.pi / 180
_HALF = np.float32(0.5)  # A Python float times a boolean array would be float64.

# Arithmetic

scalar_rule(np.positive, 1)
scalar_rule(np.negative, -1)
scalar_rule(np.add, 1, 1)
scalar_rule(np.subtract, 1, -1)
scalar_rule(np.multiply, lambda a, b, y: b, lambda a, b, y: a)
scalar_rule(np.divide, lambda a, b, y: 1 / b, lambda a, b, y: -y / b)
scalar_rule(np.reciprocal, lambda x, y: -y * y)
scalar_rule(np.remainder, 1, lambda a, b, y: -np.floor_divide(a, b))
scalar_rule(np.fmod, 1, lambda a, b, y: np.rint((y - a) / b))

# Powers, exponentials and logarithms


def _one_for_zero(a: Array, is_zero: Array) -> Array:
    """A sum would lose an imaginary part of -0, which picks a side of the branch cut."""
    return np.where(is_zero, 1, a) if is_complex(a) else a + is_zero


def _power_in_base(a: Array, b: Array, y: Array) -> Array:
    if type(b) is int and b:  # The usual powers, in the fewest passes over the array.
        if b < 4:
            return 2 * a if b == 2 else b * a ** (b - 1)
        even = b * (a * a) ** ((b - 1) // 2)  # NumPy is many times slower to raise a negative base.
        return even if b % 2 else even * a
    if isinstance(b, float) and b:
        return b * np.power(a, b - 1)
    return b * np.power(_one_for_zero(a, (a == 0) & (b == 0)), b - 1.0)


def _power_in_exponent(a: Array, b: Array, y: Array) -> Array:
    return y * np.log(np.where((a == 0) | (y == 0), 1, a))  # At 0 and at infinity it is flat.


scalar_rule(np.power, _power_in_base, _power_in_exponent)
scalar_rule(np.float_power, _power_in_base, _power_in_exponent)
scalar_rule(np.square, lambda x, y: 2 * x)
scalar_rule(np.sqrt, lambda x, y: 0.5 / y)
scalar_rule(np.cbrt, lambda x, y: 1 / (3 * y * y))
scalar_rule(np.exp, lambda x, y: y)
scalar_rule(np.exp2, lambda x, y: _LOG_2 * y)
scalar_rule(np.expm1, lambda x, y: np.exp(x))
scalar_rule(np.log, lambda x, y: 1 / x)
scalar_rule(np.log2, lambda x, y: 1 / (_LOG_2 * x))
scalar_rule(np.log10, lambda x, y: 1 / (_LOG_10 * x))
scalar_rule(np.log1p, lambda x, y: 1.0 / (1.0 + x))
scalar_rule(
    np.logaddexp,
    lambda a, b, y: 1 / (1 + np.exp(b - a)),
    lambda a, b, y: 1 / (1 + np.exp(a - b)),
)
scalar_rule(
    np.logaddexp2,
    lambda a, b, y: 1 / (1 + np.exp2(b - a)),
    lambda a, b, y: 1 / (1 + np.exp2(a - b)),
)

# Trigonometric and hyperbolic functions


def _over_squared_radius(side: Array, a: Array, b: Array) -> Array:
    """Divide twice by the radius, whose square could overflow or vanish."""
    radius = np.hypot(a, b)
    radius = radius + (radius == 0)
    return side / radius / radius


def _other_side(x: Array, from_angle: Function, angle: Array) -> Array:
    """``sqrt(1 - x**2)``. On a branch cut, only the angle tells which root that is."""
    return from_angle(angle) if is_complex(x) else np.sqrt((1 - x) * (1 + x))


@primitive
def _sech_squared(x: Array) -> Array:
    """The slope of tanh. As ``1 - tanh(x)**2`` it would cancel to nothing in the tails."""
    decay = np.exp(-2 * (np.where(np.real(x) < 0, -x, x) if is_complex(x) else abs(x)))
    rise = 1 + decay
    return 4 * decay / (rise * rise)


scalar_rule(_sech_squared, lambda x, y: -2 * y * np.tanh(x))
scalar_rule(np.sin, lambda x, y: np.cos(x))
scalar_rule(np.cos, lambda x, y: -np.sin(x))
scalar_rule(np.tan, lambda x, y: _sech_squared(1j * x) if is_complex(x) else 1 + y * y)
scalar_rule(np.arcsin, lambda x, y: 1 / _other_side(x, np.cos, y))
scalar_rule(np.arccos, lambda x, y: -1 / _other_side(x, np.sin, y))
scalar_rule(np.arctan, lambda x, y: 1 / (1 + x * x))
scalar_rule(np.sinh, lambda x, y: np.cosh(x))
scalar_rule(np.cosh, lambda x, y: np.sinh(x))
scalar_rule(np.tanh, lambda x, y: _sech_squared(x))
scalar_rule(np.arcsinh, lambda x, y: 1 / np.cosh(y))
scalar_rule(np.arccosh, lambda x, y: 1 / np.sinh(y))
scalar_rule(np.arctanh, lambda x, y: 1 / ((1 - x) * (1 + x)))
scalar_rule(np.hypot, lambda a, b, y: a / (y + (y == 0)), lambda a, b, y: b / (y + (y == 0)))
scalar_rule(
    np.arctan2,
    lambda a, b, y: _over_squared_radius(b, a, b),
    lambda a, b, y: _over_squared_radius(-a, a, b),
)
scalar_rule(np.deg2rad, _DEGREE)
scalar_rule(np.radians, _DEGREE)
scalar_rule(np.rad2deg, 1 / _DEGREE)
scalar_rule(np.degrees, 1 / _DEGREE)

# Kinks. A tie is split evenly, and the slope of abs at zero is zero.

scalar_rule(np.absolute, lambda x, y: np.conjugate(np.sign(x)))
scalar_rule(np.fabs, lambda x, y: np.sign(x))
scalar_rule(np.copysign, lambda a, b, y: np.sign(a) * np.sign(y), 0)
scalar_rule(
    np.maximum,
    gate(lambda a, b, y: (a > b) + _HALF * (a == b)),
    gate(lambda a, b, y: (b > a) + _HALF * (a == b)),
)
scalar_rule(
    np.minimum,
    gate(lambda a, b, y: (a < b) + _HALF * (a == b)),
    gate(lambda a, b, y: (b < a) + _HALF * (a == b)),
)
for _ignoring_nan in (np.fmax, np.fmin):
    scalar_rule(
        _ignoring_nan,
        gate(lambda a, b, y: (a == y) - _HALF * (a == b)),
        gate(lambda a, b, y: (b == y) - _HALF * (a == b)),
    )

# Steps. Their results are not marked constant, so that active values can be written into them.

for _step in (np.floor, np.ceil, np.rint, np.trunc, np.spacing):
    scalar_rule(_step, 0)
scalar_rule(np.floor_divide, 0, 0)
scalar_rule(np.heaviside, 0, lambda a, b, y: a == 0)
scalar_rule(np.nextafter, 1, 0)


@rrule(np.round)
@rrule(np.around)
def round_rule(a: Array, decimals: int = 0, out: Any = None) -> tuple[Array, Pullback]:
    return np.round(a, decimals), lambda dy: (None, None, None)


@composite(np.fix)
def fix(x: Array, out: Any = None) -> Array:
    return np.trunc(x)


# Taking numbers apart


@rrule(np.ldexp)
def ldexp_rule(x1: Array, x2: Array) -> tuple[Array, Pullback]:
    return np.ldexp(x1, x2), lambda dy: (np.ldexp(dy, x2), None)


@composite(np.frexp)
def frexp(x: Array) -> tuple[Array, Array]:
    _, exponent = np.frexp(stop_gradient(x))
    return np.ldexp(x, -exponent), exponent


@composite(np.modf)
def modf(x: Array) -> tuple[Array, Array]:
    return np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


@composite(np.divmod)
def quotient_and_remainder(x1: Array, x2: Array) -> tuple[Array, Array]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)
