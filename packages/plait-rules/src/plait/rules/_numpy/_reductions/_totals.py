"""Sums, products and extremes over axes."""

import math
from typing import Any

import numpy as np

from ..._conversions import cast
from ..._define import composite, rrule
from ..._scalar import masked_product
from ..._types import Array, Axis, Cotangents, Function, Pullback, Shape
from .._arguments import UNSET, as_read_in, axes_of, given, real_dtype, shape_of

_FILLED_UP_TO = 4096  # Elements. Filling so few is quicker than making a broadcast view.
_add_up: Function = np.add.reduce


def keep_axes(reduced: Array, shape: Shape, axis: Axis) -> Array:
    """Make the result of a reduction broadcast against its input, which had ``shape``."""
    if axis is None or len(shape_of(reduced)) == len(shape):
        return reduced
    axes = axes_of(axis, len(shape))
    return reduced.reshape([1 if at in axes else size for at, size in enumerate(shape)])


def spread(dy: Array, shape: Shape, axis: Axis, where: Any = UNSET) -> Array:
    """Give each element the cotangent of the sum that it went into."""
    dy = keep_axes(dy, shape, axis)
    if where is not UNSET:
        dy = np.where(where, dy, 0)
    if isinstance(dy, np.ndarray | np.generic) and math.prod(shape) <= _FILLED_UP_TO:
        filled = np.empty(shape, dy.dtype)
        filled[...] = dy
        return filled
    return np.broadcast_to(dy, shape)


def present(a: Array, where: Any) -> Array:
    """Mark the elements that count, in a reduction that skips NaN."""
    return ~np.isnan(a) if where is UNSET else ~np.isnan(a) & where


def count_of(a: Array, axis: Axis, where: Any = UNSET) -> Array:
    """How many elements go into each result: a number, or an array with the axes kept."""
    shape = shape_of(a)
    if where is UNSET or where is True:
        return math.prod([shape[at] for at in axes_of(axis, len(shape))])
    return _count_true(np.broadcast_to(where, shape), axis, a)


def _count_true(mask: Array, axis: Axis, a: Array) -> Array:
    dtype = np.promote_types(real_dtype(a), np.float32)  # float16 cannot count past 2048.
    return np.sum(mask, axis=axis, keepdims=True).astype(dtype)


def merge_axes(a: Array, axes: tuple[int, ...]) -> Array:
    """Move some axes to the end, and make them one."""
    kept = [at for at in range(a.ndim) if at not in axes]
    merged = math.prod([a.shape[at] for at in axes])
    return np.reshape(np.transpose(a, (*kept, *axes)), (*[a.shape[at] for at in kept], merged))


def _split_axes(merged: Array, shape: Shape, axes: tuple[int, ...]) -> Array:
    order = [*[at for at in range(len(shape)) if at not in axes], *axes]
    unmerged = np.reshape(merged, [shape[at] for at in order])
    return np.transpose(unmerged, [order.index(at) for at in range(len(shape))])


@rrule(np.sum, linear=1)
def sum_rule(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = UNSET,
) -> tuple[Array, Pullback]:
    shape = shape_of(a)

    def pullback(dy: Array) -> Cotangents:
        return spread(dy, shape, axis, where), None, None, None, None, dy, None

    if type(a) is np.ndarray and initial is where is UNSET:  # Twice as quick on a small array.
        return _add_up(a, axis, dtype, None, keepdims), pullback
    y = np.sum(a, axis, dtype, keepdims=keepdims, **given(initial=initial, where=where))
    return y, pullback


def _define_mean(f: Function, *, skips_nan: bool) -> None:
    @rrule(f, linear=0 if skips_nan else 1)
    def mean_rule(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = UNSET,
    ) -> tuple[Array, Pullback]:
        y = f(a, axis, dtype, keepdims=keepdims, **given(where=where))
        shape, mask = shape_of(a), present(a, where) if skips_nan else where
        count = count_of(a, axis, mask)

        def pullback(dy: Array) -> Cotangents:
            share = keep_axes(dy, shape, axis) * (1 / (count + (count == 0)))
            return spread(share, shape, axis, mask), None, None, None, None

        return y, pullback


