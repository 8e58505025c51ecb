"""Where a cotangent goes, and the shape and dtype that it must have there."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float64, ndarray

from plait import functors

from ._types import Array, Shape

_FLOAT64 = np.dtype(np.float64)
_SINGLE = np.dtype(np.float32), np.dtype(np.complex64)
_LONG = 512  # The most terms in one running total of single precision.
_SLABS = 32


class Slot:
    """The identity of one active value, with the shape and dtype that its cotangent must have.

    Attributes:
        tangents: In forward mode, whatever the engine keeps of the value's derivatives.
    """

    __slots__ = ("dtype", "shape", "tangents")
    tangents: Any

    def __init__(self, value: Array) -> None:
        cls = type(value)
        if cls is float64 or cls is float:
            self.shape: Shape = ()
            self.dtype: np.dtype[Any] = _FLOAT64
        elif cls is ndarray or hasattr(value, "dtype"):
            self.shape, self.dtype = value.shape, value.dtype
        else:
            self.shape, self.dtype = (), np.result_type(value)

    def zeros(self, like: Array) -> Array:
        """Make an array of zeros for this value, on the device and for the engine of ``like``."""
        if not self.shape:
            like = np.sum(like)  # CuPy takes a shape of () to mean that of the prototype.
        return np.zeros_like(like, self.dtype, shape=self.shape, order="C")


class Slots(NamedTuple):
    """Where the cotangent of a tree goes: a slot, or None, for each leaf of ``layout``."""

    layout: functors.Flattened
    slots: Sequence[Slot | None]


class Scattered:
    """The cotangent of ``x`` from ``x[index]``: ``values`` at the index, and zero elsewhere."""

    __slots__ = ("index", "values")

    def __init__(self, index: Any, values: Array) -> None:
        self.index = index
        self.values = values


class Outer(NamedTuple):
    """The cotangent ``left[:, None] * right`` of a matrix, as its two plain vectors.

    A loop of matrix-vector products makes one at each step, and one matrix product sums them all.
    """

    left: Array
    right: Array


def conform(cotangent: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Sum a cotangent's broadcast axes, and give it the dtype of its value.

    Unlike `np.sum`, it stays accurate along any axis of float32, however long.
    """
    if not hasattr(cotangent, "dtype"):
        if not isinstance(cotangent, (int, float, complex)):
            raise ValueError(f"A cotangent must be an array, and is a {type(cotangent).__name__}.")
        cotangent = np.asarray(cotangent)[()]
    if cotangent.shape != shape:
        cotangent = _sum_to(cotangent, shape)
    if cotangent.dtype != dtype:
        if cotangent.dtype.kind == "c" and dtype.kind != "c":
            cotangent = cotangent.real
        cotangent = cotangent.astype(dtype)
    return cotangent


def _sum_to(cotangent: Array, shape: Shape) -> Array:
    given = cotangent.shape
    if not shape:
        return np.sum(cotangent)
    rank = max(len(given), len(shape))
    padded = (1,) * (rank - len(given)) + given
    wanted = (1,) * (rank - len(shape)) + shape
    axes = tuple([axis for axis in range(rank) if padded[axis] != wanted[axis]])
    if any(wanted[axis] != 1 for axis in axes):
        raise ValueError(f"A cotangent of shape {given} does not fit a value of shape {shape}.")
    if axes:
        if cotangent.dtype == np.float16:  # Its sum down an axis stops growing after 2,048 terms.
            cotangent = cotangent.astype(np.float32)
        cotangent = np.reshape(cotangent, padded)
        if cotangent.dtype in _SINGLE and math.prod([padded[at] for at in axes]) > _LONG:
            for axis in axes:
                cotangent = _sum_along(cotangent, axis)
        else:
            cotangent = np.sum(cotangent, axis=axes)
    return np.reshape(cotangent, shape)


def _sum_along(x: Array, axis: int) -> Array:
    """Sum an axis of single precision to size 1, with no running total of many terms.

    NumPy sums in pairs only along memory, and across it a million terms can lose a per cent. So a
    long axis is cut into a few slabs that are added together, and the rest is in double precision.
    """
    size, before = x.shape[axis], (slice(None),) * axis
    if size <= _LONG:
        return np.sum(x, axis=axis, keepdims=True)
    whole = size - size % _SLABS
    shape = (*x.shape[:axis], _SLABS, size // _SLABS, *x.shape[axis + 1 :])
    slabs = np.reshape(x[(*before, slice(whole))], shape)
    parts = np.sum(slabs, axis=axis), x[(*before, slice(whole, None))]
    double = np.promote_types(x.dtype, _FLOAT64)
    most, rest = [np.sum(part, axis=axis, dtype=double, keepdims=True) for part in parts]
    return (most + rest).astype(x.dtype)
