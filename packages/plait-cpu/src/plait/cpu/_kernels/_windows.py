"""The geometry of a window that slides over the spatial axes of a batch of images."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime._buffers import empty
from .._runtime._launch import routine
from .._runtime._plans import counted, planned
from ._operands import Array, Sizes

Padding = tuple[tuple[int, int], ...]

_PAD = routine("copying.pad")


class Slide(NamedTuple):
    """How a window moves along one axis."""

    size: int
    taps: int
    stride: int
    before: int
    after: int
    dilation: int
    places: int


class Windows(NamedTuple):
    batch: int
    slides: tuple[Slide, ...]
    channels: int
    places: Sizes
    taps: int

    def walk(self, *, backward: bool) -> tuple[Any, ...]:
        """Give the number of lines to write, and the first arguments of a `_windows` routine."""
        return _walk(self, backward)


def windows(
    shape: Sizes, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes | None = None
) -> Windows | None:
    """Describe the windows, or give None if the settings do not fit the shape."""
    try:
        return _windows(shape, window, stride, padding, dilation or (1,) * len(window))
    except TypeError:  # Lists cannot be hashed.
        return None


@planned
def _windows(
    shape: Sizes, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes
) -> Windows | None:
    if {len(window), len(stride), len(padding), len(dilation)} != {len(shape) - 2} or not window:
        return None
    if min(*shape, *window, *stride, *dilation) < 1 or min(map(min, padding)) < 0:
        return None
    slides = tuple(
        Slide(size, taps, step, *pad, gap, (size + sum(pad) - gap * (taps - 1) - 1) // step + 1)
        for size, taps, step, pad, gap in zip(
            shape[1:-1], window, stride, padding, dilation, strict=True
        )
    )
    places = tuple(slide.places for slide in slides)
    if min(places) < 1:
        return None
    return Windows(shape[0], slides, shape[-1], places, math.prod(window))


def strides_of(shape: Sizes) -> Sizes:
    """Give the strides of a row-major array, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def padded_shape(shape: Sizes, padding: Padding) -> Sizes:
    sizes = (size + sum(pad) for size, pad in zip(shape[1:-1], padding, strict=True))
    return (shape[0], *sizes, shape[-1])


def padded(x: Array, padding: Padding) -> Array:
    """Surround the spatial axes with zeros. With no padding, give `x` itself."""
    if not any(map(any, padding)):
        return x
    shape, origins, lengths = _padding_plan(x.shape, padding)
    result = empty(shape)
    _PAD(origins.size, 2 * result.size, origins, *lengths, x, result)
    return result


@planned
def _padding_plan(shape: Sizes, padding: Padding) -> tuple[Sizes, Array, Sizes]:
    *leading, width, channels = shape
    origins = np.arange(math.prod(leading)).reshape(leading) * width * channels
    origins = np.pad(origins, ((0, 0), *padding[:-1]), constant_values=-1)
    lengths = tuple(channels * count for count in (padding[-1][0], width, padding[-1][1]))
    return padded_shape(shape, padding), counted(origins), lengths


@planned
def _walk(geometry: Windows, backward: bool) -> tuple[Any, ...]:
    sizes = tuple(slide.size for slide in geometry.slides)
    read, written = (geometry.places, sizes) if backward else (sizes, geometry.places)
    image_size, *steps, _ = strides_of((1, *read, geometry.channels))
    tap_steps = strides_of(tuple(slide.taps for slide in geometry.slides))
    axes = list(zip(geometry.slides, steps, tap_steps, strict=True))
    height = math.prod(written[:-1])
    lines, pixels = _neighbours(axes[:-1], backward), _neighbours(axes[-1:], backward)
    sizes = height, written[-1], geometry.channels, image_size
    return geometry.batch * height, lines, pixels, *sizes


def _neighbours(axes: list[tuple[Slide, int, int]], backward: bool) -> Array:
    """Make the table of neighbours for the positions along some axes."""
    links = np.zeros((1, 3), np.int64)  # A position written, an offset read, and a tap.
    positions = 1
    for slide, step, tap_step in axes:
        places, taps = np.indices((slide.places, slide.taps)).reshape(2, -1)
        pixels = places * slide.stride + taps * slide.dilation - slide.before
        written, read = (pixels, places) if backward else (places, pixels)
        own = np.stack([written, read * step, taps * tap_step], axis=1)
        count = slide.size if backward else slide.places
        links = links[:, None] * (count, 1, 1) + own[(pixels >= 0) & (pixels < slide.size)]
        links, positions = links.reshape(-1, 3), positions * count
    links = links[np.argsort(links[:, 0], kind="stable")]
    bounds = positions + 1 + 2 * np.searchsorted(links[:, 0], np.arange(positions + 1))
    return counted(np.concatenate([bounds, links[:, 1:].ravel()]))
