"""Weighted sums of the elements around some points, of which every spline's value is one.

A *stencil* says, for one axis, which elements each point reads and how much of each. It is a pair
of arrays, ``places`` and ``weights``, of shape ``(taps, *points)``. The weights may also be a list,
with an array for each tap. With one stencil for each of several axes, the weights multiply. Their
points broadcast, so a grid of points needs no more room than its axes.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._numpy._arrays._scattering import added_at
from .._types import Array, Shape

Stencil = tuple[Array, Array]


def _taps(stencils: Sequence[Stencil], sizes: Shape) -> Iterator[tuple[Array, Array]]:
    """Give a place in the flattened axes and a weight, for each choice of a tap on every axis."""
    places, weights = stencils[-1]
    if len(stencils) == 1:
        yield from zip(places, weights, strict=True)
        return
    for start, share in _taps(stencils[:-1], sizes[:-1]):
        start = start * sizes[-1]
        for place, weight in zip(places, weights, strict=True):
            yield start + place, share * weight


def _is_grid(stencils: Sequence[Stencil]) -> bool:
    """Tell whether each of several stencils varies only along its own axis of the points."""
    return len(stencils) > 1 and all(
        places.ndim == len(stencils) + 1 and places[0].size == places.shape[axis + 1]
        for axis, (places, _) in enumerate(stencils)
    )


def _flattened(stencil: Stencil) -> list[Stencil]:
    places, weights = stencil
    shape = len(places), places[0].size
    return [(np.reshape(places, shape), [*map(np.ravel, weights)])]


def gathered(table: Array, stencils: Sequence[Stencil]) -> Array:
    """Apply stencils to the first axes of a table. Its other axes follow those of the points."""
    if _is_grid(stencils):  # An axis at a time, so that the counts of taps add and do not multiply.
        for axis, stencil in enumerate(stencils):
            table = np.swapaxes(gathered(np.swapaxes(table, 0, axis), _flattened(stencil)), 0, axis)
        return table
    leading, trailing = table.shape[: len(stencils)], table.shape[len(stencils) :]
    flat, total = np.reshape(table, (math.prod(leading), *trailing)), 0
    for places, weight in _taps(stencils, leading):
        total = total + np.take(flat, places, 0) * weight[(..., *[None] * len(trailing))]
    return total


def scattered(values: Array, stencils: Sequence[Stencil], sizes: Shape) -> Array:
    """The transpose of `gathered`, for a table whose first axes have these sizes."""
    if _is_grid(stencils):
        for axis, stencil in enumerate(stencils):
            part = scattered(np.swapaxes(values, 0, axis), _flattened(stencil), (sizes[axis],))
            values = np.swapaxes(part, 0, axis)
        return values
    trailing = values.shape[stencils[0][0].ndim - 1 :]
    total = np.zeros((math.prod(sizes), *trailing), np.result_type(values.dtype, np.float64))
    for places, weight in _taps(stencils, sizes):
        terms = values * weight[(..., *[None] * len(trailing))]
        places = np.broadcast_to(places, terms.shape[: terms.ndim - len(trailing)])
        total = added_at(total, np.ravel(places), np.reshape(terms, (places.size, *trailing)))
    return np.reshape(total, sizes + trailing)
