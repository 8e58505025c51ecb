"""Normalising each channel over a batch, or each row over its features."""

import math

import numpy as np

from plait import devices

from .._arrays import channel_sums, means, narrowed, sums, widened
from .._types import Array
from ._activation import activation as activate
from ._activation import activation_gradient, keeps_input
from ._dense import bias_activation_gradient


@devices.kernel("channel_moments")
def channel_moments(x: Array) -> tuple[Array, Array]:
    """Give the mean and the biased variance of ``x``, ``(..., channels)``, over all other axes.

    Both are ``(channels,)``, and float32 if ``x`` is float16. The variance stays accurate where the
    mean is far larger than the spread. ``x`` has at least two axes, and is not empty.
    """
    x, count = widened(x), math.prod(x.shape[:-1])
    mean = channel_sums(x) / count
    centred = x - mean
    return mean, channel_sums(centred * centred) / count


@devices.kernel("batch_norm")
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    bias: Array | None,
    eps: float,
    activation: str,
) -> Array:
    """Give ``activation((x - mean) * (scale / sqrt(variance + eps)) + bias)``.

    ``x`` is ``(..., channels)`` and the others are ``(channels,)``. The statistics are the batch's
    own in training, and the running ones otherwise. The activation is named as in "dense".
    """
    z = _shifted((widened(x) - mean) * (scale / np.sqrt(widened(variance) + eps)), bias)
    return narrowed(z if activation == "identity" else activate(z, activation), x)


@devices.kernel("batch_norm_gradient")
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
) -> tuple[Array, Array, Array]:
    """Give ``(dx, dscale, dbias)`` for "batch_norm". ``dbias`` is given even with no bias.

    The activation is computed again from ``x``, so that no output need be kept. With ``training``,
    the statistics are those of ``x``, and ``dx`` includes what flows through them.
    """
    spread = np.sqrt(widened(variance) + eps)
    centred, gain = widened(x) - mean, scale / spread
    z, y = _for_slope(centred, gain, bias, activation)
    dz, dbias = bias_activation_gradient(widened(dy), z, y, activation)
    dscale = channel_sums(dz * centred) / spread
    if training:
        count = math.prod(x.shape[:-1])
        dz = dz - dbias / count - centred * (dscale / (spread * count))
    return narrowed(dz * gain, x), narrowed(dscale, x), narrowed(dbias, x)


@devices.kernel("group_norm")
def group_norm(
    x: Array, scale: Array, bias: Array | None, groups: int, eps: float, activation: str
) -> tuple[Array, Array, Array]:
    """Give ``(y, mean, variance)``, where ``y`` is "batch_norm" by each example's own statistics.

    ``x`` is ``(batch, places, channels)``. The statistics are taken over the places and a run of
    ``channels // groups`` channels. They are ``(batch, 1, channels)``, and float32 for float16.
    """
    mean = _pooled(means(widened(x), 1), groups)
    centred = widened(x) - mean
    variance = _pooled(means(centred * centred, 1), groups)
    z = _shifted(centred * (scale / np.sqrt(variance + eps)), bias)
    return narrowed(z if activation == "identity" else activate(z, activation), x), mean, variance


@devices.kernel("group_norm_gradient")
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
) -> tuple[Array, Array, Array]:
    """Give ``(dx, dscale, dbias)`` for "group_norm". The last two are like ``mean``."""
    spread = np.sqrt(variance + eps)
    centred, gain = widened(x) - mean, scale / spread
    dz = activation_gradient(widened(dy), *_for_slope(centred, gain, bias, activation), activation)
    dbias, dscale = sums(dz, 1), sums(dz * centred, 1) / spread
    offset = _pooled(dbias * gain, groups) / x.shape[1]
    slope = _pooled(dscale * gain, groups) / (x.shape[1] * spread)
    return narrowed(dz * gain - offset - centred * slope, x), dscale, dbias


def _pooled(x: Array, groups: int) -> Array:
    """Replace each channel of ``(batch, 1, channels)`` by the mean of its group."""
    runs = np.reshape(x, (x.shape[0], groups, x.shape[2] // groups))
    return np.reshape(np.broadcast_to(means(runs, 2), runs.shape), x.shape)


def _for_slope(
    centred: Array, gain: Array, bias: Array | None, activation: str
) -> tuple[Array | None, Array | None]:
    """Compute again the activation's input or its output, whichever its slope is found from."""
    if keeps_input(activation, centred):
        return _shifted(centred * gain, bias), None
    if activation == "identity":
        return None, None
    return None, activate(_shifted(centred * gain, bias), activation)


@devices.kernel("layer_norm")
def layer_norm(x: Array, scale: Array, bias: Array | None, eps: float, centre: bool) -> Array:
    """Give ``c / sqrt(mean(c * c) + eps) * scale + bias``, with means along the last axis.

    ``x`` is ``(..., size)``; ``scale`` and ``bias`` are ``(size,)``. With ``centre``, ``c`` is
    ``x - mean(x)``, and otherwise ``x`` itself, as in RMSNorm.
    """
    normal, _ = standardised(x, eps, centre)
    return narrowed(_shifted(normal * scale, bias), x)


@devices.kernel("layer_norm_gradient")
def layer_norm_gradient(
    dy: Array, x: Array, scale: Array, eps: float, centre: bool
) -> tuple[Array, Array, Array]:
    """Give ``(dx, dscale, dbias)`` for "layer_norm", finding each row's statistics again."""
    normal, spread = standardised(x, eps, centre)
    dy = widened(dy)
    dnormal = dy * scale
    dcentred = dnormal - normal * means(dnormal * normal, -1)
    dx = (dcentred - means(dnormal, -1) if centre else dcentred) / spread
    return narrowed(dx, x), narrowed(channel_sums(dy * normal), x), narrowed(channel_sums(dy), x)


def standardised(x: Array, eps: float, centre: bool) -> tuple[Array, Array]:
    """Give the rows of "layer_norm" before its scale and bias, and what each was divided by."""
    x = widened(x)
    centred = x - means(x, -1) if centre else x
    spread = np.sqrt(means(centred * centred, -1) + eps)
    return centred / spread, spread


def _shifted(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias
