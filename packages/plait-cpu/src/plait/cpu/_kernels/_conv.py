"""Convolution and its gradients, as products that read patches straight from a padded image."""

import functools
import itertools
import math
from typing import Any, NamedTuple

from .._runtime._buffers import empty
from . import _winograd
from ._activation import NAMES, finish, floor_of
from ._contraction import Axis, Contraction
from ._operands import Floats, Sizes, serves, shaped
from ._windows import Padding, Slide, Windows, padded, padded_shape, strides_of, windows


class _Conv(NamedTuple):
    """The shapes of a convolution, known to agree."""

    geometry: Windows
    x: Sizes
    weight: Sizes
    y: Sizes
    padding: Padding
    groups: int

    def channel_axes(self, columns: Axis, groups: Axis) -> tuple[Axis, tuple[Axis, ...]]:
        """Give a product's columns and batch. With one channel each, the groups fill the lanes."""
        if 1 < self.groups == self.x[-1] == self.y[-1]:
            return groups, ()
        return columns, (groups,)


def _describe(
    x: Sizes, weight: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, groups: int
) -> _Conv | None:
    geometry = windows(x, weight[:-2], stride, padding, dilation)
    if geometry is None or weight[-2] * groups != x[-1] or weight[-1] % groups:
        return None
    return _Conv(geometry, x, weight, (x[0], *geometry.places, weight[-1]), padding, groups)


@serves("conv")
def conv(
    x: Floats,
    weight: Floats,
    bias: Floats | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    name: str,
    keep: bool,
) -> Any:
    job = _describe(x.shape, weight.shape, stride, padding, dilation, groups)
    if job is None or not shaped(weight.shape[-1:], bias) or name not in NAMES:
        return NotImplemented
    floor = floor_of(name)
    z = _winograd.conv(job.geometry, x, weight, bias, floor) if groups == 1 else None
    if z is None:
        z = _forward(job).run(padded(x, padding), weight, empty(job.y), bias, floor)
    return finish(z, name, keep)


@serves("conv_input_gradient")
def conv_input_gradient(
    dz: Floats,
    weight: Floats,
    shape: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Any:
    job = _describe(shape, weight.shape, stride, padding, dilation, groups)
    if job is None or dz.shape != job.y:
        return NotImplemented
    if groups == 1 and (dx := _winograd.input_gradient(job.geometry, dz, weight)) is not None:
        return dx
    margins, products, complete = _input_gradient(job)
    dz, dx = padded(dz, margins), empty(shape)
    if not complete:
        dx.fill(0)
    for product in products:
        product.run(dz, weight, dx)
    return dx


@serves("conv_weight_gradient")
def conv_weight_gradient(
    dz: Floats,
    x: Floats,
    window: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Any:
    if not x.ndim or not dz.ndim or groups < 1:
        return NotImplemented
    shape = (*window, x.shape[-1] // groups, dz.shape[-1])
    job = _describe(x.shape, shape, stride, padding, dilation, groups)
    if job is None or dz.shape != job.y:
        return NotImplemented
    if groups == 1 and (dweight := _winograd.weight_gradient(job.geometry, dz, x)) is not None:
        return dweight
    return _weight_gradient(job).run(padded(x, padding), dz, empty(shape))


@functools.lru_cache(maxsize=512)
def _forward(job: _Conv) -> Contraction:
    """The rows are the pixels of `y`, and the depth is a patch of `x`."""
    x, weight, y = map(strides_of, (padded_shape(job.x, job.padding), job.weight, job.y))
    inputs, outputs = job.weight[-2], job.weight[-1] // job.groups
    pixels, patch = [Axis(job.x[0], a=x[0], c=y[0])], []
    for axis, slide in enumerate(job.geometry.slides):
        pixels.append(Axis(slide.places, a=slide.stride * x[axis + 1], c=y[axis + 1]))
        patch.append(Axis(slide.taps, a=slide.dilation * x[axis + 1], b=weight[axis]))
    patch.append(Axis(inputs, a=1, b=weight[-2]))
    groups = Axis(job.groups, a=inputs, b=outputs, c=outputs)
    return Contraction(tuple(pixels), tuple(patch), *job.channel_axes(Axis(outputs, b=1), groups))


@functools.lru_cache(maxsize=512)
def _weight_gradient(job: _Conv) -> Contraction:
    """The forward product, with the weight and `y` in each other's places."""
    forward = _forward(job)
    patch = tuple(Axis(axis.size, a=axis.a, c=axis.b) for axis in forward.depth)
    pixels = tuple(Axis(axis.size, a=axis.a, b=axis.c) for axis in forward.rows)
    return Contraction(patch, pixels, forward.columns, forward.batch)


class _Phase(NamedTuple):
    """The inputs along an axis that are a stride apart, and so meet the same taps."""

    first: int
    length: int
    taps: range
    places: range
    """Where the window is when each of the taps meets the first input."""


def _phases(slide: Slide) -> list[_Phase]:
    common = math.gcd(slide.stride, slide.dilation)
    phases = []
    for first in range(min(slide.stride, slide.size)):
        for tap in range(slide.taps):
            place, skipped = divmod(first + slide.before - tap * slide.dilation, slide.stride)
            if not skipped:
                taps, back = (
                    range(tap, slide.taps, slide.stride // common),
                    slide.dilation // common,
                )
                places = range(place, place - len(taps) * back, -back)
                phases.append(
                    _Phase(first, len(range(first, slide.size, slide.stride)), taps, places)
                )
                break
    return phases


@functools.lru_cache(maxsize=512)
def _input_gradient(job: _Conv) -> tuple[Padding, list[Contraction], bool]:
    """Give the padding of `dz`, a product for each phase, and whether they write all of `dx`."""
    slides = job.geometry.slides
    phases = [_phases(slide) for slide in slides]
    margins = tuple(
        (
            max([0, *(-phase.places[-1] for phase in own)]),
            max([0, *(phase.places[0] + phase.length - slide.places for phase in own)]),
        )
        for slide, own in zip(slides, phases, strict=True)
    )
    dz, weight, dx = map(strides_of, (padded_shape(job.y, margins), job.weight, job.x))
    inputs, outputs = job.weight[-2], job.weight[-1] // job.groups
    groups = Axis(job.groups, a=outputs, b=outputs, c=inputs)
    channels = job.channel_axes(Axis(inputs, b=weight[-2]), groups)

    products = []
    for combination in itertools.product(*phases):
        pixels, patch = [Axis(job.x[0], a=dz[0], c=dx[0])], []
        a = b = c = 0
        for axis, (slide, phase) in enumerate(zip(slides, combination, strict=True)):
            step = dz[axis + 1]
            pixels.append(Axis(phase.length, a=step, c=slide.stride * dx[axis + 1]))
            patch.append(
                Axis(len(phase.taps), a=phase.places.step * step, b=phase.taps.step * weight[axis])
            )
            a += (phase.places[0] + margins[axis][0]) * step
            b += phase.taps[0] * weight[axis]
            c += phase.first * dx[axis + 1]
        patch.append(Axis(outputs, a=1, b=1))
        products.append(Contraction(tuple(pixels), tuple(patch), *channels, (a, b, c)))
    complete = len(products) == math.prod(min(slide.stride, slide.size) for slide in slides)
    return margins, products, complete
