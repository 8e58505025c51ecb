"""Batch and layer normalisation."""

from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import routine
from ._activation import NAMES
from ._operands import Array, Floats, serves, shaped
from ._sums import in_parts, summed

_MOMENTS = routine("batch_norm.moments")
_FORWARD = {name: routine("batch_norm.forward", name) for name in NAMES}
_SUMS = {name: routine("batch_norm.backward_sums", name) for name in NAMES}
_BACKWARD = {
    (name, training): routine("batch_norm.backward", name, training)
    for name in NAMES
    for training in (False, True)
}
_LAYER_FORWARD = routine("layer_norm.forward")
_LAYER_BACKWARD = routine("layer_norm.backward")


def _as_matrix(x: Array) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


@serves("channel_moments")
def channel_moments(x: Floats) -> Any:
    if x.ndim < 2:
        return NotImplemented
    rows, width = _as_matrix(x)
    results = in_parts(_MOMENTS, rows, width, 2, 2 * x.size, x).astype(np.float64)
    means, squares = results[:, 0], results[:, 1]
    bounds = np.arange(len(results) + 1)[:, None] * rows // len(results)
    counts = bounds[1:] - bounds[:-1]
    mean = np.add.reduce(counts * means) / rows
    variance = np.add.reduce(squares + counts * (means - mean) ** 2) / rows
    return (mean + x.reshape(rows, width)[0]).astype(FLOAT), variance.astype(FLOAT)


@serves("batch_norm")
def batch_norm(
    x: Floats,
    mean: Floats,
    variance: Floats,
    scale: Floats,
    bias: Floats | None,
    eps: float,
    activation: str,
) -> Any:
    if (
        not x.ndim
        or not shaped(x.shape[-1:], mean, variance, scale, bias)
        or activation not in NAMES
    ):
        return NotImplemented
    rows, width = _as_matrix(x)
    gain, y = scale / np.sqrt(variance + float(eps)), empty(x.shape)
    bias = np.zeros(width, FLOAT) if bias is None else bias
    _FORWARD[activation](rows, 2 * x.size, width, x, mean, gain, bias, y)
    return y


@serves("batch_norm_gradient")
def batch_norm_gradient(
    dy: Floats,
    x: Floats,
    mean: Floats,
    variance: Floats,
    scale: Floats,
    bias: Floats | None,
    eps: float,
    activation: str,
    training: bool,
) -> Any:
    if not x.ndim or dy.shape != x.shape or activation not in NAMES:
        return NotImplemented
    if not shaped(x.shape[-1:], mean, variance, scale, bias):
        return NotImplemented
    rows, width = _as_matrix(x)
    spread = np.sqrt(variance + float(eps))
    operands = dy, x, mean, scale / spread, np.zeros(width, FLOAT) if bias is None else bias
    dbias, weighted = summed(_SUMS[activation], rows, width, 2, 2 * x.size, *operands)
    dscale, dx = weighted / spread, empty(x.shape)
    offset, slope = dbias / rows, dscale / (spread * rows)
    _BACKWARD[activation, training](rows, 3 * x.size, width, *operands, offset, slope, dx)
    return dx, dscale, dbias


@serves("layer_norm")
def layer_norm(x: Floats, scale: Floats, bias: Floats | None, eps: float, centre: bool) -> Any:
    if not x.ndim or not shaped(x.shape[-1:], scale, bias):
        return NotImplemented
    rows, width = _as_matrix(x)
    y = empty(x.shape)
    _LAYER_FORWARD(rows, 4 * x.size, width, x, scale, bias, eps, bool(centre), y)
    return y


@serves("layer_norm_gradient")
def layer_norm_gradient(dy: Floats, x: Floats, scale: Floats, eps: float, centre: bool) -> Any:
    if not x.ndim or dy.shape != x.shape or scale.shape != x.shape[-1:]:
        return NotImplemented
    rows, width = _as_matrix(x)
    dx = empty(x.shape)
    operands = dy, x, scale, eps, bool(centre), dx
    return dx, *summed(_LAYER_BACKWARD, rows, width, 2, 6 * x.size, *operands)
