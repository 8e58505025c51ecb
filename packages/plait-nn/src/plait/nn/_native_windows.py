"""Convolution and pooling in compiled code.

They keep their kernels, except on a small input inside ``vmap``. Entering a kernel once for each
example would take several times as long as its work.
"""

import math
from typing import Any

import numpy as np

from plait.rules import native
from plait.rules.native import native_form

from ._arrays import rows, times_matrix
from ._kernels._windows import output_sizes
from ._native import activated
from ._ops._conv import Geometry, conv
from ._ops._pooling import max_pool, mean_pool
from ._types import Array, Padding, Sizes

_MOST_TAPS = 27  # The code for each element of a window is written out.
_MOST_READS = 1 << 17  # From about here, a kernel repays the time that it takes to enter it.


def _is_small(shape: Sizes, window: Sizes, channels: int) -> Any:
    """Tell whether plain loops are quicker, given the shape of the result and the channels read."""
    if not native.is_mapped():
        return False
    taps = math.prod(window)
    reads = math.prod(shape[:-1]) * taps * channels
    return native.as_now((taps <= _MOST_TAPS) & (reads <= _MOST_READS))


def _unfolded(x: Array, *geometry: Any) -> list[Array]:
    """List what each element of a window sees, in row-major order."""
    window, stride, padding, dilation = native.as_now(geometry)
    places = output_sizes(x.shape[1:-1], window, stride, padding, dilation)
    views = [np.pad(x, ((0, 0), *padding, (0, 0))) if any(map(any, padding)) else x]
    for axis, (k, step, gap) in enumerate(zip(window, stride, dilation, strict=True)):
        reach, whole = (places[axis] - 1) * step + 1, (slice(None),) * (axis + 1)
        spans = [slice(at * gap, at * gap + reach, step) for at in range(k)]
        views = [view[(*whole, span)] for view in views for span in spans]
    return views


@native_form(conv)
def _conv(x: Array, weight: Array, bias: Array | None, geometry: Geometry, activation: str) -> Any:
    window = weight.shape[:-2]
    shape = (x.shape[0], *output_sizes(x.shape[1:-1], window, *geometry[:3]), weight.shape[-1])
    if not (_is_small(shape, window, x.shape[-1]) and native.as_now(geometry[3]) == 1):
        return native.by_kernel(conv, (x, weight, bias, geometry, activation), shape)
    patches = np.concatenate(_unfolded(x, window, *geometry[:3]), axis=-1)
    return activated(times_matrix(patches, rows(weight)), bias, activation)


def _pooled(pool: Any, combine: Any, x: Array, *geometry: Any) -> Any:
    window, stride, padding = geometry
    dilation = (1,) * len(window)
    places = output_sizes(x.shape[1:-1], window, stride, padding, dilation)
    shape = (x.shape[0], *places, x.shape[-1])
    if not _is_small(shape, window, x.shape[-1]) or any(map(any, native.as_now(padding))):
        return native.by_kernel(pool, (x, *geometry), shape)
    return combine(_unfolded(x, *geometry, dilation))


def _first_greatest(views: list[Array]) -> Array:
    best = views[0].copy()
    for view in views[1:]:
        best = np.where((view > best) | np.isnan(view), view, best)
    return best


@native_form(max_pool)
def _max_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Any:
    return _pooled(max_pool, _first_greatest, x, window, stride, padding)


@native_form(mean_pool)
def _mean_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Any:
    return _pooled(mean_pool, lambda views: sum(views) / len(views), x, window, stride, padding)
