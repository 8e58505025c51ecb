"""Optimiser steps, in place."""

import math
from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT
from .._runtime._launch import Routine
from ._operands import Array, as_floats, serves

_ADAM = Routine("optimisers.adam")
_MOMENTUM = Routine("optimisers.momentum")


def _step(routine: Routine, settings: tuple[float, ...], *lists: list[Array]) -> Any:
    """Run a routine over lists of parameters, gradients and states, or decline all of them."""
    parameters, gradients, *states = lists
    gradients = [as_floats(gradient) for gradient in gradients]
    if any(gradient is NotImplemented for gradient in gradients):
        return NotImplemented
    shapes = [gradient.shape for gradient in gradients]
    for written in (parameters, *states):
        usable = [
            x.shape
            for x in written
            if type(x) is np.ndarray and x.dtype == FLOAT and x.flags.carray
        ]
        if usable != shapes or len(written) != len(shapes):
            return NotImplemented

    sizes = [gradient.size for gradient in gradients]
    leaves = np.array([*sizes, *[id(x) for row in (parameters, gradients, *states) for x in row]])
    routine(sum(sizes), sum(sizes) * len(lists), len(sizes), leaves, *settings)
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
