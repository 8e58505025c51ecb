"""Whole steps over lists of parameters, in place, which a device can do in one pass."""

import math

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
    correction = math.sqrt(1 - beta2**t)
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
