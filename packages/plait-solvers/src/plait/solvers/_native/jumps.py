"""The search of `plait.solvers._jumps`, for the rates of an ODE along its solution."""

from typing import Any, NamedTuple

import numpy as np

from plait.rules.native import subroutine

from .._jumps import NUDGE, SHORTEST, SMALLEST
from .._types import Array
from . import HandOver
from .arguments import probe
from .flow import Flow, inside, tight_limits
from .runge_kutta import EPSILON, Path, state_at

_DEEPEST = 40  # An interval is never halved so often, since it would be shorter than `SHORTEST`.
_MOST_PIECES = 5000  # Of one interval, in case the rates are rough everywhere.


def stops_of(flow: Flow, path: Path) -> tuple[Array, Any]:
    """The times that the adjoint must not step over, and how long the briefest change lasts."""
    mesh, stops = _survey(flow, path)
    briefest = np.float64(1e-4 * abs(flow.last - flow.first))
    levels = np.floor(np.log2(np.diff(mesh)) + 0.3)
    start = 0
    for stop in range(1, len(levels)):
        if levels[stop] == levels[start]:
            continue
        width, t = mesh[start + 1] - mesh[start], (mesh[start] + mesh[stop]) / 2
        is_finest = start > 0 and levels[start] < min(levels[start - 1], levels[stop])
        if is_finest and width > SHORTEST * (mesh[-1] - mesh[0]):  # noqa: SIM102
            if levels[start] + 3 <= np.max(levels[max(start - 32, 0) : stop + 32]):
                if _is_blurred(flow, path, t):
                    raise HandOver
                stops.append(t)
                briefest = min(briefest, width)
        start = stop
    return np.array(stops), briefest


def _nudged(x: Array, share: Array, size: Array) -> Array:
    """Move a value toward zero. A small one moves up, or a switch at zero would stay."""
    return np.where(np.abs(x) <= size / 2, x + share * np.where(size > 0, size, 1.0), x - x * share)


class _Search(NamedTuple):
    """What a search needs.

    Attributes:
        shares: By which each state is nudged.
        sizes: The usual size of each state.
        floor: Rates below this are noise.
        smaller: The leaves, nudged toward zero.
        moved: The leaves, nudged so that any switch moves.
    """

    flow: Flow
    path: Path
    shares: Array
    sizes: Array
    floor: Array
    smaller: Array
    moved: Array


def _survey(flow: Flow, path: Path) -> tuple[Array, list[Any]]:
    """A mesh on which the rates are smooth but for jumps, and the times beside those jumps."""
    count, size = path.y.shape
    times, values = np.empty(count), np.empty((count, size))
    for at in range(count):
        times[at] = inside(flow, path.t[at if flow.last > flow.first else count - 1 - at])
        values[at] = _along(flow, path, times[at])
    leaves, shares = flow.leaves, NUDGE * probe(len(flow.leaves), size)
    search = _Search(
        flow,
        path,
        NUDGE * probe(size, 0),
        np.max(np.abs(path.y), axis=0),
        1e-9 * np.max(np.abs(values), axis=0),
        leaves * (1 - shares),
        _nudged(leaves, shares, np.abs(leaves)),
    )
    mesh, jumps = [times[0]], [times[0]]
    ends, is_rough = np.empty(_MOST_PIECES), np.empty(_MOST_PIECES, bool)
    for at in range(count - 1):
        for piece in range(
            _refine(search, times[at : at + 2], values[at : at + 2], ends, is_rough)
        ):
            if is_rough[piece]:
                jumps.append(mesh[-1])
                jumps.append(ends[piece])
            mesh.append(ends[piece])
    return np.array(mesh), jumps


@subroutine
def _along(flow: Flow, path: Path, t: Any) -> Array:
    return flow.rates(t, state_at(path, t), flow.leaves)


@subroutine
def _refine(search: _Search, times: Array, values: Array, ends: Array, is_rough: Array) -> Any:
    """Halve an interval wherever the fourth difference is large. Only a jump keeps it so.

    Fills in where each piece ends and whether it stayed rough, and gives their number.
    """
    (flow, path), low, stop, first = search[:2], times[0], times[1], values[0].copy()
    # The pieces that wait, from the right: each one's end, and the values at its middle and end.
    highs, waiting = np.empty(_DEEPEST), np.empty((_DEEPEST, 2, len(first)))
    highs[0], waiting[0, 0], waiting[0, 1] = stop, _along(flow, path, (low + stop) / 2), values[1]
    threshold = _threshold(search, low, stop, first, waiting[0, 0], values[1])
    shortest = max(SHORTEST * (stop - low), 64 * EPSILON * max(abs(low), abs(stop)))
    top, count = 0 if low < stop else -1, 0
    while top >= 0:
        high, middle, last = highs[top], waiting[top, 0], waiting[top, 1]
        second = _along(flow, path, low + (high - low) / 4)
        fourth = _along(flow, path, high - (high - low) / 4)
        is_smooth = np.all(np.abs(first - 4 * second + 6 * middle - 4 * fourth + last) <= threshold)
        if not is_smooth and high - low > shortest:
            top += 1
            highs[top], waiting[top, 0], waiting[top, 1] = low + (high - low) / 2, second, middle
            middle[:] = fourth
            continue
        if count == len(ends) or not (
            is_smooth or _stays(search, low, high, last - first, threshold)
        ):
            raise HandOver
        ends[count], is_rough[count], first[:] = high, not is_smooth, last
        low, top, count = high, top - 1, count + 1
    return count


def _threshold(
    search: _Search, low: Any, high: Any, first: Array, middle: Array, last: Array
) -> Array:
    """The least change that is taken for a jump."""
    largest = np.maximum(np.maximum(np.abs(first), np.abs(middle)), np.abs(last))
    terms = _terms(search, (low + high) / 2, middle)
    if np.any(terms > 100 * largest):  # The nudge may have crossed the jump itself.
        terms[:] = np.fmin(terms, np.fmin(_terms(search, low, first), _terms(search, high, last)))
    return SMALLEST * np.fmax(largest, np.fmax(terms, search.floor))


@subroutine
def _terms(search: _Search, t: Any, value: Array) -> Array:
    """Rounding goes by the size of the terms, which may cancel. A nudge shows that size."""
    y = state_at(search.path, t) * (1 - search.shares)
    return np.abs(search.flow.rates(t, y, search.smaller) - value) / NUDGE


@subroutine
def _stays(search: _Search, before: Any, after: Any, jump: Array, threshold: Array) -> Any:
    """Tell whether a jump is still between two times once the state and the leaves have moved."""
    left, right = (
        search.flow.rates(
            t, _nudged(state_at(search.path, t), search.shares, search.sizes), search.moved
        )
        for t in (before, after)
    )
    return np.all((np.abs(jump) <= threshold / 2) | (np.abs(right - left) > np.abs(jump) / 10))


@subroutine
def _is_blurred(flow: Flow, path: Path, t: Any) -> Any:
    """Tell whether the rates bend within the error that the state may have."""
    y, limits = state_at(path, t), tight_limits(flow)
    error = 30 * (limits.rtol * np.abs(y) + limits.atol) * probe(len(y), 0)
    low, high = flow.rates(t, y - error, flow.leaves), flow.rates(t, y + error, flow.leaves)
    usual = (np.max(path.y, axis=0) - np.min(path.y, axis=0)) / abs(flow.last - flow.first)
    bend = low - 2 * flow.rates(t, y, flow.leaves) + high
    return np.any(np.abs(bend) > 1e-4 * (np.abs(low) + np.abs(high) + usual))
