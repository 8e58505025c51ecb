"""Convolution and its gradients, as products that read patches straight from an image."""

import dataclasses
import itertools
import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from plait.devices.extend import activations

from .._registers import registers
from .._runtime._buffers import empty
from .._runtime._plans import planned
from . import _depthwise, _winograd
from ._activation import finish, floor_of
from ._contraction import Axis, Contraction, Group
from ._operands import Array, Floats, Sizes, serves, shaped
from ._runs import Run, backward_runs, forward_run
from ._windows import Padding, Windows, padded, padded_shape, strides_of, windows

# Costs are counted in the floats that could be padded in the same time.
_LAUNCH = 80_000
_PRODUCTS_PER_FLOAT = 16

Region = tuple[Run, ...]  # A run along each spatial axis.


class _Conv(NamedTuple):
    """The shapes of a convolution, known to agree."""

    geometry: Windows
    x: Sizes
    weight: Sizes
    y: Sizes
    padding: Padding
    groups: int

    @property
    def shortcut(self) -> ModuleType | None:
        """The module of a faster method, if any. Its functions give None to decline."""
        if self.groups == 1:
            return _winograd
        return _depthwise if self.group == (1, 1) and _depthwise.takes(self.geometry) else None

    @property
    def group(self) -> Group:
        return Group(self.weight[-2], self.weight[-1] // self.groups)

    @property
    def is_lanewise(self) -> bool:
        """Whether the groups are so small that several share a vector."""
        return self.groups > 1 and 2 * max(self.group) <= registers().lanes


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
    if job is None or not shaped(weight.shape[-1:], bias) or name not in activations:
        return NotImplemented
    floor = floor_of(name)
    method = job.shortcut
    z = method.conv(job.geometry, x, weight, bias, floor) if method else None
    if z is None:
        plan = _forward(job, may_cut=True)
        # Padding counts as zeros, and zero times a weight that is not finite is NaN.
        if plan.margins != padding and not np.isfinite(weight).all():
            plan = _forward(job, may_cut=False)
        x, z = padded(x, plan.margins), empty(job.y)
        for product in plan.products:
            product.run(x, weight, z, bias, floor)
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
    method = job.shortcut
    if method and (dx := method.input_gradient(job.geometry, dz, weight)) is not None:
        return dx
    plan = _input_gradient(job)
    dz, dx = padded(dz, plan.margins), empty(shape)
    if job.is_lanewise:
        weight = _turned(weight, groups)
    if not plan.is_complete:
        dx.fill(0)
    for product in plan.products:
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
    method = job.shortcut
    if method and (dweight := method.weight_gradient(job.geometry, dz, x)) is not None:
        return dweight
    if _forward(job, may_cut=True).margins != padding:
        dweight = _sum_over_regions(job, x, dz)
        if np.isfinite(dweight).all():  # Otherwise the zeros of the padding may make a NaN.
            return dweight
    ((product, _, _),) = _weight_gradient(job, may_cut=False)
    return product.run(padded(x, padding), dz, empty(shape))


def _sum_over_regions(job: _Conv, x: Array, dz: Array) -> Array:
    dweight = empty(job.weight)
    dweight.fill(0)
    for product, shape, taps in _weight_gradient(job, may_cut=True):
        dweight[taps] += product.run(x, dz, empty(shape))
    return dweight


class _Plan(NamedTuple):
    margins: Padding
    """The zeros to put around the array that is read."""
    regions: list[Region]
    products: list[Contraction]
    is_complete: bool
    """Whether the products write every pixel."""


@planned
def _forward(job: _Conv, *, may_cut: bool) -> _Plan:
    """The rows are the pixels of `y`, and the depth is a patch of `x`."""
    runs = [forward_run(slide) for slide in job.geometry.slides]
    margins = job.padding
    regions = [tuple(run.shifted(pad[0]) for run, pad in zip(runs, margins, strict=True))]
    cut = _cut(job, [[run] for run in runs], job.x) if may_cut else []
    if _covers(cut, job.y):
        margins, regions = ((0, 0),) * len(runs), cut

    channels = _channels(job, *job.group)
    shapes = padded_shape(job.x, margins), job.weight, job.y
    return _Plan(margins, regions, [_product(each, shapes, channels) for each in regions], True)


@planned
def _weight_gradient(
    job: _Conv, *, may_cut: bool
) -> list[tuple[Contraction, Sizes, tuple[slice, ...]]]:
    """The forward products, with the weight and `y` in each other's places.

    Each comes with the shape of its result, and the taps to which that belongs.
    """
    plan, parts = _forward(job, may_cut=may_cut), []
    for region, forward in zip(plan.regions, plan.products, strict=True):
        shape = (*(len(run.taps) for run in region), *job.weight[-2:])
        steps = zip(forward.depth, strides_of(shape)[:-1], strict=True)
        patch = tuple(Axis(axis.size, a=axis.a, c=step) for axis, step in steps)
        pixels = tuple(Axis(axis.size, a=axis.a, b=axis.c) for axis in forward.rows)
        origin = forward.origin[0], forward.origin[2], 0
        taps = tuple(slice(run.taps.start, run.taps.stop) for run in region)
        product = dataclasses.replace(forward, rows=patch, depth=pixels, origin=origin)
        parts.append((product, shape, taps))
    return parts


@planned
def _input_gradient(job: _Conv) -> _Plan:
    """The rows are the pixels of `dx`, and the depth is a patch of `dz`."""
    runs = [backward_runs(slide) for slide in job.geometry.slides]
    margins: Padding = ((0, 0),) * len(runs)
    if not (regions := _cut(job, runs, job.y)):
        margins = tuple(map(_margins, runs, job.y[1:-1]))
        moved = [
            [run.shifted(pad[0]) for run in own] for own, pad in zip(runs, margins, strict=True)
        ]
        regions = list(itertools.product(*moved))

    inputs, outputs = job.group
    if job.is_lanewise:  # It is given the weight of `_turned`.
        channels = _channels(job, outputs, inputs)
    else:
        groups = Axis(job.groups, a=outputs, b=outputs, c=inputs)
        columns = Axis(inputs, b=job.weight[-1])
        channels = Contraction((), (Axis(outputs, a=1, b=1),), columns, (groups,))
    shapes = padded_shape(job.y, margins), job.weight, job.x
    products = [_product(region, shapes, channels) for region in regions]
    return _Plan(margins, regions, products, _covers(regions, job.x))


def _channels(job: _Conv, inputs: int, outputs: int) -> Contraction:
    """Describe the product for one pixel and one tap, given the channels of a group."""
    depth = (Axis(inputs, a=1, b=job.groups * outputs),)
    if job.is_lanewise:
        return Contraction((), depth, Axis(job.groups * outputs, b=1), group=Group(inputs, outputs))
    groups = Axis(job.groups, a=inputs, b=outputs, c=outputs)
    return Contraction((), depth, Axis(outputs, b=1), (groups,))


def _turned(weight: Array, groups: int) -> Array:
    """Exchange the inputs and the outputs within each group."""
    by_group = weight.reshape(-1, weight.shape[-2], groups, weight.shape[-1] // groups)
    return np.ascontiguousarray(by_group.swapaxes(1, 3))


def _margins(runs: list[Run], size: int) -> tuple[int, int]:
    before, after = zip((0, 0), *(run.margins(size) for run in runs), strict=True)
    return max(before), max(after)


def _cut(job: _Conv, runs: list[list[Run]], read: Sizes) -> list[Region]:
    """Give regions that need no padding, or none if padding the array that is read costs less."""
    axes = zip(runs, read[1:-1], strict=True)
    parts = [[part for run in own for part in run.within(size)] for own, size in axes]
    return list(itertools.product(*parts)) if _pays_to_cut(job, runs, parts, read) else []


def _pays_to_cut(job: _Conv, runs: list[list[Run]], parts: list[list[Run]], read: Sizes) -> bool:
    """Each product is launched and packs its weights, but none copies or multiplies by zeros."""
    launches = math.prod(map(len, parts)) - math.prod(map(len, runs))
    per_tap = math.prod(job.weight[-2:])
    packed = per_tap * math.prod(sum(len(part.taps) for part in own) for own in parts)
    spared = per_tap * job.x[0] * (_meetings(runs) - _meetings(parts)) // _PRODUCTS_PER_FLOAT
    return launches * _LAUNCH + packed <= math.prod(read) + spared


def _meetings(axes: list[list[Run]]) -> int:
    """Count the pairs of a pixel and a tap."""
    return math.prod(sum(len(run.outputs) * len(run.taps) for run in runs) for runs in axes)


def _covers(regions: list[Region], written: Sizes) -> bool:
    pixels = sum(math.prod(len(run.outputs) for run in region) for region in regions)
    return pixels == math.prod(written[1:-1])


def _product(
    region: Region, shapes: tuple[Sizes, Sizes, Sizes], channels: Contraction
) -> Contraction:
    """Describe one region, given the shapes of the array read, the weight and the array written."""
    read, weight, written = map(strides_of, shapes)
    pixels, patch = [Axis(shapes[0][0], a=read[0], c=written[0])], []
    a = b = c = 0
    for run, a_step, b_step, c_step in zip(region, read[1:], weight, written[1:], strict=False):
        pixels.append(
            Axis(len(run.outputs), a=run.per_output * a_step, c=run.outputs.step * c_step)
        )
        patch.append(Axis(len(run.taps), a=run.per_tap * a_step, b=run.taps.step * b_step))
        a += run.first * a_step
        b += run.taps.start * b_step
        c += run.outputs.start * c_step
    depth = (*patch, *channels.depth)
    return dataclasses.replace(channels, rows=tuple(pixels), depth=depth, origin=(a, b, c))
