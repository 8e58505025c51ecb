"""The explicit steps of `plait.solvers._ode.adjoint`, with the same control of their errors."""

from typing import Any, NamedTuple

import numpy as np

from plait.rules.native import pull, subroutine

from .._ode.adjoint import LONGEST, MOST_SKIPPED, NOISE
from .._types import Array, Function
from . import HandOver
from .flow import MOST_STEPS, Flow, inside, path_of, rates_at, tolerance_of
from .jumps import stops_of
from .runge_kutta import EPSILON, Limits, Path, arrays_of, state_at, states_at, step_at, weighted
from .tableaux import TABLEAUX, Tableau


def of_states(
    rates: Function,
    leaves: Array,
    dy: Array,
    can_stop: bool,
    first: Any,
    start: Array,
    times: Array,
    last: Any,
    limits: Limits,
    seen: tuple[Array, Array],
) -> tuple[Any, ...]:
    """The pullback of the states at some times, one to a row."""
    flow = Flow(rates, leaves, first, last, start, limits)
    return along_path(flow, path_of(flow, *seen), times, dy, can_stop)


def along_path(flow: Flow, path: Path, times: Array, dy: Array, can_stop: bool) -> tuple[Any, ...]:
    """The cotangents of the leaves, the first time, the start, and the times of the states."""
    size = len(flow.start)
    if np.all(np.isfinite(dy)):
        total = _swept(flow, path, times, dy, can_stop)
    else:
        total = np.full(size + len(flow.leaves), np.nan)

    def of_times() -> Array:
        y = states_at(path, times)
        return np.array([np.sum(dy[at] * rates_at(flow, t, y[at])) for at, t in enumerate(times)])

    def of_first() -> Any:
        return -np.sum(total[:size] * rates_at(flow, flow.first, flow.start))

    return total[size:], of_first, total[:size], of_times


class _Sweep(NamedTuple):
    """The backward pass, whose first four arrays change as it goes.

    Attributes:
        total: The cotangent of the state, and then what the leaves have gathered so far.
        slopes: Its rate of change at each stage of a step.
        gathered: For each leaf, the integral of the absolute value of that.
        peak: Its largest value.
        units: The usual size of each state, and then of each leaf.
        decay: The share of the state's cotangent that is negligible.
        briefest: How long the briefest change in the rates lasts.
    """

    total: Array
    slopes: Array
    gathered: Array
    peak: Array
    units: Array
    decay: Any
    briefest: Any
    can_stop: bool
    flow: Flow
    path: Path
    method: Tableau


def _swept(flow: Flow, path: Path, times: Array, dy: Array, can_stop: bool) -> Array:
    """The cotangents of the start and of the leaves, as one vector."""
    size, leaves, method = len(flow.start), np.abs(flow.leaves), arrays_of(TABLEAUX["RK45"])
    extra, briefest = stops_of(flow, path)
    stops = np.concatenate([times, extra, np.array([flow.first])])
    # The user's tolerances say how small a state is negligible. The same goes for cotangents.
    negligible = flow.limits.atol / max(flow.limits.rtol, 1e-300)
    largest = np.max(np.abs(path.y), axis=0)
    of_states = np.where(largest > 0, np.maximum(largest, negligible), 1.0)
    decay = min(max(np.min(negligible / of_states), 1e-30), 1e-4)
    units = np.concatenate([of_states, np.where(leaves > 1e-10, leaves, 1.0)])
    total, slopes = np.zeros(len(units)), np.empty((len(method.nodes), len(units)))
    gathered, peak = np.zeros(len(leaves)), np.zeros(len(leaves))
    sweep = _Sweep(
        total, slopes, gathered, peak, units, decay, briefest, can_stop, flow, path, method
    )
    now, step = flow.last, abs(flow.last - flow.first) * LONGEST
    spare = 4 * MOST_STEPS + 10 * len(stops)
    for at in np.argsort(np.sign(flow.first - flow.last) * stops, kind="stable"):
        if at >= len(times) or np.any(dy[at] != 0):
            step, spare = _cross(sweep, now, stops[at], step, spare)
            now = stops[at]
        if at < len(times):
            total[:size] += dy[at]
    if not np.all(np.isfinite(total)):
        raise HandOver
    return total


