"""The steps of SciPy's scalar root finders. Each gives the root, its iterations and its calls."""

from typing import Any

import numpy as np

from plait.rules.native import subroutine

from .._types import Function
from . import HandOver

Found = tuple[Any, int, int]


def _checked(f: Function, x: Any) -> Any:
    value = f(x)
    if np.isnan(value):
        raise HandOver
    return value


@subroutine
def bracketed(search: Function, f: Function, a: Any, b: Any, *limits: Any) -> Found:
    """Run a search from two ends, unless one of them is the root."""
    at_a, at_b = _checked(f, a), _checked(f, b)
    if at_a == 0 or at_b == 0:
        return a if at_a == 0 else b, 0, 2
    if (at_a < 0) == (at_b < 0):
        raise HandOver
    return search(f, a, at_a, b, at_b, *limits)  # type: ignore[no-any-return]


def bisect(
    f: Function, a: Any, at_a: Any, b: Any, _: Any, xtol: Any, rtol: Any, most: int
) -> Found:
    width = b - a
    for iteration in range(1, most + 1):
        width = width / 2
        middle = a + width
        value = _checked(f, middle)
        if value == 0 or abs(width) < xtol + rtol * abs(middle):
            return middle, iteration, iteration + 2
        if (value < 0) == (at_a < 0):
            a = middle
    raise HandOver


def ridder(
    f: Function, a: Any, at_a: Any, b: Any, at_b: Any, xtol: Any, rtol: Any, most: int
) -> Found:
    tolerance = xtol + rtol * min(abs(a), abs(b))
    for iteration in range(1, most + 1):
        half = (b - a) / 2
        middle = a + half
        at_middle = _checked(f, middle)
        back = np.sign(at_b - at_a) * at_middle * half / np.sqrt(at_middle**2 - at_a * at_b)
        x = middle - (1.0 if back > 0 else -1.0) * min(abs(back), abs(half) - tolerance / 2)
        value = _checked(f, x)
        if (value < 0) != (at_middle < 0):
            a, at_a, b, at_b = x, value, middle, at_middle
        elif (value < 0) != (at_a < 0):
            b, at_b = x, value
        else:
            a, at_a = x, value
        tolerance = xtol + rtol * x
        if value == 0 or abs(b - a) < tolerance:
            return x, iteration, 2 * iteration + 2
    raise HandOver


def brentq(*problem: Any) -> Found:
    return _brent(_by_a_parabola, *problem)


def brenth(*problem: Any) -> Found:
    return _brent(_by_a_hyperbola, *problem)


def _by_a_parabola(value: Any, at_last: Any, to_last: Any, at_far: Any, to_far: Any) -> Any:
    return -value * (at_far * to_far - at_last * to_last) / (to_far * to_last * (at_far - at_last))


def _by_a_hyperbola(value: Any, at_last: Any, to_last: Any, at_far: Any, to_far: Any) -> Any:
    return -value * (at_far - at_last) / (at_far * to_last - at_last * to_far)


def _brent(
    extrapolate: Function,
    f: Function,
    last: Any,
    at_last: Any,
    x: Any,
    value: Any,
    xtol: Any,
    rtol: Any,
    most: int,
) -> Found:
    """The root lies between the best point ``x`` and ``far``."""
    far, at_far = last, at_last
    step = earlier_step = x - last
    for iteration in range(1, most + 1):
        if value != 0 and (at_last < 0) != (value < 0):
            far, at_far = last, at_last
            step = earlier_step = x - last
        if abs(at_far) < abs(value):
            last, x, far = x, far, x
            at_last, value, at_far = value, at_far, value
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if value == 0 or abs(half) < least:
            return x, iteration, iteration + 1
        if last == far:
            trial = -value * (x - last) / (value - at_last)
        else:
            to_last, to_far = (at_last - value) / (last - x), (at_far - value) / (far - x)
            trial = extrapolate(value, at_last, to_last, at_far, to_far)
        is_gaining = abs(earlier_step) > least and abs(value) < abs(at_last)
        if is_gaining and 2 * abs(trial) < min(abs(earlier_step), 3 * abs(half) - least):
            earlier_step, step = step, trial
        else:
            earlier_step = step = half
        last, at_last = x, value
        x = x + (step if abs(step) > least else least if half > 0 else -least)
        value = _checked(f, x)
    raise HandOver


@subroutine
def newton(
    f: Function, slope_of: Function, curvature_of: Any, x: Any, tol: Any, rtol: Any, most: int
) -> Found:
    """With the second derivative too, this is Halley's method."""
    each = 2 if curvature_of is None else 3
    for done in range(most):
        value = f(x)
        if value == 0:
            return x, done, each * done + 1
        slope = slope_of(x)
        if slope == 0:
            raise HandOver
        step = value / slope
        if curvature_of is not None:
            bend = step * curvature_of(x) / slope / 2
            step = step / (1 - bend) if abs(bend) < 1 else step
        last, x = x, x - step
        if abs(x - last) <= tol + rtol * abs(last):
            return x, done + 1, each * (done + 1)
    raise HandOver


@subroutine
def secant(f: Function, last: Any, x: Any, tol: Any, rtol: Any, most: int) -> Found:
    at_last, value = f(last), f(x)
    if abs(value) < abs(at_last):
        last, x, at_last, value = x, last, value, at_last
    for iteration in range(1, most + 1):
        if value == at_last:
            raise HandOver
        if abs(value) > abs(at_last):
            new = (last - at_last / value * x) / (1 - at_last / value)
        else:
            new = (x - value / at_last * last) / (1 - value / at_last)
        if abs(new - x) <= tol + rtol * abs(x):
            return new, iteration, iteration + 1
        last, at_last, x = x, value, new
        value = f(x)
    raise HandOver
