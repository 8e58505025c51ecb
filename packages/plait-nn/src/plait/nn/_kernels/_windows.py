"""Sliding windows over the spatial axes, on which convolution and pooling are built."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._types import Array, Padding, Sizes


def output_sizes(
    sizes: Sizes, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes
) -> Sizes:
    """Count the places of a window along each spatial axis. One that overhangs is dropped."""
    axes = zip(sizes, window, stride, padding, dilation, strict=True)
    return tuple([(n + sum(pad) - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in axes])


def _taps(places: Sizes, window: Sizes, stride: Sizes, dilation: Sizes) -> Iterable[Any]:
    """For each element of the window, in row-major order, index what it sees of a padded input."""
    slices = [
        [slice(i * gap, i * gap + (count - 1) * step + 1, step) for i in range(k)]
        for count, k, step, gap in zip(places, window, stride, dilation, strict=True)
    ]
    return itertools.product([slice(None)], *slices)


def unfold(
    x: Array, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, fill: float = 0.0
) -> list[Array]:
    """List what each element of the window sees, as views of shape ``(batch, *out, channels)``."""
    places = output_sizes(x.shape[1:-1], window, stride, padding, dilation)
    if any(map(any, padding)):
        x = np.pad(x, ((0, 0), *padding, (0, 0)), constant_values=fill)
    return [x[tap] for tap in _taps(places, window, stride, dilation)]


def fold(
    parts: Iterable[Array],
    shape: Sizes,
    window: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
) -> Array:
    """Add each part to where `unfold` would have read it, in zeros of the given shape."""
    sizes = shape[1:-1]
    places = output_sizes(sizes, window, stride, padding, dilation)
    padded = [n + sum(pad) for n, pad in zip(sizes, padding, strict=True)]
    total: Array = None
    for tap, part in zip(_taps(places, window, stride, dilation), parts, strict=True):
        if total is None:
            total = np.zeros_like(part, shape=(shape[0], *padded, shape[-1]), order="C")
        total[tap] += part
    inside = [slice(pad[0], pad[0] + n) for n, pad in zip(sizes, padding, strict=True)]
    return np.copy(total[:, *inside]) if any(map(any, padding)) else total
