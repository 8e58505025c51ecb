"""Counting into bins. Counts vary with the weights, and edges with whatever they are made from."""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._errors import unserved
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._arguments import ensure_array, is_complex, lying_along
from .._arrays._scattering import added_at
from .._borrowed_slopes import evaluate, with_derivatives_of


@rrule(np.bincount)
def bincount_rule(x: Array, weights: Array = None, minlength: int = 0) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return None, dy[x.astype(np.intp)], None

    return np.bincount(x, weights, minlength), pullback


def _edges(value: Array, sample: Array, bins: Any, limits: Any) -> Array:
    """Make the edges that NumPy found differentiable."""
    if is_complex(sample):
        raise unserved(np.histogram, "the sample is complex", "Bin its real or imaginary part")
    if isinstance(bins, list | tuple) or np.ndim(bins):
        return with_derivatives_of(ensure_array(bins), value) if value.dtype.kind == "f" else value
    if limits is None and not np.size(sample):
        return value
    low, high = (np.min(sample), np.max(sample)) if limits is None else limits
    return with_derivatives_of(np.linspace(low, high, len(value)), value)


def _counts(
    value: Array, samples: list[Array], edges: list[Array], density: Any, weights: Array
) -> Array:
    """Make the histogram that NumPy found differentiable."""
    if weights is None and not density:
        return value
    index, is_inside = [], True
    for sample, bounds in zip(stop_gradient(samples), stop_gradient(edges), strict=True):
        is_inside = is_inside & (bounds[0] <= sample) & (sample <= bounds[-1])
        index.append(np.searchsorted(bounds[1:-1], sample, side="right"))
    amounts = np.where(is_inside, 1.0 if weights is None else weights, 0)
    counts = added_at(np.zeros_like(amounts, shape=value.shape), tuple(index), amounts)
    if density:
        counts = counts / np.sum(counts)
        for axis, bounds in enumerate(edges):
            counts = counts / lying_along(np.diff(bounds), axis, len(edges))
    return with_derivatives_of(counts, value) if value.dtype.kind in "fc" else value


@composite(np.histogram_bin_edges)
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    return _edges(evaluate(np.histogram_bin_edges, a, bins, range, weights), a, bins, range)


@composite(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    counts, found = evaluate(np.histogram, a, bins, range, density=density, weights=weights)
    edges = _edges(found, a, bins, range)
    return _counts(counts, [a], [edges], density, weights), edges


@composite(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, list[Array]]:
    counts, found = evaluate(np.histogramdd, sample, bins, range, density=density, weights=weights)
    is_table = getattr(sample, "ndim", 0) == 2
    columns = list(sample.T if is_table else np.atleast_2d(ensure_array(sample)))
    all_bins = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * len(columns)
    all_limits = [None] * len(columns) if range is None else range
    edges = [_edges(*axis) for axis in zip(found, columns, all_bins, all_limits, strict=True)]
    return _counts(counts, columns, edges, density, weights), edges


@composite(np.histogram2d)
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Array = None,
) -> tuple[Array, Array, Array]:
    if (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) > 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd([x, y], bins, range, density, weights)
    return counts, x_edges, y_edges
