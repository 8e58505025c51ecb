"""Reshaping, summing and widening arrays, as several kernels and layers do."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from plait import functors, rules
from plait.devices.extend import convert, is_half
from plait.rules.arrays import conform
from plait.rules.engine import inspection

from ._types import Array, Pullback

_SHORT = 512  # Along so few terms, NumPy's own sum is accurate, and the quickest.


def rows(x: Array) -> Array:
    """Merge all axes but the last."""
    return x if x.ndim == 2 else np.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def times_matrix(x: Array, matrix: Array) -> Array:
    """Give ``x @ matrix`` as one large product, where NumPy would make many small ones."""
    if x.ndim <= 2:
        return x @ matrix
    return np.reshape(rows(x) @ matrix, (*x.shape[:-1], matrix.shape[1]))


@rules.primitive
def channel_sums(x: Array) -> Array:
    """Sum all axes but the last, one at a time, which is faster and rounds less than at once."""
    if x.ndim == 1:
        return np.copy(x)
    total = widened(x)
    while total.ndim > 1:
        total = sums(total, 0)[0]
    return narrowed(total, x)


@rules.rrule(channel_sums)
def channel_sums_rule(x: Array) -> tuple[Array, Pullback]:
    shape = x.shape
    return channel_sums(x), lambda dy: (np.broadcast_to(dy, shape),)


def sums(x: Array, axis: int | tuple[int, ...] | None) -> Array:
    """Sum some axes to size 1, in at least single precision, and without drift if they are long."""
    dtype = np.promote_types(x.dtype, np.float32)
    if type(axis) is int and x.ndim and (x.shape[axis] <= _SHORT or _is_along_memory(x, axis)):
        return x.sum(axis=axis, keepdims=True, dtype=dtype)
    axes = range(x.ndim) if axis is None or not x.ndim else normalize_axis_tuple(axis, x.ndim)
    shape = tuple([1 if at in axes else size for at, size in enumerate(x.shape)])
    return conform(x if x.dtype == dtype else x.astype(dtype), shape, dtype)


def _is_along_memory(x: Array, axis: int) -> bool:
    """NumPy sums such an axis in pairs, which is accurate however long it is."""
    return type(x) is np.ndarray and x.strides[axis] == x.itemsize


def means(x: Array, axis: int) -> Array:
    """Average one axis to size 1, as `sums` sums it."""
    return sums(x, axis) / x.shape[axis]


def widened(x: Array) -> Array:
    """Give half precision as single, in which sums neither overflow nor stall at 2,048 terms."""
    return convert(x, np.float32) if _is_half(x) else x


def narrowed(x: Array, like: Array) -> Array:
    """Undo `widened`, but for bfloat16, in which only parameters are kept."""
    if x.dtype == like.dtype:
        return x
    return convert(x, working_dtype(like)) if _is_half(like) else x.astype(like.dtype)


def working_dtype(parameter: Array) -> Any:
    """Give the dtype in which a layer computes with this parameter."""
    return np.dtype(np.float32) if is_bfloat16(parameter) else parameter.dtype


@inspection
def is_bfloat16(x: Array) -> bool:
    return functors.is_bfloat16(x.dtype)


@inspection
def _is_half(x: Array) -> bool:
    return is_half(x.dtype)
