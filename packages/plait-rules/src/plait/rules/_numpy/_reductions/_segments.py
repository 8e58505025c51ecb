"""Reducing runs of rows: ``ufunc.reduceat``."""

from typing import Any

import numpy as np

from ..._define import rrule
from ..._indices import combine_at
from ..._primitive import primitive
from ..._types import Array, Cotangents, Pullback
from .._arguments import beside
from .._arrays._scattering import added_at


def reduce_segments(ufunc: Any, a: Array, indices: Any) -> Array:
    """Reduce segments of the first axis."""
    starts = np.array([int(start) for start in indices], dtype=np.intp)
    np.logical_or.reduceat(np.broadcast_to(False, len(a)), starts)  # NumPy checks the bounds.
    stops = np.maximum(np.append(starts[1:], len(a)), starts + 1)
    is_extreme = ufunc in (np.maximum, np.minimum) and a.dtype.kind == "f"
    if ufunc is not np.add and not is_extreme and len(starts):
        bounds = zip(starts.tolist(), stops.tolist(), strict=True)
        return np.stack([ufunc.reduce(a[start:stop], initial=None) for start, stop in bounds])
    lengths = stops - starts
    segments = np.repeat(np.arange(len(starts)), lengths)
    members = np.arange(len(segments)) + (stops - np.cumsum(lengths))[segments]
    if not np.array_equal(members, np.arange(len(a))):
        a = a[beside(a, members)]
    if is_extreme:
        return _extremes(a, beside(a, segments), len(starts), ufunc)
    return _sums(a, beside(a, segments), len(starts))


def _sums(a: Array, segments: Array, count: int) -> Array:
    return added_at(np.zeros_like(a, shape=(count, *a.shape[1:]), order="C"), segments, a)


@primitive
def _extremes(a: Array, segments: Array, count: int, ufunc: Any) -> Array:
    """Give the maximum or minimum of each segment, where ``segments`` has one number a row."""
    start = -np.inf if ufunc is np.maximum else np.inf
    result = np.full_like(a, start, shape=(count, *a.shape[1:]), order="C")
    with np.errstate(invalid="ignore"):  # Unlike reduceat, at warns of a NaN.
        combine_at(ufunc, result, segments, a)
    return result


@rrule(_extremes)
def _extremes_rule(a: Array, segments: Array, count: int, ufunc: Any) -> tuple[Array, Pullback]:
    y = _extremes(a, segments, count, ufunc)

    def pullback(dy: Array) -> Cotangents:
        chosen = (a == y[segments]) | np.isnan(a)
        if np.count_nonzero(chosen) > y.size:  # Ties share the cotangent, as those of np.max do.
            dy = dy / _sums(chosen.astype(np.promote_types(a.dtype, "f")), segments, count)
        return np.where(chosen, dy[segments], 0), None, None, None

    return y, pullback
