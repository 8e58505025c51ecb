"""The maximum and the mean of each window."""

import math
from typing import Any

import numpy as np

from plait.devices import implements

from .._launch import Array
from ._operands import are_served, empty, have_shape
from ._windows import MOST_ELEMENTS, Padding, Sizes, Windows

_MOST_TAPS = 256  # The element that was chosen is kept in a byte.


class Pool(Windows):
    """Windows with no gaps, each of which gives one value for each channel."""

    def __init__(self, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding) -> None:
        super().__init__(shape, window, stride, padding, (1,) * len(window))
        self.output = (shape[0], *self.places, shape[-1])
        self.is_countable = all(0 < math.prod(s) <= MOST_ELEMENTS for s in (shape, self.output))


@implements("max_pool", device="gpu")
def max_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding, keep: bool) -> Any:
    pool = Pool(x.shape, window, stride, padding)
    if not (pool.is_countable and are_served(x)) or (keep and math.prod(window) > _MOST_TAPS):
        return NotImplemented
    chosen = empty(x, pool.output, np.uint8) if keep else None
    return pool.fill(empty(x, pool.output), "max_pool", x, chosen), chosen


@implements("max_pool_gradient", device="gpu")
def max_pool_gradient(
    dy: Array, chosen: Array, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding
) -> Any:
    pool = Pool(shape, window, stride, padding)
    if not (pool.is_countable and are_served(dy) and have_shape(pool.output, dy, chosen)):
        return NotImplemented
    if chosen.dtype != np.uint8:
        return NotImplemented
    return pool.fill(empty(dy, shape), "max_pool_gradient", dy, chosen)


@implements("mean_pool", device="gpu")
def mean_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Any:
    pool = Pool(x.shape, window, stride, padding)
    if not (pool.is_countable and are_served(x)):
        return NotImplemented
    return pool.fill(empty(x, pool.output), "mean_pool", x)


@implements("mean_pool_gradient", device="gpu")
def mean_pool_gradient(
    dy: Array, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding
) -> Any:
    pool = Pool(shape, window, stride, padding)
    if not (pool.is_countable and are_served(dy) and have_shape(pool.output, dy)):
        return NotImplemented
    return pool.fill(empty(dy, shape), "mean_pool_gradient", dy)
