"""Summarising each channel over windows of an array ``(batch, *sizes, channels)``."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.rules.engine import inspection

from .._arrays import means, narrowed
from .._errors import ShapeError, shape_error
from .._inputs import as_input
from .._module import Module
from .._ops._pooling import global_mean_pool, max_pool, mean_pool
from .._types import Array, Padding, Sizes
from ._geometry import (
    PaddingSetting,
    PerAxis,
    check_rank,
    check_window_fits,
    read_padding,
    read_per_axis,
    read_window,
    shortest,
)
from ._settings import is_integer

_Pool = Callable[[Array, Sizes, Sizes, Padding], Array]


class _WindowPool(Module):
    def __init__(
        self, window: PerAxis, *, stride: PerAxis | None = None, padding: PaddingSetting = 0
    ) -> None:
        ranks = [len(each) for each in (window, stride, padding) if isinstance(each, tuple | list)]
        self._takes_any_rank, rank = not ranks, ranks[0] if ranks else 1
        self.window = read_window(self, "window", [window] * rank if is_integer(window) else window)
        self.stride = read_per_axis(self, "stride", window if stride is None else stride, rank)
        self.padding = read_padding(self, padding, self.window, (1,) * rank)
        if any(max(pad) >= size for pad, size in zip(self.padding, self.window, strict=True)):
            raise ValueError(
                f"The padding of {type(self).__name__} must be less than its window {self.window}, "
                f"or a window would hold only padding, and got {padding!r}."
            )

    def _apply(self, pool: _Pool, x: Array) -> Array:
        x = as_input(self, x)
        return pool(x, *self._geometry_for(x))

    @inspection
    def _geometry_for(self, x: Array) -> tuple[Sizes, Sizes, Padding]:
        """Give the window, stride and padding for an input, or raise if it does not fit them."""
        repeats = min(max(x.ndim - 2, 1), 3) if self._takes_any_rank else 1
        window, padding = self.window * repeats, self.padding * repeats
        check_rank(self, x, len(window))
        check_window_fits(self, x, window, padding, (1,) * len(window))
        return window, self.stride * repeats, padding

    def _settings(self) -> dict[str, Any]:
        stride = None if self.stride == self.window else shortest(self.stride)
        window = self.window[0] if self._takes_any_rank else self.window
        return {"window": window, "stride": stride, "padding": shortest(self.padding)}


class MaxPool(_WindowPool):
    """Take the greatest value in each window of one to three sizes.

    A window that is one integer serves every spatial axis of the input. The stride is the window
    unless it is given, and ``padding`` is as for `Conv`. The gradient goes to the first of equal
    values.

    >>> MaxPool((2,))(np.array([[[1.0], [5.0], [4.0], [2.0]]])).ravel()
    array([5., 4.])
    """

    def __call__(self, x: Array) -> Array:
        return self._apply(max_pool, x)


class MeanPool(_WindowPool):
    """Take the mean of each window, with the settings of `MaxPool`. Padding counts, as zeros.

    >>> MeanPool((2,))(np.array([[[1.0], [5.0], [4.0], [3.0]]])).ravel()
    array([3. , 3.5])
    """

    def __call__(self, x: Array) -> Array:
        return self._apply(mean_pool, x)


class _AdaptivePool(Module):
    def __init__(self, size: Sequence[int]) -> None:
        self.size = read_window(self, "size", size)

    def _apply(self, pool: _Pool, reduce: Callable[[Array, int], Array], x: Array) -> Array:
        x = as_input(self, x)
        rank = len(self.size)
        check_rank(self, x, rank)
        _check_spatial(self, x)
        axes = list(zip(x.shape[1:-1], self.size, strict=True))
        if not any(given % wanted for given, wanted in axes):
            window = tuple([given // wanted for given, wanted in axes])
            return pool(x, window, window, ((0, 0),) * rank)
        # The last axis goes first, so that the first of equal values is that in row-major order.
        for axis, (given, wanted) in reversed(list(enumerate(axes, start=1))):
            starts = [at * given // wanted for at in range(wanted)]
            stops = [math.ceil((at + 1) * given / wanted) for at in range(wanted)]
            bins = [x[(slice(None),) * axis + (span,)] for span in map(slice, starts, stops)]
            x = np.stack([reduce(each, axis) for each in bins], axis=axis)
        return x

    def _settings(self) -> dict[str, Any]:
        return {"size": self.size}


class AdaptiveMaxPool(_AdaptivePool):
    """Take maxima over the windows that give ``(batch, *size, channels)``, as in PyTorch.

    >>> AdaptiveMaxPool((2, 3))(np.ones((5, 7, 11, 4))).shape
    (5, 2, 3, 4)
    """

    def __call__(self, x: Array) -> Array:
        return self._apply(max_pool, _first_greatest, x)


class AdaptiveMeanPool(_AdaptivePool):
    """Take means over the windows of `AdaptiveMaxPool`.

    >>> AdaptiveMeanPool((2,))(np.array([[[1.0], [2.0], [4.0]]])).ravel()
    array([1.5, 3. ])
    """

    def __call__(self, x: Array) -> Array:
        return self._apply(mean_pool, _mean, x)


class GlobalMaxPool(Module):
    """Take each channel's maximum, from ``(batch, *sizes, channels)`` to ``(batch, channels)``.

    >>> GlobalMaxPool()(np.ones((5, 7, 7, 4))).shape
    (5, 4)
    """

    def __call__(self, x: Array) -> Array:
        return _first_greatest(_places(self, x), 1)


class GlobalMeanPool(Module):
    """Take each channel's mean, from ``(batch, *sizes, channels)`` to ``(batch, channels)``.

    >>> GlobalMeanPool()(np.ones((5, 7, 7, 4))).shape
    (5, 4)
    """

    def __call__(self, x: Array) -> Array:
        return global_mean_pool(_places(self, x))


def flatten(x: Array) -> Array:
    """Merge all axes but the first, from ``(batch, ...)`` to ``(batch, features)``.

    >>> flatten(np.ones((5, 7, 7, 4))).shape
    (5, 196)
    """
    shape = np.shape(x)
    if not shape:
        raise ShapeError("flatten needs an array with a batch axis, and got a single number.")
    return np.reshape(x, (shape[0], math.prod(shape[1:])))


def _places(layer: Module, x: Array) -> Array:
    """Merge the spatial axes: ``(batch, places, channels)``."""
    x = as_input(layer, x)
    _check_spatial(layer, x)
    return np.reshape(x, (x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1]))


def _check_spatial(layer: Module, x: Array) -> None:
    if x.ndim < 3 or 0 in x.shape[1:-1]:
        raise shape_error(layer, "(batch, *sizes, channels), with one or more positive sizes", x)


def _mean(x: Array, axis: int) -> Array:
    return narrowed(np.squeeze(means(x, axis), axis), x)


def _first_greatest(x: Array, axis: int) -> Array:
    """Give the maximum with all its gradient on one element, where ``np.max`` would share it."""
    chosen = np.argmax(x, axis=axis, keepdims=True)
    return np.squeeze(np.take_along_axis(x, chosen, axis), axis)
