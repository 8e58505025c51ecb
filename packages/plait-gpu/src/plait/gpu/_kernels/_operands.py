"""Checking, laying out and making the arrays that a kernel works on."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from plait.devices import implements
from plait.devices.extend import is_half

from .._launch import LANES, STORED, WARPS, Array, Grid, launch, real_of

Implementation: TypeAlias = Callable[..., Any]

_ENOUGH_BLOCKS = 1024
_ROWS_OF_A_BLOCK = 16 * WARPS  # With fewer, a second launch to add the parts is not worth it.


def serves(name: str) -> Callable[[Implementation], Implementation]:
    """Register the launch of a kernel that takes parameters, after its input or cotangent.

    A layer with bfloat16 parameters computes in float32, so beside that they are widened.
    """

    def register(implementation: Implementation) -> Implementation:
        @functools.wraps(implementation)
        def widening(first: Array, *others: Any) -> Any:
            result = implementation(first, *others)
            if result is NotImplemented and getattr(first, "dtype", None) == np.float32:
                return implementation(first, *map(widened, others))
            return result

        return implements(name, device="gpu")(widening)

    return register


def widened(x: Any) -> Any:
    """Give an array of 16-bit floats in float32, and anything else as it is."""
    return x.astype(np.float32) if hasattr(x, "dtype") and is_half(x.dtype) else x


def narrowed(x: Array, like: Array) -> Array:
    """Give sums, which the kernels keep in ``real``, in the dtype of their terms."""
    return x if x.dtype == like.dtype else x.astype(like.dtype)


def are_served(first: Array, *others: Array | None) -> bool:
    """Tell whether these are arrays of one dtype that has kernels, and none is empty."""
    arrays = [first, *(x for x in others if x is not None)]
    if not all(hasattr(x, "data") and not isinstance(x, np.generic) for x in arrays):
        return False
    dtype = first.dtype
    return dtype.type.__name__ in STORED and all(x.dtype == dtype and x.size for x in arrays)


def are_reals(like: Array, *arrays: Array) -> bool:
    """Tell whether these are served, in the dtype in which the kernels compute with ``like``."""
    return are_served(*arrays) and arrays[0].dtype == real_of(like.dtype)


def have_shape(shape: tuple[int, ...], *arrays: Array | None) -> bool:
    """Tell whether nothing needs broadcasting, without which a kernel would read out of bounds."""
    return all(x is None or x.shape == shape for x in arrays)


def packed(x: Array | None) -> Array:
    """Give an array with its elements in row-major order, copying it only if need be."""
    return x if x is None or x.flags.c_contiguous else x.copy(order="C")


def empty(like: Array, shape: tuple[int, ...] | None = None, dtype: DTypeLike | None = None) -> Any:
    """Make a contiguous array on the card. CuPy would take a ``shape`` of ``()`` for None."""
    return np.empty_like(like, dtype, order="C", shape=shape)


def empty_reals(like: Array, shape: tuple[int, ...]) -> Array:
    """Make an array for sums or statistics, which 16 bits would not hold well."""
    return empty(like, shape, real_of(like.dtype))


def matrix(x: Array) -> Array:
    """Merge all axes but the last."""
    return x.reshape(-1, x.shape[-1])


def column_sums(
    path: str, terms: int, like: Array, *arguments: Any, shape: tuple[int, int] | None = None
) -> Array:
    """Run a kernel built on ``sum_columns``, giving reals of shape ``(terms, columns)``.

    The matrix has the given shape, or else that of ``matrix(like)``.
    """
    rows, columns = shape or (like.size // like.shape[-1], like.shape[-1])
    across = -(-columns // LANES)
    down = max(1, min(rows // _ROWS_OF_A_BLOCK, _ENOUGH_BLOCKS // across))
    parts = empty_reals(like, (down, terms, columns))
    launch(path, like.dtype, Grid((across, down), (LANES, WARPS)), parts, rows, columns, *arguments)
    return parts[0] if down == 1 else parts.sum(axis=0)
