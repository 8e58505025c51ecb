"""Joining arrays end to end, or along a new axis."""

import itertools
import math
from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._types import Array, Cotangents, Function, Pullback
from .._arguments import UNSET, along, arrays_in, ensure_array, given, shape_of
from ._conversion import cotangent_of_nested, layout_of_nested


class Pieces:
    """The arrays in a sequence, which may hold lists, or be an array itself."""

    def __init__(self, sequence: Any) -> None:
        self._is_array = hasattr(sequence, "shape")
        self._layouts = [] if self._is_array else [layout_of_nested(item) for item in sequence]

    def cotangent(self, parts: list[Array]) -> Any:
        """Arrange one cotangent for each piece as the sequence was arranged."""
        if self._is_array:
            return np.stack(parts)
        return [cotangent_of_nested(*pair) for pair in zip(parts, self._layouts, strict=True)]


@rrule(np.concatenate, linear=1)
def concatenate_rule(
    arrays: Any, axis: int | None = 0, out: Any = None, *, dtype: Any = UNSET, casting: Any = UNSET
) -> tuple[Array, Pullback]:
    pieces, arrays = Pieces(arrays), arrays_in(arrays)
    y = np.concatenate(arrays, axis, **given(dtype=dtype, casting=casting))
    shapes = [shape_of(a) for a in arrays]

    def pullback(dy: Array) -> Cotangents:
        lengths = [math.prod(shape) if axis is None else shape[axis] for shape in shapes]
        bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        parts = [dy[along(axis or 0, slice(start, stop))] for start, stop in bounds]
        if axis is None:
            parts = [np.reshape(*pair) for pair in zip(parts, shapes, strict=True)]
        return pieces.cotangent(parts), None, None

    return y, pullback


@rrule(np.stack, linear=1)
def stack_rule(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = UNSET, casting: Any = UNSET
) -> tuple[Array, Pullback]:
    pieces = Pieces(arrays)

    def pullback(dy: Array) -> Cotangents:
        return pieces.cotangent([dy[along(axis, at)] for at in range(dy.shape[axis])]), None, None

    return np.stack(arrays_in(arrays), axis, **given(dtype=dtype, casting=casting)), pullback


def _ranks(arrays: Any) -> set[int]:
    return {len(shape_of(a)) for a in arrays}


def _widened(arrays: Any, ndim: int, widen: Function) -> Any:
    """Give each array at least ``ndim`` axes."""
    if min(_ranks(arrays), default=ndim) >= ndim:
        return arrays
    return [widen(ensure_array(a)) for a in arrays]


@composite(np.hstack)
def hstack(tup: Any, *, dtype: Any = UNSET, casting: Any = UNSET) -> Array:
    arrays = _widened(tup, 1, np.atleast_1d)
    axis = 0 if arrays[0].ndim == 1 else 1
    return np.concatenate(arrays, axis, **given(dtype=dtype, casting=casting))


@composite(np.vstack)
def vstack(tup: Any, *, dtype: Any = UNSET, casting: Any = UNSET) -> Array:
    options = given(dtype=dtype, casting=casting)
    if _ranks(tup) == {1}:
        return np.stack(tup, **options)
    return np.concatenate(_widened(tup, 2, np.atleast_2d), 0, **options)


@composite(np.dstack)
def dstack(tup: Any) -> Array:
    return np.concatenate(_widened(tup, 3, np.atleast_3d), 2)


@composite(np.column_stack)
def column_stack(tup: Any) -> Array:
    if _ranks(tup) == {1}:
        return np.stack(tup, 1)
    return np.concatenate(_widened(tup, 2, _as_columns), 1)


def _as_columns(a: Array) -> Array:
    return np.reshape(a, (-1, 1)) if a.ndim < 2 else a


@composite(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return np.concatenate([ensure_array(arr), ensure_array(values)], axis)


@composite(np.block)
def block(arrays: Any) -> Array:
    depth, ndim = _measure_blocks(arrays)
    joined = _join_blocks(arrays, depth, max(depth, ndim))
    return joined if depth else np.copy(joined)


def _measure_blocks(blocks: Any) -> tuple[int, int]:
    """Give the depth of the lists, and the highest rank of an array in them."""
    if isinstance(blocks, tuple):
        raise TypeError("np.block arranges blocks by lists only, and was given a tuple.")
    if not isinstance(blocks, list):
        return 0, len(shape_of(blocks))
    measures = [_measure_blocks(item) for item in blocks]
    if len({depth for depth, _ in measures}) != 1:
        raise ValueError("np.block needs lists that are not empty, all nested to the same depth.")
    return measures[0][0] + 1, max([ndim for _, ndim in measures])


def _join_blocks(blocks: Any, depth: int, ndim: int) -> Array:
    if depth == 0:
        shape = shape_of(blocks)
        return blocks if len(shape) == ndim else ensure_array(blocks)[(None,) * (ndim - len(shape))]
    return np.concatenate([_join_blocks(item, depth - 1, ndim) for item in blocks], -depth)
