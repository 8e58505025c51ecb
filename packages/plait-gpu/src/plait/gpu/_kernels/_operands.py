"""Checking, laying out and making the arrays that a kernel works on."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._launch import LANES, REALS, WARPS, Array, Grid, launch

_ENOUGH_BLOCKS = 1024
_ROWS_OF_A_BLOCK = 16 * WARPS  # With fewer, a second launch to add the parts is not worth it.


def are_served(first: Array, *others: Array | None) -> bool:
    """Tell whether these are arrays of one dtype that has kernels, and none is empty."""
    arrays = [first, *(x for x in others if x is not None)]
    if not all(hasattr(x, "data") and not isinstance(x, np.generic) for x in arrays):
        return False
    return first.dtype in REALS and all(x.dtype == first.dtype and x.size for x in arrays)


def have_shape(shape: tuple[int, ...], *arrays: Array | None) -> bool:
    """Tell whether nothing needs broadcasting, without which a kernel would read out of bounds."""
    return all(x is None or x.shape == shape for x in arrays)


def packed(x: Array | None) -> Array:
    """Give an array with its elements in row-major order, copying it only if need be."""
    return x if x is None or x.flags.c_contiguous else x.copy(order="C")


def empty(like: Array, shape: tuple[int, ...] | None = None, dtype: DTypeLike | None = None) -> Any:
    """Make a contiguous array on the card. CuPy would take a ``shape`` of ``()`` for None."""
    return np.empty_like(like, dtype, order="C", shape=shape)


def matrix(x: Array) -> Array:
    """Merge all axes but the last."""
    return x.reshape(-1, x.shape[-1])


def column_sums(path: str, terms: int, like: Array, *arguments: Any) -> Array:
    """Run a kernel built on ``sum_columns`` over such a matrix, giving ``(terms, columns)``."""
    columns = like.shape[-1]
    rows, across = like.size // columns, -(-columns // LANES)
    down = max(1, min(rows // _ROWS_OF_A_BLOCK, _ENOUGH_BLOCKS // across))
    parts = empty(like, (down, terms, columns))
    launch(path, like.dtype, Grid((across, down), (LANES, WARPS)), parts, rows, columns, *arguments)
    return parts[0] if down == 1 else parts.sum(axis=0)
