"""Elementary functions of float64 as polynomials with no branches, which run on whole vectors.

Each gives its value, and whether that can be trusted. Where it cannot, the C library is called.
"""

import math
import sys
from collections.abc import Callable, Sequence

from .._ir.builder import F64, INT, TRUE, Atom, const, op, select

# Constants in parts, whose sum is more exact than one float can be.
_LOG_2 = (math.log(2), 2.3190468138462996e-17)
_HALF_PI = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)
_SHIFTER = 1.5 * 2.0**52  # Adding it rounds to an integer, which is left in the low bits.
_FRACTION_BITS = 52


def _bits(x: Atom) -> Atom:
    return op("reinterpret", x, dtype=INT)


def _float(bits: Atom) -> Atom:
    return op("reinterpret", bits, dtype=F64)


def _polynomial(x: Atom, coefficients: Sequence[float]) -> Atom:
    """Estrin's scheme, whose chain of dependent steps is short. The constant term comes first."""
    terms = [const(coefficient, F64) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [terms[at : at + 2] for at in range(0, len(terms), 2)]
        terms = [op("multiply_add", p[1], x, p[0]) if len(p) == 2 else p[0] for p in pairs]
        x = x * x
    return terms[0]


def _reduced(x: Atom, period: Sequence[float]) -> tuple[Atom, Atom]:
    """The nearest whole number of periods, and what is left over."""
    shifted = op("multiply_add", x, 1 / period[0], _SHIFTER)
    for part in period:
        x = op("fused_multiply_add", shifted - _SHIFTER, -part, x)
    return _bits(shifted) - _bits(const(_SHIFTER, F64)), x


def _power_of_two(exponent: Atom) -> Atom:
    return _float(op("left_shift", exponent + 1023, _FRACTION_BITS))


def _near_zero_expm1(r: Atom) -> Atom:
    return op(
        "multiply_add", r * r, _polynomial(r, [1 / math.factorial(n) for n in range(2, 14)]), r
    )


def _clipped(x: Atom, low: float, high: float) -> Atom:
    return select(x < low, low, select(x > high, high, x))


def exp(x: Atom) -> tuple[Atom, Atom]:
    is_tiny = x < -745.2  # Multiplying down to zero would be slow on some processors.
    doublings, rest = _reduced(select(is_tiny, 0, _clipped(x, -746, 710)), _LOG_2)
    half = op("right_shift", doublings, 1)  # In two steps, to reach infinity and the subnormals.
    value = (1 + _near_zero_expm1(rest)) * _power_of_two(half) * _power_of_two(doublings - half)
    return select(is_tiny, 0, value), TRUE


def expm1(x: Atom) -> tuple[Atom, Atom]:
    doublings, rest = _reduced(select(x < -40, -40, x), _LOG_2)
    scale = _power_of_two(doublings)
    return op("multiply_add", scale, _near_zero_expm1(rest), scale - 1), x < 700


def tanh(x: Atom) -> tuple[Atom, Atom]:
    grown, _ = expm1(select(abs(x) > 20, 40, 2 * abs(x)))
    return op("copysign", grown / (grown + 2), x), TRUE


def log(x: Atom) -> tuple[Atom, Atom]:
    exponent = op("right_shift", _bits(x) - _bits(const(math.sqrt(0.5), F64)), _FRACTION_BITS)
    f = _float(_bits(x) - op("left_shift", exponent, _FRACTION_BITS)) - 1
    s = f / (2 + f)  # Then log(1 + f) is 2 artanh(s), and 2 s is f - s f.
    tail = s * s * _polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    k = _float(exponent + _bits(const(_SHIFTER, F64))) - _SHIFTER
    small = op("multiply_add", s, tail - f, k * _LOG_2[1])
    value = op("fused_multiply_add", k, _LOG_2[0], f + small)
    return value, (x >= sys.float_info.min) & (x < math.inf)


def log1p(x: Atom) -> tuple[Atom, Atom]:
    rounded = 1 + x
    value, is_valid = log(rounded)
    return value + (x - (rounded - 1)) / rounded, is_valid


def _sine(x: Atom, quarter_turns: int) -> tuple[Atom, Atom]:
    quadrant, r = _reduced(x, _HALF_PI)
    quadrant, square = quadrant + quarter_turns, r * r
    odd = _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)])
    even = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(1, 9)])
    sine, cosine = op("multiply_add", r * square, odd, r), op("multiply_add", square, even, 1)
    value = select((quadrant & 1).equals(0), sine, cosine)
    sign = op("left_shift", quadrant & 2, 62)
    return _float(op("bitwise_xor", _bits(value), sign)), abs(x) < 1e9


POLYNOMIALS: dict[str, Callable[[Atom], tuple[Atom, Atom]]] = {
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "log": log,
    "log1p": log1p,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
}
