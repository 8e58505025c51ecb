"""Cross-correlation in one to three dimensions, and its gradients."""

import functools
import math
import operator

import numpy as np

from plait import devices

from .._arrays import channel_sums, rows, times_matrix
from .._types import Array, Padding, Sizes
from ._dense import finish
from ._windows import fold, unfold


@devices.kernel("conv")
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
) -> tuple[Array, Array | None]:
    """Give ``(y, z)`` as the kernel "dense" does, where ``z`` is a cross-correlation plus bias.

    ``x`` is ``(batch, *sizes, in)`` with one to three sizes, ``weight`` is
    ``(*window, in // groups, out)``, and ``y`` is ``(batch, *places, out)``. For each spatial axis,
    ``stride`` and ``dilation`` hold an integer and ``padding`` a pair ``(before, after)`` of counts
    of zeros; there are ``(size + before + after - dilation * (window - 1) - 1) // stride + 1``
    places, at least one. Each group is a run of consecutive channels, in the input and the output.
    """
    seen = unfold(x, weight.shape[:-2], stride, padding, dilation)
    taps = _by_tap(weight)
    if groups == 1:
        z = times_matrix(_patches(seen), rows(weight))
    elif _is_depthwise(x.shape[-1], weight.shape[-1], groups):
        z = functools.reduce(operator.add, (view * taps[at, 0] for at, view in enumerate(seen)))
    else:
        products = _grouped_patches(seen, groups) @ _by_group(rows(weight), groups)
        z = _from_groups(products, seen[0].shape[:-1])
    return finish(z, bias, activation, keep)


@devices.kernel("conv_input_gradient")
def conv_input_gradient(
    dz: Array,
    weight: Array,
    shape: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Array:
    """Give the cotangent of the ``x`` of "conv", which has this ``shape``, from that of ``z``.

    This is also the transposed convolution of ``dz``. What no window reached is zero.
    """
    taps = _by_tap(weight)
    each = range(taps.shape[0])
    if groups == 1:
        parts = (times_matrix(dz, taps[at].T) for at in each)
    elif _is_depthwise(shape[-1], dz.shape[-1], groups):
        parts = (dz * taps[at, 0] for at in each)
    else:
        grouped = _by_group(rows(dz), groups)
        products = (grouped @ np.swapaxes(_by_group(taps[at], groups), 1, 2) for at in each)
        parts = (_from_groups(product, dz.shape[:-1]) for product in products)
    return fold(parts, shape, weight.shape[:-2], stride, padding, dilation)


@devices.kernel("conv_weight_gradient")
def conv_weight_gradient(
    dz: Array,
    x: Array,
    window: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Array:
    """Give the cotangent of the weight of "conv", of shape ``(*window, in // groups, out)``."""
    seen = unfold(x, window, stride, padding, dilation)
    if groups == 1:
        total = rows(_patches(seen)).T @ rows(dz)
    elif _is_depthwise(x.shape[-1], dz.shape[-1], groups):
        total = np.stack([channel_sums(view * dz) for view in seen])
    else:
        products = np.swapaxes(_grouped_patches(seen, groups), 1, 2) @ _by_group(rows(dz), groups)
        total = _from_groups(products, products.shape[1:2])
    return np.reshape(total, (*window, x.shape[-1] // groups, dz.shape[-1]))


def _is_depthwise(in_channels: int, out_channels: int, groups: int) -> bool:
    return in_channels == out_channels == groups


def _by_tap(weight: Array) -> Array:
    """Merge the axes of the window: ``(taps, in // groups, out)``."""
    return np.reshape(weight, (math.prod(weight.shape[:-2]), *weight.shape[-2:]))


def _patches(seen: list[Array]) -> Array:
    """Lay out each window along the last axis, in the order of the weight's rows."""
    return seen[0] if len(seen) == 1 else np.concatenate(seen, axis=-1)


def _grouped_patches(seen: list[Array], groups: int) -> Array:
    """Give the patches of each group: ``(groups, rows, taps * in // groups)``."""
    return _patches([_by_group(rows(view), groups) for view in seen])


def _by_group(matrix: Array, groups: int) -> Array:
    """Split the columns among the groups: ``(groups, rows, columns // groups)``."""
    count, columns = matrix.shape
    return np.swapaxes(np.reshape(matrix, (count, groups, columns // groups)), 0, 1)


def _from_groups(grouped: Array, leading: Sizes) -> Array:
    """Undo `_by_group`, and split the rows into the given axes."""
    groups, _, columns = grouped.shape
    return np.reshape(np.swapaxes(grouped, 0, 1), (*leading, groups * columns))
