"""Elementary functions as polynomials with no branches, which run on whole vectors.

Each gives its value, and whether that can be trusted. Where it cannot, the C library is called.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._ir import F32, F64, TRUE, Atom, const, op, select

_LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436026")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755")
_EXPONENT_BITS = 4


class _Format(NamedTuple):
    """What depends on the precision: the layout of a number, and where each series may stop."""

    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int
    sine_terms: int
    arctan_terms: int
    largest_angle: float

    @property
    def shifter(self) -> float:
        """Adding it rounds to an integer, which is left in the low bits."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {F64: _Format(52, 1023, 13, 10, 8, 21, 1e9), F32: _Format(23, 127, 7, 4, 5, 9, 1e5)}


def _bits(x: Atom) -> Atom:
    return op("reinterpret", x, dtype=np.dtype(f"i{x.dtype.itemsize}"))


def _float(bits: Atom) -> Atom:
    return op("reinterpret", bits, dtype=np.dtype(f"f{bits.dtype.itemsize}"))


def _parts(exact: Fraction, count: int, like: Atom) -> list[float]:
    """Floats whose sum is closer to a constant than one can be."""
    first = float(like.dtype.type(float(exact)))
    return [first, *_parts(exact - Fraction(first), count - 1, like)] if count else []


def polynomial(x: Atom, coefficients: Sequence[float]) -> Atom:
    """Estrin's scheme, whose chain of dependent steps is short. The constant term comes first."""
    terms = [const(coefficient, x.dtype) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [terms[at : at + 2] for at in range(0, len(terms), 2)]
        terms = [op("multiply_add", p[1], x, p[0]) if len(p) == 2 else p[0] for p in pairs]
        x = x * x
    return terms[0]


def _reduced(x: Atom, period: Fraction, parts: int) -> tuple[Atom, Atom]:
    """The nearest whole number of periods, and what is left over."""
    shifter = const(_FORMATS[x.dtype].shifter, x.dtype)
    shifted = op("multiply_add", x, float(1 / period), shifter)
    for part in _parts(period, parts, x):
        x = op("fused_multiply_add", shifted - shifter, -part, x)
    return _bits(shifted) - _bits(shifter), x


def _power_of_two(exponent: Atom, form: _Format) -> Atom:
    return _float(op("left_shift", exponent + form.bias, form.fraction_bits))


def _near_zero_expm1(r: Atom) -> Atom:
    orders = range(2, _FORMATS[r.dtype].exp_terms + 1)
    return op("multiply_add", r * r, polynomial(r, [1 / math.factorial(n) for n in orders]), r)


def exp(x: Atom) -> tuple[Atom, Atom]:
    form = _FORMATS[x.dtype]
    overflow = (form.bias + 2) * math.log(2)
    # Multiplying down to zero would be slow on some processors.
    is_tiny = x < -(form.bias + form.fraction_bits) * math.log(2)
    doublings, rest = _reduced(select(is_tiny, 0, select(x > overflow, overflow, x)), _LOG_2, 2)
    half = op("right_shift", doublings, 1)  # In two steps, to reach infinity and the subnormals.
    value = (1 + _near_zero_expm1(rest)) * _power_of_two(half, form)
    return select(is_tiny, 0, value * _power_of_two(doublings - half, form)), TRUE


def expm1(x: Atom) -> tuple[Atom, Atom]:
    form = _FORMATS[x.dtype]
    doublings, rest = _reduced(select(x < -40, -40, x), _LOG_2, 2)
    scale = _power_of_two(doublings, form)
    value = op("multiply_add", scale, _near_zero_expm1(rest), scale - 1)
    return value, x < form.bias * math.log(2)


def tanh(x: Atom) -> tuple[Atom, Atom]:
    grown, _ = expm1(select(abs(x) > 20, 40, 2 * abs(x)))
    return op("copysign", grown / (grown + 2), x), TRUE


def sinh(x: Atom) -> tuple[Atom, Atom]:
    grown, is_valid = expm1(abs(x))
    return op("copysign", 0.5 * (grown + grown / (grown + 1)), x), is_valid


def cosh(x: Atom) -> tuple[Atom, Atom]:
    grown, _ = exp(abs(x))
    return 0.5 * grown + 0.5 / grown, grown < math.inf


def _log_in_parts(x: Atom) -> tuple[Atom, Atom, Atom]:
    """The nearest power of two, the logarithm of the factor that is left, and their validity."""
    form = _FORMATS[x.dtype]
    shifter, lowest = const(form.shifter, x.dtype), const(math.sqrt(0.5), x.dtype)
    exponent = op("right_shift", _bits(x) - _bits(lowest), form.fraction_bits)
    f = _float(_bits(x) - op("left_shift", exponent, form.fraction_bits)) - 1
    s = f / (2 + f)  # Then log(1 + f) is 2 artanh(s), and 2 s is f - s f.
    tail = s * s * polynomial(s * s, [2 / (2 * n + 3) for n in range(form.log_terms)])
    doublings = _float(exponent + _bits(shifter)) - shifter
    is_valid = (x >= 2.0 ** (1 - form.bias)) & (x < math.inf)
    return doublings, op("multiply_add", s, tail - f, f), is_valid


def log(x: Atom) -> tuple[Atom, Atom]:
    doublings, rest, is_valid = _log_in_parts(x)
    high, low = _parts(_LOG_2, 2, x)
    small = op("multiply_add", doublings, low, rest)
    return op("fused_multiply_add", doublings, high, small), is_valid


def log2(x: Atom) -> tuple[Atom, Atom]:
    doublings, rest, is_valid = _log_in_parts(x)
    return op("multiply_add", rest, 1 / math.log(2), doublings), is_valid


def log10(x: Atom) -> tuple[Atom, Atom]:
    """People rely on a power of ten to give a whole number, so those are left to the C library."""
    natural, is_valid = log(x)
    value = natural * math.log10(math.e)
    rounding = 4 * float(np.finfo(x.dtype).eps) * abs(value)
    return value, is_valid & (abs(value - op("rint", value)) >= rounding)


def power(x: Atom, y: Atom) -> tuple[Atom, Atom]:
    """Whole doublings are kept out of the exponential, which would magnify their rounding."""
    form = _FORMATS[x.dtype]
    doublings, rest, is_valid = _log_in_parts(x)
    shifter = const(form.shifter, x.dtype)
    shifted = op("multiply_add", doublings, y, shifter)
    whole = shifted - shifter
    fraction = op("fused_multiply_add", doublings, y, -whole)
    value, _ = exp(op("multiply_add", fraction, math.log(2), y * rest))
    is_valid &= (abs(y) < 6) & (abs(whole) < form.bias - 8)
    value *= _power_of_two(_bits(shifted) - _bits(shifter), form)
    is_int = op("rint", y).equals(y)  # People rely on such powers to be exact.
    exact, is_exact = _whole_power(x, y)
    return select(is_int, exact, value), select(is_int, is_exact, is_valid)


def _whole_power(x: Atom, y: Atom) -> tuple[Atom, Atom]:
    form = _FORMATS[x.dtype]
    count, value = _bits(abs(y) + form.shifter), const(1, x.dtype)
    for bit in range(_EXPONENT_BITS):
        value, x = select((count & (1 << bit)).equals(0), value, value * x), x * x
    can_invert = (abs(value) >= 2.0 ** (1 - form.bias)) & (abs(value) < math.inf)
    return select(y < 0, 1 / value, value), (abs(y) < 2**_EXPONENT_BITS) & ((y >= 0) | can_invert)


def log1p(x: Atom) -> tuple[Atom, Atom]:
    rounded = 1 + x
    value, is_valid = log(rounded)
    return value + (x - (rounded - 1)) / rounded, is_valid


def _sine(x: Atom, quarter_turns: int) -> tuple[Atom, Atom]:
    form = _FORMATS[x.dtype]
    quadrant, r = _reduced(x, _HALF_PI, 3)
    quadrant, square, orders = quadrant + quarter_turns, r * r, range(1, form.sine_terms + 1)
    odd = polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in orders])
    even = polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in orders])
    sine, cosine = op("multiply_add", r * square, odd, r), op("multiply_add", square, even, 1)
    value = select((quadrant & 1).equals(0), sine, cosine)
    sign = op("left_shift", quadrant & 2, 8 * x.dtype.itemsize - 2)
    return _float(op("bitwise_xor", _bits(value), sign)), abs(x) < form.largest_angle


