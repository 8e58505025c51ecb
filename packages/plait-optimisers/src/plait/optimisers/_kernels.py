"""Whole steps over lists of parameters, in place, which a device can do in one pass."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import devices

from ._arrays import quietly
from ._rule import Array


@devices.kernel("adam_step")
@quietly
def adam_step(
    parameters: list[Array],
    gradients: list[Array],
    means: list[Array],
    squares: list[Array],
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    t: int,
) -> None:
    """Take step number ``t``, counted from 1, of Adam with decoupled weight decay."""
    correction = (np.sqrt if hasattr(t, "dtype") else math.sqrt)(1 - beta2**t)
    size = lr * correction / (1 - beta1**t)
    for x, dx, mean, square in zip(parameters, gradients, means, squares, strict=True):
        mean *= beta1
        mean += (1 - beta1) * dx
        square *= beta2
        square += (1 - beta2) * dx * dx
        if weight_decay:
            x *= 1 - lr * weight_decay
        x -= size * mean / (np.sqrt(square) + eps * correction)


@devices.kernel("momentum_step")
@quietly
def momentum_step(
    parameters: list[Array],
    gradients: list[Array],
    velocities: list[Array],
    lr: float,
    momentum: float,
    nesterov: bool,
) -> None:
    """Take a step of gradient descent with classical or Nesterov momentum."""
    for x, dx, velocity in zip(parameters, gradients, velocities, strict=True):
        velocity *= momentum
        velocity += dx
        x -= lr * (dx + momentum * velocity if nesterov else velocity)


@devices.kernel("descend_rows")
@quietly
def descend_rows(table: Array, ids: Array, gradient: Array, lr: float) -> None:
    """Take a step of gradient descent in some distinct rows of a table."""
    table[ids] -= lr * gradient


@devices.kernel("queued_adam_step")
def queued_adam_step(allowed: Array, *arguments: Any) -> None:
    """Do as `adam_step` if ``allowed`` is true. It, ``lr`` and ``t`` are arrays of no dimensions.

    ``lr`` and ``t`` are float64. The host must read none of the three.
    """
    _step_if(allowed, adam_step.portable, arguments[:4], arguments[4:])


@devices.kernel("queued_momentum_step")
def queued_momentum_step(allowed: Array, *arguments: Any) -> None:
    """Do as `momentum_step` if ``allowed`` is true. See `queued_adam_step`."""
    _step_if(allowed, momentum_step.portable, arguments[:3], arguments[3:])


def _step_if(
    allowed: Array, step: Callable[..., None], columns: tuple[Any, ...], settings: tuple[Any, ...]
) -> None:
    for x, dx, *memory in zip(*columns, strict=True):
        new_x, *new_memory = [array.copy() for array in (x, *memory)]
        step([new_x], [dx], *([array] for array in new_memory), *settings)
        for array, new in zip((x, *memory), (new_x, *new_memory), strict=True):
            np.copyto(array, new, where=allowed)


def take_adam_step(allowed: Array, *arguments: Any) -> None:
    """Call the kernel for a plain step, in which ``allowed`` is None, or for a queued one."""
    if allowed is None:
        return adam_step(*arguments)
    return queued_adam_step(allowed, *arguments)


def take_momentum_step(allowed: Array, *arguments: Any) -> None:
    """See `take_adam_step`."""
    if allowed is None:
        return momentum_step(*arguments)
    return queued_momentum_step(allowed, *arguments)
