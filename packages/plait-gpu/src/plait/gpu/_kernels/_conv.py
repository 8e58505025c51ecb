"""Convolution as a product by cuBLAS, with a gather of patches before it or a scatter after.

Narrow groups, as in a depthwise convolution, would leave those products idle. They sum directly.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.devices import implements
from plait.devices.extend import activations

from .._launch import Array
from ._activation import finish
from ._operands import (
    are_served,
    column_sums,
    empty,
    have_shape,
    narrowed,
    packed,
    serves,
    widened,
)
from ._windows import MOST_ELEMENTS, Padding, Sizes, Windows

# Patches are many times the size of the input, so a large batch goes in parts of about this size.
PATCH_ELEMENTS = 2**26

# A group is narrow if its inputs times its outputs come to no more than this.
NARROW = 64


class Convolution(Windows):
    """A convolution of an input of ``shape``, by a weight of shape ``of_weight``.

    The patches of a group are a matrix, with a row for each place of the window and a column for
    each row of the weight.

    Attributes:
        output: The shape of the result.
        fits: Whether the channels agree, and the kernels can count the elements of a sample.
        is_direct: Whether to sum with no patches.
    """

    def __init__(
        self,
        shape: Sizes,
        of_weight: Sizes,
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        groups: int,
    ) -> None:
        window, (inputs, outputs) = of_weight[:-2], of_weight[-2:]
        super().__init__(shape, window, stride, padding, dilation)
        self.output = shape[0], *self.places, outputs
        self._groups = groups
        self._rows, self._columns = math.prod(self.places), math.prod(window) * inputs
        self._of_sample = max(groups * self._rows * self._columns, math.prod(shape[1:]))
        is_pointwise = max(*window, *stride) == 1 and not any(map(any, padding))
        self.patches_are_the_input = is_pointwise and groups == 1
        agrees = inputs * groups == shape[-1] and outputs % groups == 0
        self.fits = agrees and 0 < self._of_sample <= MOST_ELEMENTS
        is_narrow = groups > 1 and inputs * outputs <= NARROW * groups
        self.is_direct = is_narrow and all(
            math.prod(each) <= MOST_ELEMENTS for each in (shape, of_weight, self.output)
        )

    def parts(self) -> Iterator[slice]:
        """Split the batch."""
        step = max(1, PATCH_ELEMENTS // self._of_sample)
        return (slice(start, start + step) for start in range(0, self.output[0], step))

    def patches(self, x: Array) -> Array:
        """Gather the patches of a part of the batch: ``(groups, rows, columns)``."""
        shape = self._groups, len(x) * self._rows, self._columns
        if self.patches_are_the_input:
            return x.reshape(shape)
        return self.fill(empty(x, shape), "gather_patches", x, self._groups)


@serves("conv")
def conv(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    activation: str,
    keep: bool,
) -> Any:
    plan = Convolution(x.shape, weight.shape, stride, padding, dilation, groups)
    if not (plan.fits and are_served(x, weight, bias)):
        return NotImplemented
    if activation not in activations or not have_shape(weight.shape[-1:], bias):
        return NotImplemented
    z = empty(x, plan.output)
    if plan.is_direct:
        plan.fill(z, "direct_conv", x, weight, groups, z.shape[-1])
    else:
        for part in plan.parts():
            _product(plan.patches(x[part]), _by_group(weight, groups), _by_group(z[part], groups))
    return finish(z, bias, activation, keep)


@serves("conv_input_gradient")
def conv_input_gradient(
    dz: Array,
    weight: Array,
    shape: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Any:
    plan = Convolution(shape, weight.shape, stride, padding, dilation, groups)
    if not (plan.fits and are_served(dz, weight) and all(shape) and dz.shape == plan.output):
        return NotImplemented
    dx = empty(dz, shape)
    if plan.is_direct:
        return plan.fill(dx, "direct_conv_input_gradient", dz, weight, groups, dz.shape[-1])
    transposed = _by_group(weight, groups).swapaxes(1, 2)
    for part in plan.parts():
        cotangents = _by_group(dz[part], groups)
        if plan.patches_are_the_input:
            _product(cotangents, transposed, _by_group(dx[part], groups))
        else:
            patches = _product(cotangents, transposed)
            plan.fill(dx[part], "scatter_patches", patches, groups, patches.size // groups)
    return dx


@implements("conv_weight_gradient", device="gpu")
def conv_weight_gradient(
    dz: Array,
    x: Array,
    window: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Any:
    outputs = dz.shape[-1]
    shape = *window, x.shape[-1] // groups, outputs
    plan = Convolution(x.shape, shape, stride, padding, dilation, groups)
    if not (plan.fits and are_served(dz, x) and dz.shape == plan.output):
        return NotImplemented
    if plan.is_direct:
        arguments = plan.geometry, packed(dz), packed(x), groups, outputs
        terms = dz.size // outputs, math.prod(shape)
        total = column_sums("windows.direct_conv_weight_gradient", 1, x, *arguments, shape=terms)
        return narrowed(total, x).reshape(shape)
    products = (
        _product(plan.patches(x[part]).swapaxes(1, 2), _by_group(dz[part], groups))
        for part in plan.parts()
    )
    total = next(products)
    for product in products:
        total = widened(total) + widened(product)
    return narrowed(total, x).swapaxes(0, 1).reshape(shape)


def _by_group(x: Array, groups: int) -> Array:
    """Give the columns of ``matrix(x)`` as ``(groups, rows, columns // groups)``."""
    return x.reshape(-1, groups, x.shape[-1] // groups).swapaxes(0, 1)


def _product(a: Array, b: Array, out: Array | None = None) -> Array:
    """Multiply two matrices for each group."""
    if len(a) == 1:  # CuPy's dot neither copies a transposed matrix, nor widens 16-bit floats.
        return np.dot(a[0], b[0], None if out is None else out[0])[None]
    product = np.matmul(widened(a), widened(b))  # CuPy 14 may fail on stacks of bfloat16.
    if out is None:
        return narrowed(product, a)
    out[...] = product
    return out