def arctan(x: Atom) -> tuple[Atom, Atom]:
    """Turn by an eighth or a quarter of a circle, to where the series is short."""
    size = abs(x)
    is_steep, is_shallow = size > math.sqrt(2) + 1, size < math.sqrt(2) - 1
    rise = select(is_steep, -1, select(is_shallow, size, size - 1))
    r = rise / select(is_steep, size, select(is_shallow, 1, size + 1))
    turn = select(is_steep, math.pi / 2, select(is_shallow, 0, math.pi / 4, x.dtype))
    orders = range(1, _FORMATS[x.dtype].arctan_terms + 1)
    series = polynomial(r * r, [(-1) ** n / (2 * n + 1) for n in orders])
    return op("copysign", turn + op("multiply_add", r * r * r, series, r), x), TRUE


def arctan2(y: Atom, x: Atom) -> tuple[Atom, Atom]:
    slope = abs(y / x)
    angle, _ = arctan(slope)
    return op("copysign", select(x < 0, math.pi - angle, angle), y), slope >= 0


def arcsin(x: Atom) -> tuple[Atom, Atom]:
    return arctan(x / op("sqrt", (1 - x) * (1 + x)))


def arccos(x: Atom) -> tuple[Atom, Atom]:
    return 2 * arctan(op("sqrt", (1 - x) / (1 + x)))[0], TRUE


def arcsinh(x: Atom) -> tuple[Atom, Atom]:
    value, is_valid = log1p(abs(x) + x * x / (1 + op("sqrt", 1 + x * x)))
    return op("copysign", value, x), is_valid


def arccosh(x: Atom) -> tuple[Atom, Atom]:
    value, is_valid = log1p(x - 1 + op("sqrt", (x - 1) * (x + 1)))
    return value, is_valid & (x >= 1)


def arctanh(x: Atom) -> tuple[Atom, Atom]:
    value, is_valid = log1p(2 * abs(x) / (1 - abs(x)))
    return op("copysign", 0.5 * value, x), is_valid


def hypot(x: Atom, y: Atom) -> tuple[Atom, Atom]:
    squares, limits = x * x + y * y, np.finfo(x.dtype)
    is_in_range = (squares > float(limits.tiny / limits.eps)) & (squares < math.inf)
    return op("sqrt", squares), is_in_range | (x.equals(0) & y.equals(0))


POLYNOMIALS: dict[str, Callable[..., tuple[Atom, Atom]]] = {
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "sinh": sinh,
    "cosh": cosh,
    "power": power,
    "arctan": arctan,
    "arctan2": arctan2,
    "arcsin": arcsin,
    "arccos": arccos,
    "arcsinh": arcsinh,
    "arccosh": arccosh,
    "arctanh": arctanh,
    "hypot": hypot,
    "log2": log2,
    "log10": log10,
    "log": log,
    "log1p": log1p,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
}