_define_mean(np.mean, skips_nan=False)
_define_mean(np.nanmean, skips_nan=True)


@rrule(np.prod)
def prod_rule(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = UNSET,
    where: Any = UNSET,
) -> tuple[Array, Pullback]:
    def in_a(dy: Array) -> Array:
        factors = as_read_in(dtype, a if where is UNSET else np.where(where, a, 1))
        others = _product_of_others(factors, axis)
        others = others if initial is UNSET or initial is None else others * initial
        return masked_product(spread(dy, shape_of(a), axis, where), others)

    def in_initial(dy: Array) -> Array:
        return masked_product(dy, np.prod(a, axis, dtype, keepdims=keepdims, **given(where=where)))

    def pullback(dy: Array) -> Cotangents:
        return lambda: in_a(dy), None, None, None, None, lambda: in_initial(dy), None

    y = np.prod(a, axis, dtype, keepdims=keepdims, **given(initial=initial, where=where))
    return y, pullback


def _product_of_others(a: Array, axis: Axis) -> Array:
    """Multiply what comes before by what comes after. Dividing would fail at a zero."""
    shape = shape_of(a)
    if not shape or 0 in shape:
        return np.ones_like(a)
    axes = axes_of(axis, len(shape))
    rows = merge_axes(a, axes)
    one = np.ones_like(rows[..., :1])
    before = np.cumprod(np.concatenate([one, rows[..., :-1]], axis=-1), axis=-1)
    after = np.cumprod(np.concatenate([one, rows[..., :0:-1]], axis=-1), axis=-1)
    return _split_axes(before * after[..., ::-1], shape, axes)


def _define_extreme(reduce: Function, *, skips_nan: bool) -> None:
    @rrule(reduce)
    def extreme_rule(
        a: Array,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = UNSET,
        where: Any = UNSET,
    ) -> tuple[Array, Pullback]:
        y = reduce(a, axis, keepdims=keepdims, **given(initial=initial, where=where))

        def pullback(dy: Array) -> Cotangents:
            dy = np.where(np.isnan(y), 0, dy) if skips_nan else dy  # All of that row was skipped.
            da, dinitial = _share_among_ties(dy, a, y, axis, initial, where)
            return da, None, None, None, dinitial, None

        return y, pullback


def _share_among_ties(
    dy: Array, a: Array, y: Array, axis: Axis, initial: Any, where: Any
) -> tuple[Array, Array]:
    """Split the cotangent evenly among the elements, and ``initial``, that equal the extreme."""
    y, dy = keep_axes(y, shape_of(a), axis), keep_axes(dy, shape_of(a), axis)
    chosen = np.equal(a, y)
    if type(a) is np.ndarray and initial is where is UNSET and _has_no_ties(chosen, y):
        return np.where(chosen, dy, 0), None
    chosen = chosen | (np.isnan(a) & np.isnan(y))
    if where is not UNSET:
        chosen = chosen & where
    # NumPy rounds ``initial`` to the dtype of the result.
    initial_chosen = initial is not UNSET and initial is not None and y == cast(initial, y.dtype)
    count = _count_true(chosen, axis, a) + initial_chosen
    share = dy / (count + (count == 0))
    return np.where(chosen, share, 0), None if initial is UNSET else share * initial_chosen


def _has_no_ties(chosen: Array, y: Array) -> bool:
    """Spot the usual case, which needs no counts. On a device, asking would cost more."""
    return bool(np.count_nonzero(chosen) == y.size and not np.isnan(y).any())


for _reduce in (np.max, np.amax, np.min, np.amin):
    _define_extreme(_reduce, skips_nan=False)
for _reduce in (np.nanmax, np.nanmin):
    _define_extreme(_reduce, skips_nan=True)


@composite(np.ptp)
def ptp(a: Array, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


if "minmax" in vars(np):  # New in NumPy 2.6.

    @composite(vars(np)["minmax"])
    def minmax(a: Array, axis: Axis = None, *, keepdims: bool = False) -> tuple[Array, Array]:
        return np.min(a, axis, keepdims=keepdims), np.max(a, axis, keepdims=keepdims)
