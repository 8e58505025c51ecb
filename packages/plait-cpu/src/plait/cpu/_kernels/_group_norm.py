"""Group normalisation. Routines make the passes over the images, and NumPy pools the groups."""

from typing import Any

import numpy as np

from plait.devices.extend import activations

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import Variants, routine
from ._operands import Array, Floats, Statistics, serves, shaped

_MOMENTS = routine("group_norm.moments")
_FORWARD = Variants("group_norm.forward")
_SUMS = Variants("group_norm.backward_sums")
_BACKWARD = routine("group_norm.backward")


def _agree(x: Array, scale: Array, bias: Array | None, groups: int, activation: str) -> bool:
    if x.ndim != 3 or groups < 1 or x.shape[2] % groups:
        return False
    return shaped(x.shape[2:], scale, bias) and activation in activations


def _pooled(x: Array, groups: int) -> Array:
    """Replace each channel of ``(batch, 1, channels)`` by the mean of its group."""
    run = x.shape[2] // groups
    return np.repeat(np.add.reduce(x.reshape(len(x), 1, groups, run), axis=3) / run, run, axis=2)


def _or_zeros(bias: Array | None, width: int) -> Array:
    return np.zeros(width, FLOAT) if bias is None else bias


def _floats(x: Array) -> Array:
    return np.ascontiguousarray(x, FLOAT)


@serves("group_norm", statistics=(1, 2))
def group_norm(
    x: Floats, scale: Floats, bias: Floats | None, groups: int, eps: float, activation: str
) -> Any:
    if not _agree(x, scale, bias, groups, activation) or np.ndim(eps):
        return NotImplemented
    batch, places, width = x.shape
    sums, y = empty((batch, 2, width)), empty(x.shape)
    _MOMENTS(batch, 2 * x.size, places, width, x, sums)
    means = np.add(x[:, :1], sums[:, :1], dtype=np.float64)
    mean = _pooled(means, groups)
    variance = _floats(_pooled(sums[:, 1:] / places + (means - mean) ** 2, groups))
    mean, gain = _floats(mean), _floats(scale / np.sqrt(variance + eps))
    _FORWARD[activation](batch, 2 * x.size, places, width, x, mean, gain, _or_zeros(bias, width), y)
    return y, mean, variance


@serves("group_norm_gradient", statistics=(1, 2))
def group_norm_gradient(
    dy: Floats,
    x: Floats,
    mean: Statistics,
    variance: Statistics,
    scale: Floats,
    bias: Floats | None,
    groups: int,
    eps: float,
    activation: str,
) -> Any:
    if not _agree(x, scale, bias, groups, activation) or dy.shape != x.shape or np.ndim(eps):
        return NotImplemented
    batch, places, width = x.shape
    if not shaped((batch, 1, width), mean, variance):
        return NotImplemented
    sums, dx = empty((batch, 2, width)), empty(x.shape)
    spread = _floats(np.sqrt(variance + eps))
    gain, shift = _floats(scale / spread), _or_zeros(bias, width)
    _SUMS[activation](batch, 3 * x.size, places, width, dy, x, mean, gain, shift, dx, sums)
    dbias, dscale = sums[:, :1], sums[:, 1:] / spread
    offset = _floats(_pooled(dbias * gain, groups) / places)
    slope = _floats(_pooled(dscale * gain, groups) / (places * spread))
    _BACKWARD(batch, 3 * x.size, places, width, x, mean, gain, offset, slope, dx)
    return dx, dscale, dbias
