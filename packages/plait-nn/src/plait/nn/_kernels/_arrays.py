"""Small steps that several portable kernels share."""

import math

import numpy as np

from .._types import Array


def rows(x: Array) -> Array:
    """Merge all axes but the last."""
    return x if x.ndim == 2 else np.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def times_matrix(x: Array, matrix: Array) -> Array:
    """Give ``x @ matrix`` as one large product, where NumPy would make many small ones."""
    if x.ndim <= 2:
        return x @ matrix
    return np.reshape(rows(x) @ matrix, (*x.shape[:-1], matrix.shape[1]))


def channel_sums(x: Array) -> Array:
    """Sum all axes but the last, one at a time, which is faster and rounds less than at once."""
    if x.ndim == 1:
        return np.copy(x)
    total = widened(x)
    while total.ndim > 1:
        total = np.sum(total, axis=0)
    return narrowed(total, x)


def widened(x: Array) -> Array:
    """Give half precision as single, in which sums neither overflow nor stall at 2,048 terms."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def narrowed(x: Array, like: Array) -> Array:
    """Undo `widened`."""
    return x if x.dtype == like.dtype else x.astype(like.dtype)
