"""`NdBSpline`, and the compiled routines of `RegularGridInterpolator` and ``interpn``."""

from typing import Any

import numpy as np
from scipy.interpolate import NdBSpline

from ..._internals.interpolate import inside
from ..._numpy._arguments import ensure_array
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._types import Array
from .._offer import in_place_of
from .._precision import doubles
from .._stencils import gathered
from ._basis import spline_at
from ._fitting import knots_through, through_grid

_FIND_INDICES, _LINEAR_2D, _MAKE_SPLINE = map(
    inside, ["find_indices", "evaluate_linear_2d", "make_ndbspl"]
)


@in_place_of(NdBSpline.__call__)
def _call(self: Any, xi: Array, *, nu: Any = None, extrapolate: Any = None) -> Array:
    t, c, k = self.t, self.c, self.k
    plain = evaluate(NdBSpline, t, c, k, extrapolate=self.extrapolate)
    value = evaluate(plain, xi, nu=nu, extrapolate=extrapolate)
    points = [*np.reshape(doubles(xi), (-1, len(t))).T]
    return with_derivatives_of(
        spline_at(t, c, k, points, [0] * len(t) if nu is None else nu), value
    )


@in_place_of(_MAKE_SPLINE)
def _spline_through(points: Any, values: Array, k: Any = 3, **options: Any) -> Any:
    """SciPy's solve is iterative. The derivatives are those of the exact solution."""
    plain = evaluate(_MAKE_SPLINE, points, values, k, **options)
    grid = [*map(doubles, points)]
    knots = [*map(knots_through, grid, plain.k)]
    c = with_derivatives_of(through_grid(knots, plain.k, grid, doubles(values)), plain.c)
    return NdBSpline(tuple(map(with_derivatives_of, knots, plain.t)), c, plain.k)


@in_place_of(inside("_ndim_coords_from_arrays"))
def _stacked(points: Any, ndim: int | None = None) -> Array:
    """Give points with their coordinates on the last axis. A tuple has an array for each axis."""
    if isinstance(points, tuple):
        if len(points) > 1:
            return np.stack(np.broadcast_arrays(*map(doubles, points)), axis=-1)
        (points,) = points
    points = ensure_array(points)
    return np.reshape(points, (-1, ndim or 1)) if points.ndim == 1 else points


@in_place_of(_FIND_INDICES)
def _cells(grid: Any, xi: Array) -> tuple[Array, Array]:
    """Give the cell of each point on each axis, and how far across it the point lies."""
    indices, value = evaluate(_FIND_INDICES, grid, xi)
    fractions = []
    for sites, points, cell in zip(grid, xi, indices, strict=True):
        if len(sites) == 1:
            fractions.append(np.zeros(len(points)))
        else:
            start = sites[cell]
            fractions.append((points - start) / (sites[cell + 1] - start))
    return indices, with_derivatives_of(np.stack(fractions), value)


@in_place_of(_LINEAR_2D)
def _bilinear(values: Array, indices: Array, norm_distances: Array, grid: Any, out: None) -> Array:
    buffer = np.empty(indices.shape[1], values.dtype)
    value = evaluate(_LINEAR_2D, values, indices, norm_distances, grid, buffer)
    stencils = [
        (np.stack([cell, cell + 1]) % size, np.stack([1 - fraction, fraction]))
        for cell, fraction, size in zip(indices, norm_distances, values.shape, strict=True)
    ]
    return with_derivatives_of(gathered(values, stencils), value)
