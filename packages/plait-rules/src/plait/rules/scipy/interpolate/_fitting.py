"""The knots and coefficients of the spline through some data, by banded solves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._numpy._arrays._scattering import added_at
from ..._types import Array
from .._stencils import Stencil, scattered
from ..linalg import solve_banded
from ._basis import stencil


def knots_through(x: Array, k: int, start: Any = None, end: Any = None) -> Array:
    """Give the knots for which a spline through ``x`` needs no conditions at its ends."""
    sites = x if k % 2 else (x[1:] + x[:-1]) / 2
    skipped = (k + 1) // 2
    return with_ends(sites[skipped : len(sites) - skipped], k + 1, x, start, end)


def with_ends(inner: Array, count: int, x: Array, start: Any = None, end: Any = None) -> Array:
    """Add copies of two ends, which by default are those of ``x``, to some knots."""
    start, end = x[0] if start is None else start, x[-1] if end is None else end
    return np.concatenate([start * np.ones(count), inner, end * np.ones(count)])


def _solved(rows: Array, columns: Array, entries: Array, b: Array) -> Array:
    """Solve with the banded matrix that is the sum of some entries."""
    size, diagonals = len(b), rows - columns
    below, above = max(int(np.max(diagonals)), 0), max(-int(np.min(diagonals)), 0)
    places = np.ravel((above + diagonals) * size + columns)
    band = added_at(np.zeros((below + above + 1) * size), places, np.ravel(entries))
    band, columns_of_b = np.reshape(band, (-1, size)), np.reshape(b, (size, b.size // size))
    return np.reshape(solve_banded((below, above), band, columns_of_b, check_finite=False), b.shape)


def meeting(conditions: Sequence[Stencil], values: Array) -> Array:
    """Give the coefficients for which some stencils, in the order of their points, give values."""
    places = np.concatenate([places for places, _ in conditions], axis=1)
    weights = np.concatenate([weights for _, weights in conditions], axis=1)
    return _solved(np.arange(len(values)), places, weights, values)


def through_grid(knots: Sequence[Array], degrees: Sequence[int], grid: Any, values: Array) -> Array:
    """Give the coefficients of the spline through values on a grid of any number of axes."""
    for axis, (t, k, x) in enumerate(zip(knots, degrees, grid, strict=True)):
        solution = meeting([stencil(t, int(k), x)], np.moveaxis(values, axis, 0))
        values = np.moveaxis(solution, 0, axis)
    return values


def periodic(k: int, x: Array, y: Array) -> tuple[Array, Array]:
    """Give the knots and coefficients of the periodic spline through data whose ends agree."""
    size = len(x) - 1
    sites = x if k % 2 else np.concatenate([x[:1], (x[1:] + x[:-1]) / 2])
    laps, within = np.divmod(np.arange(-k, size + k + 1), size)
    t = sites[within] + laps * (x[-1] - x[0])
    places, weights = stencil(t, k, x[:-1])
    # Numbering from both ends in turn brings the corners of the matrix into a band.
    steps = np.arange(size)
    ranks = np.minimum(2 * steps, 2 * (size - steps) - 1)
    solution = _solved(ranks, ranks[places % size], weights, y[np.argsort(ranks)])
    return t, solution[ranks[np.arange(size + k) % size]]


def nearest_to(t: Array, k: int, x: Array, y: Array, w: Array) -> Array:
    """Give the coefficients of the spline that makes the sum of ``(w * residual) ** 2`` least."""
    places, weights = stencil(t, k, x)
    scaled = weights * w**2
    b = scattered(y, [(places, scaled)], (len(t) - k - 1,))
    return _solved(places[:, None], places, scaled[:, None] * weights, b)
