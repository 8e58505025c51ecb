"""Pooling."""

from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import Launcher, routine
from ._operands import Array, Floats, Sizes, serves
from ._windows import Padding, Windows, windows

_BYTE = np.dtype(np.uint8)
_SHORT = 512  # The most terms that one running total sums accurately.
_MAXIMUM = {keep: routine("windows.reduce", "maximum", keep) for keep in (False, True)}
_SUM = routine("windows.reduce", "sum", False)
_LONG_SUM = routine("windows.reduce", "long_sum", False)
_SUM_RUNS = routine("windows.sum_runs")
_ROUTED = routine("windows.reduce", "routed", False)


def _pooled(geometry: Windows) -> Sizes:
    return (geometry.batch, *geometry.places, geometry.channels)


def _reduce(
    launch: Launcher, walk: Any, source: Array, shape: Sizes, chosen: Array | None, factor: float
) -> Array:
    lines, *tables = walk
    result = empty(shape)
    launch(lines, 2 * (source.size + result.size), *tables, source, result, chosen, factor)
    return result


@serves("max_pool")
def max_pool(x: Floats, window: Sizes, stride: Sizes, padding: Padding, keep: bool) -> Any:
    geometry = windows(x.shape, window, stride, padding)
    if geometry is None or (keep and geometry.taps > 256):
        return NotImplemented
    shape, walk = _pooled(geometry), geometry.walk(backward=False)
    chosen = empty(shape, _BYTE) if keep else None
    return _reduce(_MAXIMUM[keep], walk, x, shape, chosen, 1.0), chosen


@serves("max_pool_gradient")
def max_pool_gradient(
    dy: Floats, chosen: Any, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding
) -> Any:
    geometry = windows(shape, window, stride, padding)
    if geometry is None or type(chosen) is not np.ndarray or chosen.dtype != _BYTE:
        return NotImplemented
    if not dy.shape == chosen.shape == _pooled(geometry):
        return NotImplemented
    chosen = np.ascontiguousarray(chosen)
    return _reduce(_ROUTED, geometry.walk(backward=True), dy, shape, chosen, 1.0)


@serves("mean_pool")
def mean_pool(x: Floats, window: Sizes, stride: Sizes, padding: Padding) -> Any:
    geometry = windows(x.shape, window, stride, padding)
    if geometry is None:
        return NotImplemented
    launch, walk = _SUM if geometry.taps <= _SHORT else _LONG_SUM, geometry.walk(backward=False)
    return _reduce(launch, walk, x, _pooled(geometry), None, 1 / geometry.taps)


@serves("mean_pool_gradient")
def mean_pool_gradient(
    dy: Floats, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding
) -> Any:
    geometry = windows(shape, window, stride, padding)
    if geometry is None or dy.shape != _pooled(geometry):
        return NotImplemented
    return _reduce(_SUM, geometry.walk(backward=True), dy, shape, None, 1 / geometry.taps)


@serves("global_mean_pool")
def global_mean_pool(x: Floats) -> Any:
    if x.ndim == 3 and x.shape[1] > _SHORT:
        return _long_means(x)
    means = mean_pool(x, x.shape[1:2], (1,), ((0, 0),))
    return means if means is NotImplemented else means[:, 0]


def _long_means(x: Array) -> Array:
    """Sum many places in parts, so that even a single image is shared among the threads."""
    batch, places, channels = x.shape
    each = -(-places // _SHORT)
    sums = empty((batch, each, channels))
    _SUM_RUNS(batch * each, x.size, each, places, channels, x, sums)
    means: Array = np.add.reduce(sums, axis=1, dtype=np.float64) / places
    return means.astype(FLOAT)


@serves("global_mean_pool_gradient")
def global_mean_pool_gradient(dy: Floats, places: int) -> Any:
    if dy.ndim != 2:
        return NotImplemented
    shape = dy.shape[0], places, dy.shape[1]
    return mean_pool_gradient(dy[:, None], shape, (places,), (1,), ((0, 0),))
