"""Activations, alone and after a product."""

from typing import Any

from .._runtime._buffers import empty
from .._runtime._launch import routine
from ._contraction import NO_FLOOR
from ._operands import Array, Floats, serves
from ._sums import summed

NEEDS_INPUT = frozenset({"gelu", "gelu_tanh", "silu"})
NAMES = NEEDS_INPUT | {"identity", "relu", "tanh", "sigmoid"}

_FORWARD = {name: routine("activation.forward", name) for name in NAMES}
_BACKWARD = {name: routine("activation.backward", name) for name in NAMES}
_WITH_SUMS = {name: routine("activation.backward_with_sums", name) for name in NAMES}


def floor_of(name: str) -> float:
    """Give the floor by which a product applies relu as it writes its result."""
    return 0.0 if name == "relu" else NO_FLOOR


def finish(z: Array, name: str, keep: bool) -> tuple[Array, Array | None]:
    """Give ``(y, z)`` as "dense" does, from a new product that had the floor of `floor_of`."""
    if name in ("identity", "relu"):
        return z, None
    kept = z if keep and name in NEEDS_INPUT else None
    y = z if kept is None else empty(z.shape)
    _FORWARD[name](z.size, 4 * z.size, z, y)
    return y, kept


@serves("activation")
def activation(x: Floats, name: str) -> Any:
    if name == "identity" or name not in NAMES or not x.ndim:
        return NotImplemented
    y = empty(x.shape)
    _FORWARD[name](x.size, 2 * x.size, x, y)
    return y


@serves("activation_gradient")
def activation_gradient(dy: Floats, x: Floats | None, y: Floats | None, name: str) -> Any:
    kept = x if name in NEEDS_INPUT else y
    if name == "identity" or name not in NAMES or not dy.ndim:
        return NotImplemented
    if kept is None or kept.shape != dy.shape:
        return NotImplemented
    dx = empty(dy.shape)
    _BACKWARD[name](dy.size, 3 * dy.size, dy, kept, dx)
    return dx


@serves("bias_activation_gradient")
def bias_activation_gradient(dy: Floats, z: Floats | None, y: Floats | None, name: str) -> Any:
    kept = dy if name == "identity" else z if name in NEEDS_INPUT else y
    if name not in NAMES or not dy.ndim or kept is None or kept.shape != dy.shape:
        return NotImplemented
    dz = dy if name == "identity" else empty(dy.shape)
    width, work = dy.shape[-1], dy.size * (1 if name == "identity" else 3)
    (dbias,) = summed(_WITH_SUMS[name], dy.size // width, width, 1, work, dy, kept, dz)
    return dz, dbias
