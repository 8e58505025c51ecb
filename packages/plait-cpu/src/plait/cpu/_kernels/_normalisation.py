"""Batch and layer normalisation."""

from typing import Any

import numpy as np

from plait.devices.extend import activations

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import Variants, routine
from ._operands import Array, Floats, Statistics, serves, shaped
from ._sums import in_parts, summed

_MOMENTS = routine("batch_norm.moments")
_MERGE_MOMENTS = routine("batch_norm.merge_moments")
_COEFFICIENTS = routine("batch_norm.coefficients")
_MERGE_SUMS = routine("batch_norm.merge_sums")
_FORWARD = Variants("batch_norm.forward")
_SUMS = Variants("batch_norm.backward_sums")
_BACKWARD = Variants("batch_norm.backward")
_LAYER_FORWARD = routine("layer_norm.forward")
_LAYER_BACKWARD = routine("layer_norm.backward")


def _as_matrix(x: Array) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


def _vectors(count: int, width: int) -> list[Array]:
    return [np.empty(width, FLOAT) for _ in range(count)]


@serves("channel_moments", statistics=(0, 1))
def channel_moments(x: Floats) -> Any:
    if x.ndim < 2:
        return NotImplemented
    rows, width = _as_matrix(x)
    results = in_parts(_MOMENTS, rows, width, 2, 2 * x.size, x)
    mean, variance = _vectors(2, width)
    _MERGE_MOMENTS(width, 0, len(results), rows, results, x, mean, variance)
    return mean, variance


@serves("batch_norm")
def batch_norm(
    x: Floats,
    mean: Statistics,
    variance: Statistics,
    scale: Floats,
    bias: Floats | None,
    eps: float,
    activation: str,
) -> Any:
    if (
        not x.ndim
        or not shaped(x.shape[-1:], mean, variance, scale, bias)
        or activation not in activations
    ):
        return NotImplemented
    rows, width = _as_matrix(x)
    (gain, shift), y = _vectors(2, width), empty(x.shape)
    _COEFFICIENTS(width, 0, variance, scale, bias, eps, gain, shift)
    _FORWARD[activation](rows, 2 * x.size, width, x, mean, gain, shift, y)
    return y


@serves("batch_norm_gradient")
def batch_norm_gradient(
    dy: Floats,
    x: Floats,
    mean: Statistics,
    variance: Statistics,
    scale: Floats,
    bias: Floats | None,
    eps: float,
    activation: str,
    training: bool,
) -> Any:
    if not x.ndim or dy.shape != x.shape or activation not in activations:
        return NotImplemented
    if not shaped(x.shape[-1:], mean, variance, scale, bias):
        return NotImplemented
    rows, width = _as_matrix(x)
    (gain, shift, dscale, dbias, offset, slope), dx = _vectors(6, width), empty(x.shape)
    _COEFFICIENTS(width, 0, variance, scale, bias, eps, gain, shift)
    operands = dy, x, mean, gain, shift
    sums = in_parts(_SUMS[activation], rows, width, 2, 2 * x.size, *operands)
    _MERGE_SUMS(width, 0, len(sums), rows, sums, variance, eps, dscale, dbias, offset, slope)
    _BACKWARD[activation, bool(training)](rows, 3 * x.size, width, *operands, offset, slope, dx)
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
