"""``math`` and ``cmath``, for engines whose active values are Python numbers."""

import cmath
import math
from typing import Any

import numpy as np

from ..._define import composite, rrule, scalar_rule
from ..._registry import rule_for
from ..._types import Pullback
from . import _elementary  # noqa: F401  # Its formulas serve the functions here too.

_AS_NUMPY_DOES = "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt fabs"
_AS_NUMPY_DOES += " degrees radians copysign fmod nextafter"
_NUMPY_NAMES = {
    **{name: name for name in _AS_NUMPY_DOES.split()},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "pow": "power",
}

_COMPLEX_TOO = "sin cos tan sinh cosh tanh exp log log10 sqrt"


def _borrow(f: Any, ufunc: str) -> None:
    rule: Any = rule_for(getattr(np, ufunc))
    if rule.is_builtin:
        scalar_rule(f, *[partial.formula for partial in rule.partials])


for _name, _ufunc in _NUMPY_NAMES.items():
    _borrow(getattr(math, _name), _ufunc)
for _name in _COMPLEX_TOO.split():
    _borrow(getattr(cmath, _name), _name)

# The Bernoulli numbers, each over its index, for the asymptotic series.
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


def _digamma(x: float) -> Any:
    """Written out, since SciPy may not be installed."""
    if x < 0:
        return _digamma(1 - x) - math.pi / np.tan(math.pi * x)
    shift = series = 0.0
    while x < 10:
        shift, x = shift + 1 / x, x + 1
    for coefficient in _DIGAMMA_SERIES:
        series = (series + coefficient) / (x * x)
    return np.log(x) - 0.5 / x - series - shift


_ERF_SLOPE = 2 / math.sqrt(math.pi)

scalar_rule(math.erf, lambda x, y: _ERF_SLOPE * np.exp(-x * x))
scalar_rule(math.erfc, lambda x, y: -_ERF_SLOPE * np.exp(-x * x))
scalar_rule(math.lgamma, lambda x, y: _digamma(float(x)))
scalar_rule(math.gamma, lambda x, y: y * _digamma(float(x)))
scalar_rule(math.remainder, 1, lambda a, b, y: np.rint((y - a) / b))
scalar_rule(math.ldexp, lambda x, n, y: 2.0**n, 0)
if hasattr(math, "fma"):
    scalar_rule(math.fma, lambda a, b, c, y: b, lambda a, b, c, y: a, 1)


@rrule(math.fsum)
def fsum_rule(terms: list[float]) -> tuple[float, Pullback]:
    count = len(terms)
    return math.fsum(terms), lambda dy: ([dy] * count,)


@rrule(math.hypot)
def hypot_rule(*sides: float) -> tuple[float, Pullback]:
    y = math.hypot(*sides)
    return y, lambda dy: tuple([dy * (side / (y or 1.0)) for side in sides])


@composite(math.dist)
def dist(p: list[float], q: list[float]) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return math.hypot(*[a - b for a, b in zip(p, q, strict=True)])


@composite(math.modf)
def modf(x: float) -> tuple[float, float]:
    whole = float(np.trunc(x))
    return float(x) - whole, whole


@composite(math.frexp)
def frexp(x: float) -> tuple[float, int]:
    mantissa, exponent = np.frexp(x)
    return float(mantissa), int(exponent)


@composite(cmath.phase)
def phase(z: complex) -> float:
    return math.atan2(z.imag, z.real)


@composite(cmath.polar)
def polar(z: complex) -> tuple[float, float]:
    return abs(complex(z)), phase(z)


@composite(cmath.rect)
def rect(r: float, phi: float) -> complex:
    return complex(r * math.cos(phi), r * math.sin(phi))
