"""Expressions that keep their slopes where the plain formula is 0 / 0, or the log of zero."""

import functools
import math

import numpy as np
from scipy import special as sp

from .._define import scalar_rule
from .._inspection import inspection
from .._primitive import primitive
from .._types import Array

_HIGHEST_ORDER = 8  # A higher power of zero has no slope that anyone will ask for.
_KNOWN_MASKS = (bool, np.bool_, np.ndarray)


@inspection
def is_nowhere(mask: Array) -> bool:
    """Tell whether a formula may skip a rare case. One that is being compiled cannot know."""
    return isinstance(mask, _KNOWN_MASKS) and not np.any(mask)


def ratio(a: Array, b: Array) -> Array:
    """``a / b``, with 0 / 0 as 0."""
    return a / (b + ((a == 0) & (b == 0)))


def _polynomial(x: Array, coefficients: list[float]) -> Array:
    """The constant term comes first."""
    return functools.reduce(lambda rest, term: rest * x + term, reversed(coefficients))


@primitive
def log1p_over(x: Array, c: Array, order: int) -> Array:
    """``log1p(c * x) / c``, which is ``x`` at ``c = 0``, or a derivative of it in ``c``."""
    x, c = x + np.float64(0), c + np.float64(0)
    with np.errstate(all="ignore"):
        u = np.where(c == 0, 0, c * x)
        y = np.where(np.abs(u) < 1e-17, x, np.log1p(u) / c)
        for n in range(1, order + 1):
            y = (math.factorial(n - 1) * -((-x / (1 + u)) ** n) - n * y) / c
        is_near, n = np.abs(u) < 0.125, order + 1
        if order and not is_nowhere(is_near):  # That recurrence cancels near zero.
            terms = [math.perm(order + k, order) / (n + k) for k in range(19 + 2 * order)]
            y = np.where(is_near, -((-x) ** n) * _polynomial(-u, terms), y)
    return np.positive(y)


scalar_rule(
    log1p_over,
    lambda x, c, order, y: math.factorial(order) * (-x / (1 + c * x)) ** order / (1 + c * x),
    lambda x, c, order, y: log1p_over(x, c, order + 1),
    None,
)


@primitive
def expm1_over(x: Array, c: Array, order: int) -> Array:
    """``expm1(c * x) / c``, which is ``x`` at ``c = 0``, or a derivative of it in ``c``."""
    x, c = x + np.float64(0), c + np.float64(0)
    with np.errstate(all="ignore"):
        u = np.where(c == 0, 0, c * x)
        y, power = np.expm1(u) / c, np.exp(u)
        for n in range(1, order + 1):
            y = (np.where(power == 0, 0, x**n * power) - n * y) / c
        terms = [1 / (math.factorial(k) * (order + 1 + k)) for k in range(19)]
        return np.positive(np.where(np.abs(u) < 1, x ** (order + 1) * _polynomial(u, terms), y))


scalar_rule(
    expm1_over,
    lambda x, c, order, y: x**order * np.exp(c * x),
    lambda x, c, order, y: expm1_over(x, c, order + 1),
    None,
)


def power_times_exp(x: Array, power: Array, log_rest: Array) -> Array:
    """``x**power * exp(log_rest)``. It goes by logarithms, but for where they hide a slope."""
    is_root = (x == 0) & (power < _HIGHEST_ORDER)
    if is_nowhere(is_root):
        return np.exp(sp.xlogy(power, x) + log_rest)
    by_logs = np.exp(sp.xlogy(power, np.where(is_root, 1, x)) + log_rest)
    return by_logs * np.where(is_root, x, 1) ** power


def trials(successes: Array, failures: Array, p: Array, log_rest: Array) -> Array:
    """``p**successes * (1 - p)**failures * exp(log_rest)``, with its slopes at both ends."""
    is_high = p == 1
    if is_nowhere(is_high):
        return power_times_exp(p, successes, log_rest + sp.xlog1py(failures, -p))
    log_rest = log_rest + np.where(
        is_high,
        sp.xlogy(successes, np.where(is_high, p, 1)),
        sp.xlog1py(failures, np.where(is_high, 0, -p)),
    )
    x, power = np.where(is_high, 1 - p, p), np.where(is_high, failures, successes)
    return power_times_exp(x, power, log_rest)
