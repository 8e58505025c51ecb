"""The functions that copy chosen elements into a new array."""

import math
from typing import Any

import numpy as np

from plait import devices

from ..._cotangents import Scattered
from ..._define import composite, rrule
from ..._rule import Bound, Composite, Rule
from ..._types import Array, Cotangents, Pullback, Shape
from .._arguments import (
    UNSET,
    along,
    beside,
    ensure_array,
    given,
    lying_along,
    outline,
    range_beside,
    shape_of,
)
from .._detours import rrule_with_detour
from ._conversion import converted

_LITTLE = 256  # A read is little if the array has so many elements for each index.


def integer_indices(indices: Any, size: int, mode: Any) -> Array:
    """Read indices as np.take and np.put do. In the mode "raise" they may still be negative."""
    indices = indices.astype(np.intp) if hasattr(indices, "astype") else np.array(indices, np.intp)
    if mode == "wrap":
        return indices % size
    return np.clip(indices, 0, size - 1) if mode == "clip" else indices


def unflattened(positions: Array, shape: Shape) -> Any:
    """Turn positions in the flattened array, which may be negative, into an index."""
    if len(shape) <= 1:
        return positions if shape else ...
    wrapped = np.where(positions < 0, positions + math.prod(shape), positions)
    return np.unravel_index(wrapped, shape)


def _index_of_take(indices: Array, shape: Shape, axis: int | None) -> Any:
    return unflattened(indices, shape) if axis is None else along(axis, indices)


def cotangent_of_take(dy: Array, indices: Array, shape: Shape, axis: int | None) -> Any:
    return Scattered(_index_of_take(beside(dy, indices), shape, axis), dy) if shape else dy


def _take_by_indexing(
    a: Array, indices: Any, axis: int | None = None, out: None = None, mode: Any = UNSET
) -> Array:
    np.take(outline(a.shape), indices, axis, **given(mode=mode))  # NumPy checks the arguments.
    indices = integer_indices(indices, a.size if axis is None else a.shape[axis], mode)
    return np.copy(a[_index_of_take(indices, a.shape, axis)], order="C")[()]


_BY_INDEXING = Composite(_take_by_indexing, _take_by_indexing)


def _little_reads(rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound | None:
    """Keep a loop linear that writes to an array and takes a little of it in turn.

    After a write, an engine may copy all of an array for a rule, but only the part that is indexed.
    """
    a, indices = args[:2]
    is_little = np.size(a) > _LITTLE * (np.size(indices) + 1) and devices.device_of(a) == "cpu"
    return (_BY_INDEXING, args, kwargs) if is_little else None


@rrule_with_detour(np.take, _little_reads)
def take_rule(
    a: Array, indices: Any, axis: int | None = None, out: Any = None, mode: Any = UNSET
) -> tuple[Array, Pullback]:
    shape = shape_of(a)

    def pullback(dy: Array) -> Cotangents:
        size = math.prod(shape) if axis is None or not shape else shape[axis]
        da = cotangent_of_take(dy, integer_indices(indices, size, mode), shape, axis)
        return da, None, None, None, None

    return np.take(a, indices, axis, **given(mode=mode)), pullback


def index_along_axis(indices: Array, shape: Shape, axis: int) -> tuple[Array, ...]:
    """The index with which np.take_along_axis reads an array of that shape."""
    index = [
        lying_along(range_beside(indices, size), at, len(shape)) for at, size in enumerate(shape)
    ]
    index[axis] = indices
    return tuple(index)


@rrule(np.take_along_axis, linear=1)
def take_along_axis_rule(
    arr: Array, indices: Array, axis: int | None = UNSET
) -> tuple[Array, Pullback]:
    shape, axis = shape_of(arr), -1 if axis is UNSET else axis

    def pullback(dy: Array) -> Cotangents:
        if axis is None:
            return cotangent_of_take(dy, indices, shape, None), None, None
        return Scattered(index_along_axis(indices, shape, axis), dy), None, None

    return np.take_along_axis(arr, indices, axis), pullback


@composite(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None, out: Any = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@composite(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return np.take(arr, np.flatnonzero(condition))


@composite(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    size = np.size(arr) if axis is None else arr.shape[axis]
    return np.take(arr, np.delete(beside(arr, np.arange(size)), obj), axis)


@composite(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr = ensure_array(arr)
    values = ensure_array(converted(values, arr.dtype))
    old = np.arange(arr.size).reshape(arr.shape)
    new = np.arange(values.size).reshape(values.shape) + arr.size
    pool = np.concatenate([arr, beside(arr, values)], axis=None)
    return np.take(pool, beside(arr, np.insert(old, obj, new, axis)))


@rrule(np.roll, linear=1)
def roll_rule(a: Array, shift: Any, axis: Any = None) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return np.roll(dy, (-np.asarray(shift, np.intp)).tolist(), axis), None, None

    return np.roll(a, shift, axis), pullback
