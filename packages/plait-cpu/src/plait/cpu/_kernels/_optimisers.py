"""Optimiser steps, in place."""

import math
from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT
from .._runtime._launch import Launcher, routine
from ._operands import Array, as_floats, serves

_ADAM = routine("optimisers.adam")
_MOMENTUM = routine("optimisers.momentum")


def _step(launch: Launcher, settings: tuple[float, ...], *lists: list[Array]) -> Any:
    """Run a routine over lists of parameters, gradients and states, or decline all of them."""
    parameters, gradients, *states = lists
    gradients = [as_floats(gradient) for gradient in gradients]
    leaves: list[int] = []
    for gradient, *written in zip(gradients, parameters, *states, strict=True):
        if gradient is NotImplemented:
            return NotImplemented
        shape = gradient.shape
        for x in written:
            if type(x) is not np.ndarray or x.dtype != FLOAT or x.shape != shape:
                return NotImplemented
            if not x.flags.carray:
                return NotImplemented
        leaves += gradient.size, id(gradient), *map(id, written)

    size = sum(leaves[:: len(lists) + 1])
    launch(size, size * len(lists), len(gradients), np.array(leaves, np.int64), *settings)
    return None


@serves("adam_step")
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
) -> Any:
    rate, correction = lr / (1 - beta1**t), 1 / math.sqrt(1 - beta2**t)
    settings = beta1, 1 - beta1, beta2, 1 - beta2, 1 - lr * weight_decay, rate, correction, eps
    return _step(_ADAM, settings, parameters, gradients, means, squares)


@serves("momentum_step")
def momentum_step(
    parameters: list[Array],
    gradients: list[Array],
    velocities: list[Array],
    lr: float,
    momentum: float,
    nesterov: bool,
) -> Any:
    return _step(_MOMENTUM, (lr, momentum, bool(nesterov)), parameters, gradients, velocities)
