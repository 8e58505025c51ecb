"""Correlations. SciPy builds its other linear filters from these, in Python.

A correlation extends the image as its mode says, and then slides the weights over that. So its
transpose spreads the cotangent over the extended image, and folds the margins back.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..._define import composite
from ..._numpy._arguments import along, axes_of, conj
from ..._numpy._arrays._conversion import converted
from ..._numpy._arrays._scattering import added_at
from ..._types import Array, Cotangents, Function, Pullback
from .._offer import offer
from ._conventions import (
    CONSTANT_MODES,
    extended,
    for_each_axis,
    framed,
    inexact,
    rrule_with_output,
)


def _cotangents(
    dy: Array,
    image: Array,
    weights: Array,
    axes: Sequence[int],
    origins: Sequence[int],
    mode: str,
    cval: Any,
) -> tuple[Function, Function, Function]:
    """Give thunks for the image, the weights and ``cval``. The weights lie along sorted axes."""
    margins = [(0, 0)] * image.ndim
    for axis, taps, origin in zip(axes, weights.shape, origins, strict=True):
        margins[axis] = taps // 2 + origin, (taps - 1) // 2 - origin

    def spread() -> Array:
        # Reversed weights with this origin reach back from each element, and never ahead.
        origin = [(taps - 1) // 2 for taps in weights.shape]
        padded, kernel = np.pad(dy, [(0, sum(pair)) for pair in margins]), conj(np.flip(weights))
        if len(axes) == 1:
            return correlate1d(padded, kernel, axes[0], None, "constant", 0.0, origin[0])
        return correlate(padded, kernel, None, "constant", 0.0, origin, axes=axes)

    def of_image() -> Array:
        total = spread()
        for axis in axes:
            total = _folded(total, axis, *margins[axis], mode)
        return total

    def of_weights() -> Array:
        wide = np.result_type(image.dtype, dy.dtype, np.float64)
        whole = _extended_image(converted(image, wide), margins, mode, cval)
        windows, labels = sliding_window_view(whole, dy.shape), [*range(2 * dy.ndim)]
        sums = np.einsum(windows, labels, conj(converted(dy, wide)), labels[dy.ndim :], [*axes])
        return np.reshape(sums, weights.shape)

    def of_cval() -> Array:
        is_margin = framed(np.zeros(image.shape, bool), margins, True)
        return np.sum(spread()[is_margin]) if mode in CONSTANT_MODES else 0.0

    if not dy.size:
        return lambda: np.zeros(image.shape), lambda: np.zeros(weights.shape), lambda: 0.0
    return of_image, of_weights, of_cval


def _extended_image(image: Array, margins: list[tuple[int, int]], mode: str, cval: Any) -> Array:
    if mode in CONSTANT_MODES:
        return framed(image, margins, cval)
    for axis, (before, after) in enumerate(margins):
        size = image.shape[axis]
        image = np.take(image, extended(np.arange(-before, size + after), size, mode), axis)
    return image


def _folded(whole: Array, axis: int, before: int, after: int, mode: str) -> Array:
    """The transpose of extending one axis."""
    size = whole.shape[axis] - before - after
    inside = whole[along(axis, slice(before, before + size))]
    if mode in CONSTANT_MODES:
        return inside
    outside = np.r_[-before:0, size : size + after]
    sources = along(axis, extended(outside, size, mode))
    return added_at(inside, sources, np.take(whole, outside + before, axis))


@offer(ndimage.correlate1d, rrule_with_output)
def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> tuple[Array, Pullback]:
    y = inexact(correlate1d, correlate1d(input, weights, axis, output, mode, cval, origin))

    def pullback(dy: Array) -> Cotangents:
        dx, dw, dcval = _cotangents(dy, input, weights, [axis % y.ndim], [origin], mode, cval)
        return dx, dw, None, None, None, dcval, None

    return y, pullback


@offer(ndimage.correlate, rrule_with_output)
def correlate(
    input: Array,
    weights: Array,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> tuple[Array, Pullback]:
    y = inexact(correlate, correlate(input, weights, output, mode, cval, origin, axes=axes))

    def pullback(dy: Array) -> Cotangents:
        chosen, origins = _in_order(axes, origin, y.ndim)
        dx, dw, dcval = _cotangents(dy, input, weights, chosen, origins, mode, cval)
        return dx, dw, None, None, dcval, None

    return y, pullback


def _in_order(axes: Any, origin: Any, ndim: int) -> tuple[list[int], list[int]]:
    """Sort the axes, as SciPy does for the weights. It moves the origins too, if some are left."""
    chosen = axes_of(axes, ndim)
    origins = for_each_axis(origin, len(chosen))
    if len(chosen) < ndim:
        origins = [origin for _, origin in sorted(zip(chosen, origins, strict=True))]
    return sorted(chosen), origins


@offer(ndimage.uniform_filter1d, rrule_with_output)
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> tuple[Array, Pullback]:
    y = inexact(uniform_filter1d, uniform_filter1d(input, size, axis, output, mode, cval, origin))

    def pullback(dy: Array) -> Cotangents:
        weights = np.full(size, 1 / size)
        dx, _, dcval = _cotangents(dy, input, weights, [axis % y.ndim], [origin], mode, cval)
        return dx, None, None, None, None, dcval, None

    return y, pullback


def _reversed_origin(origin: int, taps: int) -> int:
    return -origin - (taps + 1) % 2


@offer(ndimage.convolve1d, composite)
def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    origin = _reversed_origin(origin, len(weights))
    return correlate1d(input, conj(weights[::-1]), axis, output, mode, cval, origin)


@offer(ndimage.convolve, composite)
def convolve(
    input: Array,
    weights: Array,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    axes, origins = _in_order(axes, origin, input.ndim)
    if not weights.ndim == len(origins) == len(axes):
        raise RuntimeError(f"weights and origin must each have {len(axes)} axes.")
    origins = [*map(_reversed_origin, origins, weights.shape)]
    return correlate(input, conj(np.flip(weights)), output, mode, cval, origins, axes=axes)
