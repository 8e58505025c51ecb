"""The functions that repeat elements, or a whole array."""

import math
from typing import Any

import numpy as np

from ..._cotangents import conform
from ..._define import composite, rrule
from ..._types import Array, Cotangents, Pullback
from .._arguments import beside, ensure_array, shape_of
from ._gathering import cotangent_of_take


@rrule(np.repeat, linear=1)
def repeat_rule(a: Array, repeats: Any, axis: int | None = None) -> tuple[Array, Pullback]:
    shape = shape_of(a)

    def pullback(dy: Array) -> Cotangents:
        at = (axis or 0) % dy.ndim
        size = math.prod(shape) if axis is None or not shape else shape[at]
        if np.ndim(repeats):
            sources = np.repeat(np.arange(size), repeats)
            return cotangent_of_take(dy, sources, shape, axis), None, None
        copies = np.reshape(dy, (*dy.shape[:at], size, int(repeats), *dy.shape[at + 1 :]))
        one_copy = (*dy.shape[:at], size, 1, *dy.shape[at + 1 :])
        return np.reshape(conform(copies, one_copy, dy.dtype), shape), None, None

    return np.repeat(a, repeats, axis), pullback


@rrule(np.tile, linear=1)
def tile_rule(A: Array, reps: Any) -> tuple[Array, Pullback]:
    shape, counts = shape_of(A), tuple(np.ravel(reps).tolist())

    def pullback(dy: Array) -> Cotangents:
        pairs = zip(*[(1,) * (dy.ndim - len(x)) + x for x in (counts, shape)], strict=True)
        tiles = np.reshape(dy, [size for pair in pairs for size in pair])
        one_tile = tuple([size if at % 2 else 1 for at, size in enumerate(tiles.shape)])
        return np.reshape(conform(tiles, one_tile, dy.dtype), shape), None

    return np.tile(A, reps), pullback


@composite(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    if not np.size(a):
        return np.zeros_like(a, shape=new_shape)
    return np.take(a, beside(a, np.resize(np.arange(np.size(a)), new_shape)))


@composite(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    vectors, rank = [ensure_array(x) for x in xi], len(xi)
    axes = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else range(rank)
    sizes = [vectors[at].size for at in axes]
    grids = []
    for x, axis in zip(vectors, axes, strict=True):
        line = np.reshape(x, [x.size if at == axis else 1 for at in range(rank)])
        if sparse:
            grids.append(np.copy(line, order="C") if copy else line)
        elif copy:
            grids.append(np.tile(line, [1 if at == axis else n for at, n in enumerate(sizes)]))
        else:
            grids.append(np.broadcast_to(line, sizes))
    return tuple(grids)
