"""Normalising each channel over a batch, or each row over its features."""

import math

import numpy as np

from plait import devices

from .._arrays import channel_sums, means, narrowed, widened
from .._types import Array
from ._activation import activation as activate
from ._activation import keeps_input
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
    z = y = None
    if keeps_input(activation, centred):
        z = _shifted(centred * gain, bias)
    elif activation != "identity":
        y = activate(_shifted(centred * gain, bias), activation)
    dz, dbias = bias_activation_gradient(widened(dy), z, y, activation)
    dscale = channel_sums(dz * centred) / spread
    if training:
        count = math.prod(x.shape[:-1])
        dz = dz - dbias / count - centred * (dscale / (spread * count))
    return narrowed(dz * gain, x), narrowed(dscale, x), narrowed(dbias, x)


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
