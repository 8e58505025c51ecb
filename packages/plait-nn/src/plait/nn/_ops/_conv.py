"""Convolution and its transpose."""

from typing import TypeAlias

from plait import rules

from .._kernels import _conv as kernels
from .._types import Array, Cotangents, Padding, Pullback, Sizes
from ._dense import NEED_NO_INPUT, finish_pullback

Geometry: TypeAlias = tuple[Sizes, Padding, Sizes, int]  # Stride, padding, dilation and groups.


@rules.primitive
def conv(x: Array, weight: Array, bias: Array | None, geometry: Geometry, activation: str) -> Array:
    """Give the activation of a cross-correlation plus a bias."""
    return kernels.conv(x, weight, bias, *geometry, activation, False)[0]


@rules.rrule(conv)
def conv_rule(
    x: Array, weight: Array, bias: Array | None, geometry: Geometry, activation: str
) -> tuple[Array, Pullback]:
    if activation in NEED_NO_INPUT:
        y, z = conv(x, weight, bias, geometry, activation), None
    else:
        y, z = kernels.conv(x, weight, bias, *geometry, activation, True)
    unfinish = finish_pullback(y, z, bias, activation)

    def pullback(dy: Array) -> Cotangents:
        dz, dbias = unfinish(dy)
        return (
            lambda: conv_transposed(dz, weight, x.shape, geometry),
            lambda: kernels.conv_weight_gradient(dz, x, weight.shape[:-2], *geometry),
            dbias,
            None,
            None,
        )

    return y, pullback


@rules.primitive
def conv_transposed(x: Array, weight: Array, shape: Sizes, geometry: Geometry) -> Array:
    """Apply the transpose of the convolution that takes arrays of ``shape`` to those of ``x``."""
    return kernels.conv_input_gradient(x, weight, shape, *geometry)


@rules.rrule(conv_transposed)
def conv_transposed_rule(
    x: Array, weight: Array, shape: Sizes, geometry: Geometry
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: conv(dy, weight, None, geometry, "identity"),
            lambda: kernels.conv_weight_gradient(x, dy, weight.shape[:-2], *geometry),
            None,
            None,
        )

    return conv_transposed(x, weight, shape, geometry), pullback
