"""The explicit Runge-Kutta methods, with the steps that SciPy would take."""

from typing import Any, NamedTuple

import numpy as np

from plait.rules.native import subroutine

from .._types import Array, Function
from . import HandOver
from .tableaux import Tableau

EPSILON = float(np.finfo(float).eps)


class Limits(NamedTuple):
    """What a solve is told, beside its problem."""

    rtol: Any
    atol: Any
    max_step: Any


class Path(NamedTuple):
    """A solver's steps.

    Attributes:
        t: The times between which they go.
        y: The states there, one to a row.
        pieces: For each step, the coefficients of its dense output, one power to a row.
    """

    t: Array
    y: Array
    pieces: Array
    calls: int


def arrays_of(method: Tableau) -> Tableau:
    """The same, with arrays for tuples, so that a loop over them need not be unrolled."""
    return Tableau(method.order, method.stages, *[np.array(part) for part in method[2:]])


@subroutine
def weighted(weights: Array, rows: Array, count: Any) -> Array:
    """A sum of the first few rows."""
    total = weights[0] * rows[0]
    for at in range(1, count):
        total += weights[at] * rows[at]
    return total


def solved(
    f: Function,
    method: Tableau,
    span: tuple[Any, Any],
    y: Array,
    limits: Limits,
    *,
    first_step: Any = None,
    is_dense: bool = True,
    most_steps: Any = np.inf,
) -> Path:
    """Solve over a span that is not empty. Calls for dense output alone are not counted."""
    method, (t, last) = arrays_of(method), span
    direction, slopes = np.sign(last - t), np.empty((len(method.nodes), len(y)))
    slopes[0] = f(t, y)
    if first_step is None:
        size, calls = _first_step(f, method.order, span, y, slopes[0], limits), 2
    else:
        size, calls = np.float64(first_step), 1
    times, states, pieces, longest_gain = [t], [y], [], 10.0
    while t != last:
        size = min(size, limits.max_step)
        if not size > 10 * EPSILON * abs(t) + 1e-300 or len(times) > most_steps:
            raise HandOver
        end = last if direction * (t + size * direction - last) > 0 else t + size * direction
        new, error = _attempt(f, method, t, y, end - t, slopes, limits)
        calls += method.stages
        gain = 0.9 * error ** (-1 / (method.order + 1))
        if not error < 1:
            size, longest_gain = abs(end - t) * max(0.2, gain), 1.0
            continue
        size, longest_gain = abs(end - t) * min(longest_gain, gain), 10.0
        pieces.append(_piece(f, method, t, y, end - t, slopes) if is_dense else y[None])
        t, y, slopes[0] = end, new, slopes[method.stages]
        times.append(t)
        states.append(y)
    return Path(np.array(times), np.array(states), np.array(pieces), calls)


def _typical(x: Array) -> Any:
    return np.sqrt(np.sum(x * x)) / len(x) ** 0.5


@subroutine
def _attempt(
    f: Function,
    method: Tableau,
    t: Any,
    y: Array,
    step: Any,
    slopes: Array,
    limits: Limits,
) -> tuple[Array, Any]:
    """Fill in the slopes of a step. Give its result, and its error over what is allowed."""
    new, count = y.copy(), method.stages + 1
    for at in range(1, count):
        new[:] = y + weighted(method.weights[at], slopes, at) * step
        slopes[at] = f(t + method.nodes[at] * step, new)
    scale = limits.atol + np.maximum(np.abs(y), np.abs(new)) * limits.rtol
    fine = weighted(method.errors[0], slopes, count)
    if len(method.errors) == 1:
        return new, _typical(fine * step / scale)
    squares = np.sum((fine / scale) ** 2)
    both = squares + 0.01 * np.sum((weighted(method.errors[1], slopes, count) / scale) ** 2)
    return new, both if both == 0 else abs(step) * squares / np.sqrt(both * len(scale))


@subroutine
def _piece(f: Function, method: Tableau, t: Any, y: Array, step: Any, slopes: Array) -> Array:
    piece = np.empty((len(method.dense), len(y)))
    for at in range(method.stages + 1, len(method.nodes)):
        slopes[at] = f(
            t + method.nodes[at] * step, y + weighted(method.weights[at], slopes, at) * step
        )
    for power, weights in enumerate(method.dense):
        piece[power] = step * weighted(weights, slopes, len(slopes))
    return piece


@subroutine
def _first_step(
    f: Function, order: int, span: tuple[Any, Any], y: Array, slope: Array, limits: Limits
) -> Any:
    """Hairer's guess, from one step of Euler's."""
    length, direction = abs(span[1] - span[0]), np.sign(span[1] - span[0])
    scale = limits.atol + np.abs(y) * limits.rtol
    size, speed = _typical(y / scale), _typical(slope / scale)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, length)
    later = f(span[0] + trial * direction, y + trial * direction * slope)
    change = max(speed, _typical((later - slope) / scale) / trial)
    guess = max(1e-6, trial * 1e-3) if change <= 1e-15 else (0.01 / change) ** (1 / (order + 1))
    return min(100 * trial, guess, length, limits.max_step)


@subroutine
def step_at(path: Path, t: Any) -> Any:
    """The first step that reaches a time."""
    low, high, direction = 0, len(path.pieces) - 1, path.t[1] - path.t[0]
    while low < high:
        middle = (low + high) // 2
        is_later = (t - path.t[middle + 1] > 0) if direction > 0 else (t - path.t[middle + 1] < 0)
        low, high = middle + 1 if is_later else low, high if is_later else middle
    return low


@subroutine
def state_at(path: Path, t: Any) -> Array:
    at = step_at(path, t)
    share, piece = (t - path.t[at]) / (path.t[at + 1] - path.t[at]), path.pieces[at]
    y = np.zeros(piece.shape[1])
    for coefficients in piece[::-1]:
        y[:] = (y + coefficients) * share
    return y + path.y[at]


@subroutine
def states_at(path: Path, times: Array) -> Array:
    """The states at some times, one to a row."""
    y = np.empty((len(times), path.y.shape[1]))
    for at in range(len(times)):
        y[at] = state_at(path, times[at])
    return y
