"""Weighted sums of the elements around some points, of which every spline's value is one.

A *stencil* says, for one axis, which elements each point reads and how much of each. It is a pair
of arrays, ``places`` and ``weights``, of shape ``(taps, *points)``. With one stencil for each of
several axes, the weights multiply. Their points broadcast, so a grid of points needs no more room
than its axes.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from .._numpy._arrays._scattering import added_at
from .._types import Array, Shape

Stencil = tuple[Array, Array]


def _rows(stencils: Sequence[Stencil], shape: Shape) -> Iterator[Stencil]:
    """Give stencils into the flattened axes, each with only as many taps as the last axis has."""
    for taps in itertools.product(*[range(len(places)) for places, _ in stencils[:-1]]):
        start, share = 0, 1
        for axis, tap in enumerate(taps):
            places, weights = stencils[axis]
            start, share = (start + places[tap]) * shape[axis + 1], share * weights[tap]
        places, weights = stencils[-1]
        yield (start + places, share * weights) if taps else (places, weights)


def gathered(table: Array, stencils: Sequence[Stencil]) -> Array:
    """Apply stencils to the first axes of a table. Its other axes follow those of the points."""
    leading, trailing = table.shape[: len(stencils)], table.shape[len(stencils) :]
    flat, total = np.reshape(table, (int(np.prod(leading)), *trailing)), None
    for places, weights in _rows(stencils, leading):
        part = np.sum(flat[places] * weights[(..., *[None] * len(trailing))], axis=0)
        total = part if total is None else total + part
    return total


def scattered(values: Array, stencils: Sequence[Stencil], shape: Shape) -> Array:
    """The transpose of `gathered`, for a table that has a stencil for every axis."""
    total = np.zeros(int(np.prod(shape)), np.result_type(values.dtype, np.float64))
    for places, weights in _rows(stencils, shape):
        terms = values * weights
        total = added_at(total, np.ravel(np.broadcast_to(places, terms.shape)), np.ravel(terms))
    return np.reshape(total, shape)
