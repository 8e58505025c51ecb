"""The step of an optimiser, with one launch for many leaves."""

import math
from typing import Any

import numpy as np

from plait.devices import implements

from .._launch import LANES, WARPS, Array, Grid, launch, structure
from ._operands import are_reals, empty, have_shape, packed

# These two are also in optimisers.cu.
_MOST_LEAVES = 64
_CHUNK = 2048
_FIELDS = 6

_ANY_REAL = np.dtype(np.float32)


@implements("adam_step", device="gpu")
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
    correction = math.sqrt(1 - beta2**t)
    size = lr * correction / (1 - beta1**t)
    settings = map(float, (size, beta1, beta2, eps * correction, 1 - lr * weight_decay))
    return _step("adam_step", [parameters, gradients, means, squares], *settings)


@implements("momentum_step", device="gpu")
def momentum_step(
    parameters: list[Array],
    gradients: list[Array],
    velocities: list[Array],
    lr: float,
    momentum: float,
    nesterov: bool,
) -> Any:
    settings = float(lr), float(momentum), bool(nesterov)
    return _step("momentum_step", [parameters, gradients, velocities], *settings)


@implements("queued_adam_step", device="gpu")
def queued_adam_step(allowed: Array, *arguments: Any) -> Any:
    *columns, lr, beta1, beta2, eps, weight_decay, t = arguments
    factors, betas = empty(lr, (3,)), (float(beta1), float(beta2))
    settings = lr, t, *betas, float(eps), float(weight_decay)
    launch("optimisers.adam_factors", _ANY_REAL, Grid((1,), (1,)), factors, *settings)
    return _step("queued_adam_step", columns, allowed, factors, *betas)


@implements("queued_momentum_step", device="gpu")
def queued_momentum_step(allowed: Array, *arguments: Any) -> Any:
    *columns, lr, momentum, nesterov = arguments
    return _step("queued_momentum_step", columns, allowed, lr, float(momentum), bool(nesterov))


def _step(name: str, columns: list[list[Array]], *settings: Any) -> Any:
    """Update every leaf, or decline before any has changed."""
    by_dtype: dict[Any, list[tuple[Array, ...]]] = {}
    for x, dx, *state in zip(*columns, strict=True):
        if not x.size:
            continue
        is_packed = all(array.flags.c_contiguous for array in (x, *state))
        # An optimiser widens a 16-bit parameter first, as its memory is in float32.
        if not (is_packed and are_reals(x, x, dx, *state) and have_shape(x.shape, dx, *state)):
            return NotImplemented
        by_dtype.setdefault(x.dtype, []).append((x, packed(dx), *state))
    for dtype, leaves in by_dtype.items():
        for start in range(0, len(leaves), _MOST_LEAVES):
            table, blocks = _tabulate(leaves[start : start + _MOST_LEAVES])
            launch(f"optimisers.{name}", dtype, Grid((blocks,), (LANES * WARPS,)), table, *settings)
    return None


def _tabulate(leaves: list[tuple[Array, ...]]) -> tuple[Array, int]:
    """Give the structure ``Leaves``, and the number of blocks that it needs."""
    rows, blocks = [], 0
    for arrays in leaves:
        size = arrays[0].size
        blocks += -(-size // _CHUNK)
        rows.append([blocks, size, *(array.data.ptr for array in arrays)])
    table = np.zeros((_MOST_LEAVES, _FIELDS), np.uint64)
    table[: len(rows), : len(rows[0])] = rows
    return structure(table), blocks
