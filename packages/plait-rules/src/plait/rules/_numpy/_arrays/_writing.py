"""The functions that write into an array, each as ``x[index] = values``."""

from typing import Any

import numpy as np

from ..._define import composite
from ..._stop_gradient import stop_gradient
from ..._types import Array
from .._arguments import beside, dtype_of, shape_of
from ._conversion import converted
from ._gathering import index_along_axis, integer_indices, unflattened


def _put(a: Array, positions: Array, values: Array) -> None:
    """Write values, repeated as often as needed, at positions in the flattened array."""
    if not np.size(values) or not positions.size:
        return
    if shape_of(values):
        values = np.resize(values, positions.size)
    if a.ndim:
        a[unflattened(beside(a, positions), a.shape)] = values
    else:
        a[None][positions] = values


def _masked_positions(mask: Array, a: Array) -> Array:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(mask)


@composite(np.copyto)
def copyto(dst: Any, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    sample = np.zeros((), dtype_of(src)) if hasattr(src, "dtype") else stop_gradient(src)
    np.copyto(np.empty((), dst.dtype), sample, casting=casting)  # NumPy judges the cast.
    dst[...] = src if where is True else np.where(where, converted(src, dst.dtype), dst)


@composite(np.put)
def put(a: Any, ind: Any, v: Array, mode: Any = "raise") -> None:
    np.take(np.zeros(1), 0, mode=mode)  # NumPy checks the mode.
    positions = np.ravel(integer_indices(ind, a.size, mode))
    if np.any((positions < -a.size) | (positions >= a.size)):
        raise IndexError(f"An index is out of bounds for an array of size {a.size}.")
    _put(a, positions, v)


@composite(np.place)
def place(arr: Any, mask: Array, vals: Array) -> None:
    positions = _masked_positions(mask, arr)
    if positions.size and not np.size(vals):
        raise ValueError("Cannot insert from an empty array!")
    _put(arr, positions, vals)


@composite(np.putmask)
def putmask(a: Any, mask: Array, values: Array) -> None:
    positions = _masked_positions(mask, a)
    _put(a, positions, np.take(values, positions % values.size) if np.size(values) > 1 else values)


@composite(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Array, axis: int | None) -> None:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    if axis is None:
        put(arr, indices, np.broadcast_to(values, indices.shape))
    else:
        arr[index_along_axis(indices, arr.shape, axis)] = values


@composite(np.fill_diagonal)
def fill_diagonal(a: Any, val: Array, wrap: bool = False) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    width = a.shape[1]
    step = sum([width**power for power in range(a.ndim)])
    end = a.size if wrap else min(a.size, width**a.ndim)
    _put(a, np.arange(0, end, step), val)
