"""Batch, group and layer normalisation."""

import numpy as np

from plait import rules

from .._kernels import _normalisation as kernels
from .._types import Array, Cotangents, Pullback


def scale_or_ones(scale: Array | None, x: Array) -> Array:
    """Give the kernels, which always scale, something to stand for a scale that is absent."""
    return _ones_for_channels(x) if scale is None else scale


@rules.non_differentiable
def _ones_for_channels(x: Array) -> Array:
    return np.ones_like(x, shape=x.shape[-1:])


def batch_norm_training(
    x: Array, scale: Array, bias: Array | None, eps: float, activation: str
) -> tuple[Array, Array, Array]:
    """Normalise by the batch's own statistics. Give the result, the mean and the variance.

    The statistics come back as constants, to be averaged into the running ones.
    """
    y, moments = _normalise_with_moments(x, scale, bias, eps, activation)
    mean, variance = rules.stop_gradient(moments)
    return y, mean, variance


@rules.primitive
def _normalise_with_moments(
    x: Array, scale: Array, bias: Array | None, eps: float, activation: str
) -> tuple[Array, Array]:
    mean, variance = kernels.channel_moments(x)
    y = kernels.batch_norm(x, mean, variance, scale, bias, eps, activation)
    return y, np.stack([mean, variance])


@rules.rrule(_normalise_with_moments)
def _normalise_with_moments_rule(
    x: Array, scale: Array, bias: Array | None, eps: float, activation: str
) -> tuple[tuple[Array, Array], Pullback]:
    mean, variance = kernels.channel_moments(x)
    arguments = x, mean, variance, scale, bias, eps, activation

    def pullback(cotangents: tuple[Array, Array]) -> Cotangents:
        dy, _ = cotangents  # The only caller stops the gradient of the moments.
        dx, dscale, dbias = kernels.batch_norm_gradient(dy, *arguments, True)
        return dx, dscale, dbias, lambda: _variance_cotangent(dscale, scale, variance, eps), None

    return (kernels.batch_norm(*arguments), np.stack([mean, variance])), pullback


@rules.primitive
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    bias: Array | None,
    eps: float,
    activation: str,
) -> Array:
    """Normalise by given statistics."""
    return kernels.batch_norm(x, mean, variance, scale, bias, eps, activation)


@rules.rrule(batch_norm)
def batch_norm_rule(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array,
    bias: Array | None,
    eps: float,
    activation: str,
) -> tuple[Array, Pullback]:
    arguments = x, mean, variance, scale, bias, eps, activation

    def pullback(dy: Array) -> Cotangents:
        dx, dscale, dbias = kernels.batch_norm_gradient(dy, *arguments, False)

        def dvariance() -> Array:
            return _variance_cotangent(dscale, scale, variance, eps)

        return (
            dx,
            lambda: -dbias * scale / np.sqrt(variance + eps),
            dvariance,
            dscale,
            dbias,
            dvariance,
            None,
        )

    return kernels.batch_norm(*arguments), pullback


def _variance_cotangent(dscale: Array, scale: Array, variance: Array, eps: float) -> Array:
    """Give the cotangent of ``variance + eps``, which once summed is also that of ``eps``."""
    return -dscale * scale / (2 * (variance + eps))


@rules.primitive
def group_norm(
    x: Array, scale: Array, bias: Array | None, groups: int, eps: float, activation: str
) -> Array:
    """Normalise ``(batch, places, channels)`` over the places and each run of channels."""
    return kernels.group_norm(x, scale, bias, groups, eps, activation)[0]


@rules.rrule(group_norm)
def group_norm_rule(
    x: Array, scale: Array, bias: Array | None, groups: int, eps: float, activation: str
) -> tuple[Array, Pullback]:
    settings = scale, bias, groups, eps, activation
    y, mean, variance = kernels.group_norm(x, *settings)

    def pullback(dy: Array) -> Cotangents:
        dx, dscale, dbias = kernels.group_norm_gradient(dy, x, mean, variance, *settings)
        return (
            dx,
            dscale,
            dbias,
            None,
            lambda: _variance_cotangent(dscale, scale, variance, eps),
            None,
        )

    return y, pullback


@rules.primitive
def layer_norm(x: Array, scale: Array, bias: Array | None, eps: float, centre: bool) -> Array:
    """Normalise along the last axis."""
    return kernels.layer_norm(x, scale, bias, eps, centre)


@rules.rrule(layer_norm)
def layer_norm_rule(
    x: Array, scale: Array, bias: Array | None, eps: float, centre: bool
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        def deps() -> Array:
            normal, spread = kernels.standardised(x, eps, centre)
            return -dy * scale * normal / (2 * spread * spread)

        return *kernels.layer_norm_gradient(dy, x, scale, eps, centre), deps, None

    return kernels.layer_norm(x, scale, bias, eps, centre), pullback
