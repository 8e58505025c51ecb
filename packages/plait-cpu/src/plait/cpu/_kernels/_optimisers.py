"""Optimiser steps, in place."""

import itertools
import math
import operator
from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT
from .._runtime._launch import Launcher, routine
from ._operands import Array, serves

_ADAM = routine("optimisers.adam")
_MOMENTUM = routine("optimisers.momentum")
_LAYOUT = operator.attrgetter("shape", "dtype", "flags.carray")


def _step(launch: Launcher, settings: tuple[float, ...], *lists: list[Array]) -> Any:
    """Run a routine over lists of parameters, gradients and states, or decline all of them."""
    parameters, gradients, *states = lists
    written = [*parameters, *itertools.chain(*states)]
    if set(map(type, [*gradients, *written])) != {np.ndarray}:
        return NotImplemented
    layouts = list(map(_LAYOUT, parameters))
    if any(each[1:] != (FLOAT, True) for each in layouts):
        return NotImplemented
    if list(map(_LAYOUT, written[len(layouts) :])) != layouts * len(states):
        return NotImplemented
    if list(map(_LAYOUT, gradients)) != layouts:
        gradients = [each if each.flags.carray else each.copy() for each in gradients]
        if list(map(_LAYOUT, gradients)) != layouts:
            return NotImplemented

    sizes = [x.size for x in parameters]
    leaves = np.array([*sizes, *map(id, gradients), *map(id, written)], np.int64)
    launch(sum(sizes), sum(sizes) * len(lists), len(sizes), leaves, *settings)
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
