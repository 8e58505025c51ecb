"""The functions of the main namespace that `numpy.linalg` offers again, in a stricter form."""

from typing import Any

import numpy as np

from ..._define import composite
from ..._types import Array


@composite(np.linalg.matmul)
def matmul(x1: Array, x2: Array) -> Array:
    return np.matmul(x1, x2)


@composite(np.linalg.tensordot)
def tensordot(x1: Array, x2: Array, *, axes: Any = 2) -> Array:
    return np.tensordot(x1, x2, axes)


@composite(np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    return np.vecdot(x1, x2, axis=axis)  # type: ignore[call-overload]


@composite(np.linalg.outer)
def outer(x1: Array, x2: Array) -> Array:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"linalg.outer takes vectors, and got {np.shape(x1)} and {np.shape(x2)}.")
    return np.outer(x1, x2)


@composite(np.linalg.cross)
def cross(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError(f"linalg.cross takes 3-vectors, and got {x1.shape} and {x2.shape}.")
    return np.cross(x1, x2, axis=axis)


@composite(np.linalg.trace)
def trace(x: Array, *, offset: int = 0, dtype: Any = None) -> Array:
    return np.trace(x, offset, -2, -1, dtype)


@composite(np.linalg.diagonal)
def diagonal(x: Array, *, offset: int = 0) -> Array:
    return np.diagonal(x, offset, -2, -1)


@composite(np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return np.swapaxes(x, -1, -2)
