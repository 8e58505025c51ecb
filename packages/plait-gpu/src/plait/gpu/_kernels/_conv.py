"""Convolution as a product by cuBLAS, with a gather of patches before it or a scatter after."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.devices import implements
from plait.devices.extend import activations

from .._launch import Array
from ._activation import finish
from ._operands import are_served, empty, have_shape, matrix, serves
from ._windows import MOST_ELEMENTS, Padding, Sizes, Windows

# Patches are many times the size of the input, so a large batch goes in parts of about this size.
PATCH_ELEMENTS = 2**26


class Patches(Windows):
    """The matrix with a row for each place of the window, and a column for each row of a weight."""

    def __init__(
        self, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes
    ) -> None:
        super().__init__(shape, window, stride, padding, dilation)
        self._batch = shape[0]
        self._rows, self._columns = math.prod(self.places), math.prod(window) * shape[-1]
        self._of_sample = max(self._rows * self._columns, math.prod(shape[1:]))
        self.are_the_input = max(*window, *stride) == 1 and not any(map(any, padding))
        self.are_countable = self._of_sample <= MOST_ELEMENTS

    def parts(self) -> Iterator[slice]:
        """Split the batch."""
        step = max(1, PATCH_ELEMENTS // self._of_sample)
        return (slice(start, start + step) for start in range(0, self._batch, step))

    def of(self, x: Array) -> Array:
        """Gather the patches of a part of the batch."""
        if self.are_the_input:
            return matrix(x)
        return self.fill(empty(x, (len(x) * self._rows, self._columns)), "gather_patches", x)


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
    patches = Patches(x.shape, weight.shape[:-2], stride, padding, dilation)
    if groups != 1 or not (patches.are_countable and are_served(x, weight, bias)):
        return NotImplemented
    if activation not in activations or not have_shape(weight.shape[-1:], bias):
        return NotImplemented
    z = empty(x, (len(x), *patches.places, weight.shape[-1]))
    for part in patches.parts():
        np.dot(patches.of(x[part]), matrix(weight), matrix(z[part]))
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
    patches = Patches(shape, weight.shape[:-2], stride, padding, dilation)
    if groups != 1 or not (patches.are_countable and are_served(dz, weight) and all(shape)):
        return NotImplemented
    if (dz.shape[:-1], weight.shape[-2]) != ((shape[0], *patches.places), shape[-1]):
        return NotImplemented
    dx, transposed = empty(dz, shape), matrix(weight).T
    for part in patches.parts():
        if patches.are_the_input:
            np.dot(matrix(dz[part]), transposed, matrix(dx[part]))
        else:
            patches.fill(dx[part], "scatter_patches", np.dot(matrix(dz[part]), transposed))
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
    patches = Patches(x.shape, window, stride, padding, dilation)
    if groups != 1 or not (patches.are_countable and are_served(dz, x)):
        return NotImplemented
    products = (np.dot(patches.of(x[part]).T, matrix(dz[part])) for part in patches.parts())
    total = next(products)
    for product in products:
        total += product
    return total.reshape(*window, x.shape[-1], dz.shape[-1])
