"""The maximum and the mean of each window, and their gradients."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from plait import devices

from .._arrays import means, narrowed, widened
from .._types import Array, Padding, Sizes
from ._windows import fold, unfold


@devices.kernel("max_pool")
def max_pool(
    x: Array, window: Sizes, stride: Sizes, padding: Padding, keep: bool
) -> tuple[Array, Array | None]:
    """Give ``(y, chosen)``: the greatest value in each window, and which element held it.

    ``x`` is ``(batch, *sizes, channels)`` and both results are ``(batch, *places, channels)``, with
    places counted as in the kernel "conv". Padding is minus infinity. ``chosen`` is None unless
    ``keep`` is true. It numbers the elements of the whole window in row-major order, as uint8 for
    windows of up to 256 elements and otherwise int32. The first of equal values is chosen, but the
    last NaN if there is one, and never the padding.
    """
    best, *others = unfold(x, window, stride, padding, (1,) * len(window), fill=-np.inf)
    if not others:
        best = np.copy(best)
    if not keep:
        return functools.reduce(np.maximum, others, best), None
    number = np.uint8 if len(others) < 256 else np.int32
    chosen: Array = np.zeros_like(devices.unwrap(best), dtype=number, order="C")
    if any(before for before, _ in padding):
        chosen += _first_inside(x, window, stride, padding).astype(number)
    for at, view in enumerate(others, start=1):
        is_better = (view > best) | np.isnan(view)
        best = np.where(is_better, view, best)
        chosen = np.maximum(chosen, is_better * number(at))
    return best, chosen


def _first_inside(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Array:
    """Number each window's first element that is not padding: ``(1, *places, 1)``."""
    inside = np.ones_like(devices.unwrap(x), shape=(1, *x.shape[1:-1], 1))
    return np.argmax(np.stack(unfold(inside, window, stride, padding, (1,) * len(window))), axis=0)


@devices.kernel("max_pool_gradient")
def max_pool_gradient(
    dy: Array, chosen: Array, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding
) -> Array:
    """Give the cotangent of the ``x`` of "max_pool", whose whole ``shape`` is given."""
    parts = (np.where(chosen == at, dy, 0) for at in range(math.prod(window)))
    return fold(parts, shape, window, stride, padding, (1,) * len(window))


@devices.kernel("mean_pool")
def mean_pool(x: Array, window: Sizes, stride: Sizes, padding: Padding) -> Array:
    """Give the mean of each window, with shapes as in "max_pool". Padding counts, as zeros."""
    seen = unfold(widened(x), window, stride, padding, (1,) * len(window))
    return narrowed(_total(seen) / len(seen), x)


def _total(terms: Sequence[Array]) -> Array:
    """Add many arrays by halves, since one running total would drift in single precision."""
    if len(terms) <= 64:
        return functools.reduce(operator.add, terms)
    return _total(terms[: len(terms) // 2]) + _total(terms[len(terms) // 2 :])


@devices.kernel("mean_pool_gradient")
def mean_pool_gradient(
    dy: Array, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding
) -> Array:
    """Give the cotangent of the ``x`` of "mean_pool", whose whole ``shape`` is given."""
    count = math.prod(window)
    parts = itertools.repeat(dy / count, count)
    return fold(parts, shape, window, stride, padding, (1,) * len(window))


@devices.kernel("global_mean_pool")
def global_mean_pool(x: Array) -> Array:
    """Give the mean of ``(batch, places, channels)`` over its places, of which there are some."""
    return narrowed(means(x, 1)[:, 0], x)


@devices.kernel("global_mean_pool_gradient")
def global_mean_pool_gradient(dy: Array, places: int) -> Array:
    """Give the cotangent of the ``x`` of "global_mean_pool", which may be a broadcast view."""
    share = narrowed(widened(dy) / places, dy)
    return np.broadcast_to(share[:, None], (dy.shape[0], places, dy.shape[1]))
