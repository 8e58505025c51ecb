"""The special functions that densities are made of, as polynomials that run on whole vectors.

Each takes float64, and gives its value and whether that can be trusted. Where it cannot, SciPy's
own function is called.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from numpy.polynomial import chebyshev

from .._ir import Atom, op, select
from .elementary import exp, log, polynomial

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_FAR = 10  # From here on, the asymptotic series in those numbers have every digit.
_ERFCX_MIDDLE = 3.75
_ERF_TERMS = 12  # Enough for every digit, up to a half.
_HUGE = 1e150


@functools.cache
def _coefficients() -> tuple[list[float], list[float]]:
    """Those of ``gammaln(2 + t) / t``, and of ``(1 + 2 x) erfcx(x)`` with x mapped to -1..1."""
    from scipy import special  # Slow to import, and by now the user's program has done so.

    def scaled_erfcx(y: Any) -> Any:
        x = _ERFCX_MIDDLE * (1 + y) / (1 - y)
        return (1 + 2 * x) * special.erfcx(x)

    taylor = [special.digamma(2), *[(-1) ** k * special.zetac(k) / k for k in range(2, 27)]]
    return taylor, list(chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled_erfcx, 24)))


def gammaln(x: Atom) -> tuple[Atom, Atom]:
    """Step by whole numbers to near 2, or else use Stirling's series. They share one logarithm."""
    is_far, is_below = x >= _FAR, x < 1.5
    t = x - op("rint", x)
    t = select(t.equals(0.5), -0.5, t)  # A half rounds upward, as it does in the steps.
    steps = select(x < 0.5, x * (x + 1), select(is_below, x, 1))
    for step in range(1, _FAR - 1):
        steps = select(x >= step + 1.5, steps * (x - step), steps)
    logarithm, is_valid = log(select(is_far, x, steps))
    near = t * polynomial(t, _coefficients()[0]) + select(is_below, -logarithm, logarithm)
    r = 1 / x
    series = polynomial(r * r, [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)])
    far = (x - 0.5) * logarithm - x + (math.log(2 * math.pi) / 2 + r * series)
    return select(is_far, far, near), is_valid & (x > 0)


def betaln(a: Atom, b: Atom) -> tuple[Atom, Atom]:
    """The terms cancel if one argument is far larger than the other."""
    (first, second, whole), checks = zip(*map(gammaln, (a, b, a + b)), strict=True)
    value = first + second - whole
    return value, functools.reduce(Atom.__and__, checks, abs(whole) < 1e3 * (1 + abs(value)))


def digamma(x: Atom) -> tuple[Atom, Atom]:
    """Step right to the asymptotic series. The steps are summed as one fraction."""
    is_far = x >= _FAR
    start = select(is_far, 1, x)
    top, bottom = 2 * start + 1, start * (start + 1)
    for step in range(2, _FAR):
        top, bottom = op("multiply_add", top, start + step, bottom), bottom * (start + step)
    z = select(is_far, x, x + _FAR)
    (logarithm, is_valid), r = log(z), 1 / z
    series = polynomial(r * r, [b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)])
    value = logarithm - r * (0.5 + r * series) - select(is_far, 0, top / bottom)
    return value, is_valid & (x > 1 / _HUGE) & (abs(value) > 0.01)  # It has a root near 1.46.


def _right_erfcx(x: Atom) -> Atom:
    scaled = polynomial((x - _ERFCX_MIDDLE) / (x + _ERFCX_MIDDLE), _coefficients()[1])
    return select(x.equals(0), 1, scaled / (1 + 2 * x))


def _exp_of_square(x: Atom, factor: float) -> Atom:
    """``exp(factor * x**2)``, with what rounding takes off the square put back."""
    square = x * x
    lost = select(square < 1e4, op("fused_multiply_add", x, x, -square), 0)
    return exp(factor * square)[0] * (1 + factor * lost)


def erfcx(x: Atom) -> tuple[Atom, Atom]:
    right = _right_erfcx(abs(x))
    return select(x < 0, 2 * _exp_of_square(x, 1) - right, right), abs(x) < _HUGE


def erfc(x: Atom) -> tuple[Atom, Atom]:
    tail = _right_erfcx(abs(x)) * _exp_of_square(x, -1)
    return select(x < 0, 2 - tail, tail), abs(x) < _HUGE


def erf(x: Atom) -> tuple[Atom, Atom]:
    """Near zero, where ``1 - erfc`` would cancel, use the Taylor series."""
    terms = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(_ERF_TERMS)]
    near = x * (2 / math.sqrt(math.pi) * polynomial(x * x, terms))
    tail, is_valid = erfc(abs(x))
    return select(abs(x) < 0.5, near, op("copysign", 1 - tail, x)), is_valid


def _normal_tail(x: Atom) -> tuple[Atom, Atom]:
    """The mass beyond ``abs(x)``, and that mass over ``exp(-x**2 / 2)``."""
    scaled = 0.5 * _right_erfcx(abs(x) * math.sqrt(0.5))
    return scaled * _exp_of_square(x, -0.5), scaled


def ndtr(x: Atom) -> tuple[Atom, Atom]:
    tail, _ = _normal_tail(x)
    return select(x < 0, tail, 1 - tail), abs(x) < _HUGE


def log_ndtr(x: Atom) -> tuple[Atom, Atom]:
    tail, scaled = _normal_tail(x)
    rounded = 1 - tail
    logarithm, _ = log(select(x < 0, scaled, rounded))
    return logarithm - select(x < 0, 0.5 * x * x, (tail + (rounded - 1)) / rounded), abs(x) < _HUGE


SPECIAL_POLYNOMIALS: dict[str, Callable[..., tuple[Atom, Atom]]] = {
    "special_gammaln": gammaln,
    "special_betaln": betaln,
    "special_psi": digamma,
    "special_erf": erf,
    "special_erfcx": erfcx,
    "special_erfc": erfc,
    "special_ndtr": ndtr,
    "special_log_ndtr": log_ndtr,
}
