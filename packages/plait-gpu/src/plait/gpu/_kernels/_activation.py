"""Activations, alone and with the bias of a product."""

from typing import Any

from plait.devices import implements
from plait.devices.extend import activations

from .._activations import number_of
from .._launch import Array, launch, over_elements
from ._operands import are_served, column_sums, empty, have_shape, narrowed, packed


def _needs_input(name: str, like: Array) -> bool:
    return name in activations and activations[name].keeps_input(getattr(like, "itemsize", 0) == 8)


@implements("activation", device="gpu")
def activation(x: Array, name: str) -> Any:
    if name == "identity" or name not in activations or not are_served(x):
        return NotImplemented
    y, grid = empty(x), over_elements(x.size)
    launch("activation.activation", x.dtype, grid, y, packed(x), x.size, number_of(name))
    return y


@implements("activation_gradient", device="gpu")
def activation_gradient(dy: Array, x: Array | None, y: Array | None, name: str) -> Any:
    seen = x if _needs_input(name, dy) else y
    if seen is None or name == "identity":
        return NotImplemented
    if not (name in activations and are_served(dy, seen) and have_shape(dy.shape, seen)):
        return NotImplemented
    dx = empty(dy)
    arguments = dx, packed(dy), packed(seen), dy.size, number_of(name)
    launch("activation.activation_gradient", dy.dtype, over_elements(dy.size), *arguments)
    return dx


@implements("bias_activation_gradient", device="gpu")
def bias_activation_gradient(dy: Array, z: Array | None, y: Array | None, activation: str) -> Any:
    seen = z if _needs_input(activation, dy) else y
    if seen is None and activation != "identity":
        return NotImplemented
    if not (activation in activations and are_served(dy, seen) and have_shape(dy.shape, seen)):
        return NotImplemented
    dz = None if activation == "identity" else empty(dy)
    arguments = dz, packed(dy), packed(seen), number_of(activation)
    dbias = column_sums("activation.bias_activation_gradient", 1, dy, *arguments)[0]
    return dy if dz is None else dz, narrowed(dbias, dy)


def finish(z: Array, bias: Array | None, activation: str, keep: bool) -> tuple[Array, Array | None]:
    """Give the ``(y, z)`` of "dense" and "conv" from their product, which this overwrites."""
    if bias is None and activation == "identity":
        return z, None
    y = empty(z) if keep and _needs_input(activation, z) else z
    arguments = y, z, packed(bias), z.size, z.shape[-1], number_of(activation)
    launch("activation.bias_activation", z.dtype, over_elements(z.size), *arguments)
    return y, None if y is z else z
