"""Batch, layer and group normalisation."""

from typing import Any

from plait.devices import implements
from plait.devices.extend import activations

from .._activations import number_of
from .._launch import Array, launch, over_elements, over_rows
from ._operands import (
    are_reals,
    are_served,
    column_sums,
    empty,
    empty_reals,
    have_shape,
    narrowed,
    packed,
    serves,
    widened,
)


def _fit(x: Array, *vectors: Array | None) -> bool:
    return are_served(x, *vectors) and have_shape(x.shape[-1:], *vectors)


def _are_alike(x: Array, dy: Array) -> bool:
    return are_served(x, dy) and have_shape(x.shape, dy)


def _are_statistics(x: Array, shape: tuple[int, ...], mean: Array, variance: Array) -> bool:
    return are_reals(x, mean, variance) and have_shape(shape, mean, variance)


@implements("channel_moments", device="gpu")
def channel_moments(x: Array) -> Any:
    if not are_served(x):
        return NotImplemented
    x = packed(x)
    mean = column_sums("channel_norm.channel_mean", 1, x, x)[0]
    return mean, column_sums("channel_norm.channel_variance", 1, x, x, mean)[0]


@serves("batch_norm")
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    bias: Array | None,
    eps: float,
    activation: str,
) -> Any:
    mean, variance = widened(mean), widened(variance)
    if not (activation in activations and _fit(x, scale, bias)):
        return NotImplemented
    if not _are_statistics(x, x.shape[-1:], mean, variance):
        return NotImplemented
    y = empty(x)
    channels = *map(packed, (mean, variance, scale, bias)), float(eps), number_of(activation)
    arguments = y, packed(x), x.size, x.shape[-1], *channels
    launch("channel_norm.batch_norm", x.dtype, over_elements(x.size), *arguments)
    return y


@serves("batch_norm_gradient")
def batch_norm_gradient(
    dy: Array,
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    bias: Array | None,
    eps: float,
    activation: str,
    training: bool,
) -> Any:
    mean, variance = widened(mean), widened(variance)
    if not (activation in activations and _are_alike(x, dy) and _fit(x, scale, bias)):
        return NotImplemented
    if not _are_statistics(x, x.shape[-1:], mean, variance):
        return NotImplemented
    inputs = *map(packed, (dy, x, mean, variance, scale, bias)), float(eps), number_of(activation)
    dx, sums = empty(x), column_sums("channel_norm.batch_norm_sums", 2, x, *inputs)
    arguments = dx, x.size, x.shape[-1], sums if training else None, *inputs
    launch("channel_norm.batch_norm_gradient", x.dtype, over_elements(x.size), *arguments)
    return dx, *narrowed(sums, x)


@serves("layer_norm")
def layer_norm(x: Array, scale: Array, bias: Array | None, eps: float, centre: bool) -> Any:
    if not _fit(x, scale, bias):
        return NotImplemented
    y, rows = empty(x), x.size // scale.size
    arguments = y, packed(x), rows, scale.size, packed(scale), packed(bias), float(eps), centre
    launch("layer_norm.layer_norm", x.dtype, over_rows(rows), *arguments)
    return y


@serves("layer_norm_gradient")
def layer_norm_gradient(dy: Array, x: Array, scale: Array, eps: float, centre: bool) -> Any:
    if not (_are_alike(x, dy) and _fit(x, scale)):
        return NotImplemented
    dx, rows = empty(x), x.size // scale.size
    inputs = empty_reals(x, (rows, 2)), packed(dy), packed(x)
    arguments = dx, *inputs, rows, scale.size, packed(scale), float(eps), centre
    launch("layer_norm.layer_norm_gradient", x.dtype, over_rows(rows), *arguments)
    sums = column_sums("layer_norm.layer_norm_sums", 2, x, *inputs)
    return dx, *narrowed(sums, x)


@serves("group_norm")
def group_norm(
    x: Array, scale: Array, bias: Array | None, groups: int, eps: float, activation: str
) -> Any:
    if not (activation in activations and _fit(x, scale, bias)):
        return NotImplemented
    x, y, path = packed(x), empty(x), "channel_norm.place_means"
    mean = _group_means(_place_sums(path, 1, x, x, None)[0], x, groups, None)
    variance = _group_means(_place_sums(path, 1, x, x, mean)[0], x, groups, None)
    channels = mean, variance, packed(scale), packed(bias), float(eps), number_of(activation)
    arguments = y, x, x.size, *x.shape[1:], *channels
    launch("channel_norm.group_norm", x.dtype, over_elements(x.size), *arguments)
    return y, mean, variance


@serves("group_norm_gradient")
def group_norm_gradient(
    dy: Array,
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    bias: Array | None,
    groups: int,
    eps: float,
    activation: str,
) -> Any:
    if not (activation in activations and _are_alike(x, dy) and _fit(x, scale, bias)):
        return NotImplemented
    batch, places, channels = x.shape
    if not _are_statistics(x, (batch, 1, channels), mean, variance):
        return NotImplemented
    inputs = *map(packed, (dy, x, mean, variance, scale, bias)), float(eps), number_of(activation)
    dx, sums = empty(x), _place_sums("channel_norm.group_norm_sums", 2, x, *inputs)
    arguments = dx, x.size, places, _group_means(sums, x, groups, scale), channels, *inputs
    launch("channel_norm.group_norm_gradient", x.dtype, over_elements(x.size), *arguments)
    return dx, sums[0], sums[1]


def _place_sums(path: str, terms: int, x: Array, *arguments: Any) -> Array:
    """Sum over the places of each sample, giving ``(terms, batch, 1, channels)``."""
    batch, places, channels = x.shape
    sums = column_sums(path, terms, x, channels, *arguments, shape=(places, batch * channels))
    return sums.reshape(terms, batch, 1, channels)


def _group_means(sums: Array, x: Array, groups: int, scale: Array | None) -> Array:
    means, width = empty(sums), x.shape[-1] // groups
    rows = sums.size // width
    arguments = means, packed(sums), rows, width, x.shape[-1], packed(scale)
    launch("channel_norm.group_means", x.dtype, over_rows(rows), *arguments)
    return means
