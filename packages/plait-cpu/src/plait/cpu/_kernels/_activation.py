"""Activations, alone and after a product."""

from typing import Any

from plait.devices.extend import activations

from .._runtime._buffers import empty
from .._runtime._launch import Variants
from ._contraction import NO_FLOOR
from ._operands import Array, Floats, serves
from ._sums import summed

_FORWARD = Variants("activation.forward")
_BACKWARD = Variants("activation.backward")
_WITH_SUMS = Variants("activation.backward_with_sums")


def floor_of(name: str) -> float:
    """Give the floor by which a product applies relu as it writes its result."""
    return 0.0 if name == "relu" else NO_FLOOR


def finish(z: Array, name: str, keep: bool) -> tuple[Array, Array | None]:
    """Give ``(y, z)`` as "dense" does, from a new product that had the floor of `floor_of`."""
    if name in ("identity", "relu"):
        return z, None
    kept = z if keep and activations[name].keeps_input(False) else None
    y = z if kept is None else empty(z.shape)
    _FORWARD[name](z.size, 4 * z.size, z, y)
    return y, kept


@serves("activation")
def activation(x: Floats, name: str) -> Any:
    if name == "identity" or name not in activations or not x.ndim:
        return NotImplemented
    y = empty(x.shape)
    _FORWARD[name](x.size, 2 * x.size, x, y)
    return y


@serves("activation_gradient")
def activation_gradient(dy: Floats, x: Floats | None, y: Floats | None, name: str) -> Any:
    if name == "identity" or name not in activations or not dy.ndim:
        return NotImplemented
    kept = x if activations[name].keeps_input(False) else y
    if kept is None or kept.shape != dy.shape:
        return NotImplemented
    dx = empty(dy.shape)
    _BACKWARD[name](dy.size, 3 * dy.size, dy, kept, dx)
    return dx


@serves("bias_activation_gradient")
def bias_activation_gradient(dy: Floats, z: Floats | None, y: Floats | None, name: str) -> Any:
    if name not in activations or not dy.ndim:
        return NotImplemented
    kept = dy if name == "identity" else z if activations[name].keeps_input(False) else y
    if kept is None or kept.shape != dy.shape:
        return NotImplemented
    dz = dy if name == "identity" else empty(dy.shape)
    width, work = dy.shape[-1], dy.size * (1 if name == "identity" else 3)
    (dbias,) = summed(_WITH_SUMS[name], dy.size // width, width, 1, work, dy, kept, dz)
    return dz, dbias
