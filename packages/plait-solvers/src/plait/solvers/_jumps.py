"""Finding where a function of time jumps, and whether the jump moves with its other inputs.

A jump that moves adds a term to the derivative of an integral or an ODE, which the derivative of
the function itself does not show. The search uses values alone, so it finds a jump however it was
written: with ``if``, ``np.where``, ``np.sign``, a table or compiled code.

The search also finds steep places, such as a jump that was smoothed. There the derivative is a
spike, which a solver would step over.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._types import Array, Function

SMALLEST = 1e-5  # A jump below this share of the function's terms is not told from noise.
NUDGE = 1e-4
SHORTEST = 1e-10  # A change within this share of an interval is a jump.
_MOST_HALVINGS = 300  # For one interval of the mesh, in case the function is rough everywhere.


class Survey(NamedTuple):
    """What a search found.

    Attributes:
        mesh: A finer mesh, on which the function is smooth except at its jumps.
        fixed: A time on each side of each fixed jump, closer to it than any step of a solver.
        moving: The time of a jump that moves. The search ends there.
    """

    mesh: Array
    fixed: list[float]
    moving: float | None = None

    def steep_places(self) -> list[tuple[float, float]]:
        """The centre and the spacing of each place where the mesh is far finer than nearby."""
        widths = np.diff(self.mesh)
        levels = np.floor(np.log2(widths) + 0.3)  # Powers of two are well inside their levels.
        starts = np.flatnonzero(np.diff(levels, prepend=np.inf))
        return [
            ((self.mesh[start] + self.mesh[stop]) / 2, widths[start])
            for start, stop in itertools.pairwise(starts[1:])
            if levels[start] < min(levels[start - 1], levels[stop])
            and levels[start] + 3 <= levels[max(start - 32, 0) : stop + 32].max()
            and widths[start] > SHORTEST * np.ptp(self.mesh)
        ]


def survey(f: Function, mesh: Array, inputs: Callable[[float], Sequence[Any]]) -> Survey:
    """Search the vector ``f(t, *inputs(t))``, given the mesh of a solver."""
    rng = np.random.default_rng(0)
    times = np.unique(mesh)
    shares = [NUDGE * rng.uniform(0.3, 1, np.shape(x)) for x in inputs(times[0])]
    some = [inputs(t) for t in times[:: 1 + len(times) // 20]]
    sizes = [_largest(history) for history in zip(*some, strict=True)]

    def along(t: float) -> Array:
        return evaluated(f, t, inputs(t))

    def shrunk(t: float) -> Array:
        return evaluated(f, t, [*map(_nudged, inputs(t), shares)])

    def shifted(t: float) -> Array:
        return evaluated(f, t, [*map(_nudged, inputs(t), shares, sizes)])

    values = [along(t) for t in times]
    floor = 1e-9 * _largest(values)
    finer: list[float] = list(times)
    fixed: list[float] = []
    for (start, first), (stop, last) in itertools.pairwise(zip(times, values, strict=True)):
        points = [first, along((start + stop) / 2), last]
        # Rounding goes by the size of the terms, which may cancel. A nudge shows that size.
        terms = np.abs(shrunk((start + stop) / 2) - points[1]) / NUDGE
        if np.any(terms > 100 * _largest(points)):  # The nudge may have crossed the jump itself.
            terms = np.fmin(terms, np.abs(shrunk(start) - first) / NUDGE)
            terms = np.fmin(terms, np.abs(shrunk(stop) - last) / NUDGE)
        threshold = SMALLEST * np.fmax(_largest(points), np.fmax(terms, floor))
        middles, rough = _refined(along, start, stop, points, threshold)
        finer += middles
        for before, after in rough:
            height = np.abs(along(after) - along(before))
            if np.any(is_jump := height > threshold / 2):
                left = np.abs(shifted(after) - shifted(before))
                if np.any(is_jump & ~(left > height / 10)):
                    return Survey(times, fixed, before)
                fixed += [before, after]
    return Survey(np.unique(finer), fixed)


def _refined(
    f: Function, start: float, stop: float, points: list[Array], threshold: Array
) -> tuple[list[float], list[tuple[float, float]]]:
    """Halve an interval wherever the fourth difference is large. Only a jump keeps it so.

    Gives the new times, and the intervals that stayed rough.
    """
    shortest = max(SHORTEST * (stop - start), 64 * np.spacing(max(abs(start), abs(stop))))
    pending, middles, rough = [(start, stop, points)], [], []
    for _ in range(_MOST_HALVINGS):
        if not pending:
            break
        low, high, (first, middle, last) = pending.pop()
        width = high - low
        second, fourth = f(low + width / 4), f(high - width / 4)
        if not np.any(np.abs(first - 4 * second + 6 * middle - 4 * fourth + last) > threshold):
            continue
        if width <= shortest:
            rough.append((low, high))
        else:
            middles.append(low + width / 2)
            pending.append((low + width / 2, high, [middle, fourth, last]))
            pending.append((low, low + width / 2, [first, second, middle]))
    return middles, rough


def evaluated(f: Function, t: float, inputs: Sequence[Any]) -> Array:
    """Give ``f(t, *inputs)``, or NaN where that fails."""
    try:
        with np.errstate(all="ignore"):
            return f(t, *inputs)
    except (ArithmeticError, ValueError):  # A nudge may leave the function's domain.
        return np.nan


def _nudged(x: Any, share: Array, size: Array = None) -> Any:
    """Move a value a little toward zero, where domains are widest.

    That would not move a switch that is at zero. So, given its usual size, a small value moves up.
    """
    moved = x * (1 - share)
    if size is not None:
        moved = np.where(np.abs(x) <= size / 2, x + share * np.where(size > 0, size, 1), moved)
    return moved.astype(x.dtype) if isinstance(x, np.ndarray) else type(x)(moved)


def _largest(values: Sequence[Array]) -> Array:
    sizes = np.abs(np.broadcast_arrays(*values))
    return np.max(sizes, axis=0, initial=0, where=np.isfinite(sizes))
