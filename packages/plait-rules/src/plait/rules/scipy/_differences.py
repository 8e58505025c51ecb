"""Slopes that have no closed form, measured by differences under error control.

The order of a Bessel function and the shapes of an incomplete beta function are examples. SciPy
computes such functions to nearly full precision, so a formula on nine points gives about ten digits
of a slope, and the same points tell whether it did. A slope that cannot be measured is an error.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._define import rrule, scalar_rule
from .._errors import GradientError, name_of, user_line
from .._primitive import primitive
from .._scalar import Formula, masked_product
from .._types import Array, Cotangents, Function, Pullback


@dataclass(frozen=True)
class Range:
    """The values that an argument may take. If it is closed, ``low`` is one of them."""

    low: float = -np.inf
    high: float = np.inf
    is_closed: bool = False

    def room(self, x: Array) -> Array:
        """How far a function may be expected to stay smooth, around each value."""
        room = np.minimum(np.maximum(np.abs(x), 1), self.high - x)
        return room if self.is_closed else np.minimum(room, x - self.low)


REAL = Range()
POSITIVE = Range(0)
NON_NEGATIVE = Range(0, is_closed=True)

# Gives the values of a function, and bounds on their errors.
Estimate = Callable[..., tuple[Array, Array]]

_CENTRAL = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / 840
_FORWARD = np.array([-2283, 6720, -11760, 15680, -14700, 9408, -3920, 960, -105]) / 840
_FIRST_STEP = 0.0613  # No round number, so that it does not keep time with a period.
_ROUNDS = 24
_ROUNDING = 1e-14  # What SciPy's functions are trusted to.
_WANTED, _ACCEPTED = 1e-10, 1e-6


def measured_rule(f: Function, *slopes: Range | Formula) -> None:
    """Register a `scalar_rule`, with the range of an argument in place of each unknown formula."""
    scalar_rule(f, *measured(name_of(f), f, *slopes))


def measured(name: str, f: Function, *slopes: Range | Formula) -> list[Formula]:
    """Complete the partial derivatives of an elementwise function, for `scalar_rule`.

    Each of ``slopes`` is a formula, or else the range of an argument whose slope is to be measured.
    """

    @primitive
    def derivative(order: tuple[int, ...], *args: Array) -> Array:
        return _derivative(name, f, slopes, order, args)

    @rrule(derivative)
    def derivative_rule(order: tuple[int, ...], *args: Array) -> tuple[Array, Pullback]:
        def part(dy: Array, at: int) -> Function:
            return lambda: masked_product(dy, derivative((*order, at), *args))

        def pullback(dy: Array) -> Cotangents:
            return None, *[part(dy, at) for at in range(len(args))]

        return derivative(order, *args), pullback

    def formula(at: int) -> Function:
        return lambda *values: derivative((at,), *values[:-1])

    return [formula(at) if isinstance(s, Range) else s for at, s in enumerate(slopes)]


def _derivative(
    name: str,
    f: Function,
    slopes: Sequence[Range | Formula],
    order: Sequence[int],
    args: Sequence[Array],
) -> Array:
    """Differentiate once in each argument that ``order`` lists, by a formula first if it can."""
    remaining, function = list(order), f
    for at in order:
        if callable(formula := slopes[at]):
            remaining.remove(at)
            function = functools.partial(_by_formula, formula, f)
            break
    estimate: Estimate = functools.partial(_rounded, function)
    for at in remaining:
        slope = slopes[at]
        within = slope if isinstance(slope, Range) else REAL
        estimate = functools.partial(_slope, estimate, at, within)

    arrays = np.broadcast_arrays(*[x + np.float64(0) for x in args])
    flat = [x.ravel() for x in arrays]
    with np.errstate(all="ignore"):
        result, error = estimate(*flat)
        # Where an argument or the function itself is infinite or NaN, NaN is the answer.
        failed = np.flatnonzero(np.isinf(error) & np.isfinite(flat).all(axis=0))
        failed = failed[np.isfinite(f(*[x[failed] for x in flat]))] if failed.size else failed
    if failed.size:
        raise GradientError(
            f"{name}, at {user_line()}, has no slope in argument {order[-1]} that can be found to "
            f"six digits at {tuple(x[failed[0]].item() for x in flat)}: the function jumps there, "
            "or SciPy computes it too roughly. Move that value, or wrap it in stop_gradient."
        )
    return result.reshape(arrays[0].shape)[()]


def _by_formula(formula: Function, f: Function, *args: Array) -> Array:
    return formula(*args, f(*args))


def _rounded(f: Function, *args: Array) -> tuple[Array, Array]:
    y = f(*args)
    return y, _ROUNDING * np.abs(y) + np.finfo(float).tiny


def _slope(estimate: Estimate, at: int, within: Range, *args: Array) -> tuple[Array, Array]:
    """Shrink each element's step until its slope is accurate, or noise stops it improving.

    The error is infinite where no step would do.
    """
    x = args[at].real
    step = _FIRST_STEP * within.room(x)
    best = np.full(x.shape, np.nan)
    error, roughness = np.full(x.shape, np.inf), np.full(x.shape, np.inf)
    todo = np.flatnonzero(step > 0)
    for _ in range(_ROUNDS):
        if not todo.size:
            break
        h = (x[todo] + step[todo]) - x[todo]  # So that every point is exact.
        slope, gap, noise, size = _stencil(estimate, at, within, h, [a[todo] for a in args])
        is_stuck = (error[todo] < np.inf) & ~(gap / size < roughness[todo] / 16)
        is_kept = ~is_stuck & ((gap <= _ACCEPTED * np.abs(slope) * h) | (gap <= 1000 * noise))
        is_kept &= np.isfinite(slope)
        kept, best = todo[is_kept], best.astype(slope.dtype, copy=False)  # It may be complex.
        best[kept], error[kept] = slope[is_kept], ((gap + noise) / h)[is_kept]
        roughness[kept] = (gap / size)[is_kept]
        is_done = is_kept & (gap <= np.maximum(_WANTED * np.abs(slope) * h, noise))
        todo = todo[~(is_stuck | is_done)]
        step /= 4
    return best, error


def _stencil(
    estimate: Estimate, at: int, within: Range, h: Array, args: Sequence[Array]
) -> tuple[Array, Array, Array, Array]:
    """Give the slope from nine points, and three sizes in the units of the function's values.

    They are its gap from a formula of lower order, the noise in the values, and the largest value.
    """
    is_forward = args[at].real - 4 * h < within.low
    offsets = np.arange(9)[:, None] - np.where(is_forward, 0, 4)
    points = np.broadcast_arrays(*args[:at], args[at] + offsets * h, *args[at + 1 :])
    y, noise = (part.reshape(9, -1) for part in estimate(*[x.ravel() for x in points]))
    change = y - y[4]  # A constant then has a slope of exactly zero.
    slope = np.where(is_forward, _FORWARD @ change, _CENTRAL @ change) / h
    gap = np.abs(np.diff(y, 7, axis=0)).max(axis=0) / np.where(is_forward, 8, 140)
    return slope, gap, noise.max(axis=0) * np.where(is_forward, 16, 1), np.abs(y).max(axis=0)