@subroutine
def _cross(sweep: _Sweep, start: Any, stop: Any, wish: Any, spare: Any) -> tuple[Any, Any]:
    """Take the cotangents from one time back to an earlier one, in no more than ``spare`` steps.

    Time is counted from the start, so that a fast transient there is resolved. Gives the length
    that the next step should have, and how many steps are still spare.
    """
    flow, path, size = sweep.flow, sweep.path, len(sweep.flow.start)
    length, importance = abs(stop - start), np.max(np.abs(sweep.total[:size]) * sweep.units[:size])
    if importance == 0 or length <= 128 * EPSILON * max(abs(start), abs(stop)):
        return wish, spare
    longest = min(abs(flow.last - flow.first) * LONGEST, flow.limits.max_step)
    done, back = np.float64(0.0), np.sign(stop - start)
    _slope(sweep, 0, start, sweep.total[:size].copy())
    while done < length:
        left, t = length - done, start + back * done
        far = step_at(path, t) - MOST_SKIPPED
        wanted = min(wish, longest if far < 0 else min(longest, abs(t - path.t[far])))
        step = left / np.ceil(left / wanted - 0.05) if left > wanted else left
        total, effect, error = _attempt(sweep, start, done, step, importance)
        is_stuck = error > 1 and step <= 16 * EPSILON * (done + step)
        if np.isnan(error) or (sweep.can_stop and (spare == 0 or is_stuck)):
            raise HandOver
        growth, spare = min(max(0.9 * max(error, 1e-10) ** -0.2, 0.2), 5.0), spare - 1
        wish = step * growth if growth < 5 else max(5 * step, wish)
        if error <= 1 or is_stuck:
            sweep.gathered[:] += step * effect
            sweep.total[:], sweep.slopes[0] = total, sweep.slopes[-1]
            done = length if step == left else done + step
    return wish, spare


@subroutine
def _slope(sweep: _Sweep, stage: Any, t: Any, cotangent: Array) -> None:
    flow, size = sweep.flow, len(cotangent)
    t, cotangent = inside(flow, t), np.sign(flow.last - flow.first) * cotangent
    parts = pull(flow.rates, (1, 2), cotangent, t, state_at(sweep.path, t), flow.leaves)
    sweep.slopes[stage, :size], sweep.slopes[stage, size:] = parts


@subroutine
def _attempt(
    sweep: _Sweep, start: Any, done: Any, step: Any, importance: Any
) -> tuple[Array, Array, Any]:
    """Give a step's result, the leaves' mean absolute slopes, and its relative error."""
    flow, method, slopes, size = sweep.flow, sweep.method, sweep.slopes, len(sweep.flow.start)
    back, last = np.sign(flow.first - flow.last), len(slopes) - 1
    for at in range(1, method.stages + 1):
        trial = sweep.total[:size] + step * weighted(method.weights[at], slopes[:, :size], at)
        _slope(sweep, at, start + back * (done + step * method.nodes[at]), trial)
    total = sweep.total + step * _sum(lambda at: method.weights[last, at] * slopes[at], last)
    wrong = step * _sum(lambda at: method.errors[0, at] * slopes[at], last + 1)
    effect = np.empty_like(sweep.gathered)
    effect[:] = _sum(lambda at: np.abs(slopes[at, size:]), last + 1) * (1 / len(slopes))
    peak, tolerance = _largest(sweep.peak, slopes[:, size:], last + 1), tolerance_of(flow)
    sweep.peak[:] = peak
    allowed, least = np.empty(len(total)), importance / sweep.units
    of_state = np.maximum(np.abs(total[:size]), np.abs(sweep.total[:size]))
    allowed[:size] = tolerance * (of_state + sweep.decay * least[:size])
    # Each leaf is judged by its own size. One whose effect starts with a jump has gathered nothing.
    of_leaves = np.maximum(sweep.gathered, sweep.briefest * peak)
    allowed[size:] = min(tolerance, 1e-5) * np.maximum(of_leaves, NOISE / tolerance * least[size:])
    return total, effect, np.max(np.abs(wrong) / (allowed + 1e-300))


def _sum(term: Function, count: int) -> Array:
    """Written as one expression, it takes one pass over the leaves, which may be many."""
    return term(0) if count == 1 else _sum(term, count - 1) + term(count - 1)


def _largest(start: Array, rows: Array, count: int) -> Array:
    if count == 0:
        return start
    return np.maximum(_largest(start, rows, count - 1), np.abs(rows[count - 1]))
