"""Optimiser steps, in place."""

import math
from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT
from .._runtime._launch import Launcher, routine
from ._operands import Array, serves

_ADAM = routine("optimisers.adam")
_MOMENTUM = routine("optimisers.momentum")
_MEASURE = routine("arrays.measure")


def _step(launch: Launcher, settings: tuple[float, ...], *lists: list[Any]) -> Any:
    """Run a routine over lists of gradients, parameters and states, or decline all of them."""
    count = len(lists[0])
    if not count or {*map(len, lists)} != {count}:
        return NotImplemented
    table, size = _measured(lists)
    if size < 0:
        lists = [*map(_dense, lists[0])], *([*map(_canonical, each)] for each in lists[1:])
        table, size = _measured(lists)
        if size < 0:
            return NotImplemented
    launch(size, size * len(lists), count, table, *settings)
    return None


def _measured(lists: tuple[list[Any], ...]) -> tuple[Array, int]:
    """Give the table of leaves that a routine takes, and their size, or -1 if any is unfit."""
    count = len(lists[0])
    words = [0] * count
    for arrays in lists:
        words += map(id, arrays)
    words.append(0)
    table = np.fromiter(words, np.int64, len(words))
    _MEASURE(count, 0, len(lists), id(np.ndarray), id(FLOAT), table)
    return table, table.item(-1)


def _canonical(x: Any) -> Any:
    """An array that was unpickled has a dtype that is equal to float32, but another object."""
    return x.view(FLOAT) if type(x) is np.ndarray and x.dtype == FLOAT else x


def _dense(x: Any) -> Any:
    return _canonical(x.copy() if type(x) is np.ndarray and not x.flags.carray else x)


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
    return _step(_ADAM, settings, gradients, parameters, means, squares)


@serves("momentum_step")
def momentum_step(
    parameters: list[Array],
    gradients: list[Array],
    velocities: list[Array],
    lr: float,
    momentum: float,
    nesterov: bool,
) -> Any:
    return _step(_MOMENTUM, (lr, momentum, bool(nesterov)), gradients, parameters, velocities)
