"""The functions that rearrange an array without copying it, so that writes pass through them."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from plait import devices

from ..._cotangents import Scattered
from ..._define import composite, rrule
from ..._types import Array, Axis, Cotangents, Function, Pullback
from .._arguments import UNSET, along, beside, ensure_array, given, outline, shape_of

# Indexing


@rrule(operator.getitem, view=True)
def getitem_rule(a: Array, index: Any) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return Scattered(index, dy), None

    return a[index], pullback


# Reshaping


@rrule(np.reshape, view=True)
def reshape_rule(
    a: Array, shape: Any = UNSET, order: Any = "C", *, newshape: Any = UNSET, copy: Any = UNSET
) -> tuple[Array, Pullback]:
    old, order = shape_of(a), _reading_order(a, order)
    y = np.reshape(a, newshape if shape is UNSET else shape, order=order, **given(copy=copy))
    return y, lambda dy: (dy.reshape(old, order=order), None, None)


@rrule(np.ravel, view=True)
def ravel_rule(a: Array, order: Any = "C") -> tuple[Array, Pullback]:
    old, order = shape_of(a), _reading_order(a, order)
    if order != "K":
        return np.ravel(a, order), lambda dy: (dy.reshape(old, order=order), None)
    axes = _axes_by_stride(a)

    def pullback(dy: Array) -> Cotangents:
        return np.transpose(np.reshape(dy, [old[at] for at in axes]), _inverse(axes)), None

    return np.ravel(a, order), pullback


def _reading_order(a: Array, order: Any) -> Any:
    """Settle the order "A" now, since the cotangent need not be laid out as ``a`` is."""
    if order == "C" or order is None:
        return "C"
    if order.upper() != "A":
        return order.upper()
    return "F" if shape_of(a) and devices.unwrap(a).flags.fnc else "C"


def _axes_by_stride(a: Array) -> list[int]:
    """A ufunc lays out its result in the order "K", even where ``a`` is broadcast or reversed."""
    strides = np.isnan(devices.unwrap(a)).strides
    return sorted(range(len(strides)), key=lambda at: -strides[at])


@rrule(np.expand_dims, view=True)
def expand_dims_rule(a: Array, axis: Any) -> tuple[Array, Pullback]:
    old = shape_of(a)
    return np.expand_dims(a, axis), lambda dy: (dy.reshape(old), None)


@composite(np.squeeze)
def squeeze(a: Array, axis: Axis = None) -> Array:
    return np.reshape(a, np.squeeze(outline(shape_of(a)), axis).shape)


def _define_atleast(atleast: Function, *new_axes: Any) -> None:
    """``new_axes`` holds, for each rank that is too low, the axes that are added."""

    def widen(a: Array) -> Array:
        return np.expand_dims(a, new_axes[a.ndim]) if a.ndim < len(new_axes) else a

    @composite(atleast)
    def atleast_nd(*arys: Any) -> Any:
        widened = tuple([widen(ensure_array(a)) for a in arys])
        return widened[0] if len(widened) == 1 else widened


_define_atleast(np.atleast_1d, 0)
_define_atleast(np.atleast_2d, (0, 1), 0)
_define_atleast(np.atleast_3d, (0, 1, 2), (0, 2), 2)

# Reordering axes


@rrule(np.transpose, view=True)
def transpose_rule(a: Array, axes: Any = None) -> tuple[Array, Pullback]:
    y = np.transpose(a, axes)
    back = None if axes is None or y.ndim < 2 else _inverse(axes)
    return y, lambda dy: (np.transpose(dy, back), None)


def _inverse(axes: Any) -> list[int]:
    return sorted(range(len(axes)), key=lambda at: axes[at] % len(axes))


@rrule(np.swapaxes, view=True)
def swapaxes_rule(a: Array, axis1: int, axis2: int) -> tuple[Array, Pullback]:
    return np.swapaxes(a, axis1, axis2), lambda dy: (np.swapaxes(dy, axis1, axis2), None, None)


@rrule(np.moveaxis, view=True)
def moveaxis_rule(a: Array, source: Any, destination: Any) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return np.moveaxis(dy, destination, source), None, None

    return np.moveaxis(a, source, destination), pullback


@composite(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim, "start")
    return np.moveaxis(a, axis, start - (axis < start))


@composite(np.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    np.matrix_transpose(outline(shape_of(x)))  # NumPy checks the rank.
    return np.swapaxes(x, -1, -2)


# Reversing


@composite(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    m = ensure_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple([slice(None, None, -1 if at in axes else 1) for at in range(m.ndim)])]


@composite(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@composite(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@composite(np.rot90)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, np.ndim(m))
    turned = m[:]
    for _ in range(k % 4):
        turned = np.swapaxes(flip(turned, second), first, second)
    return turned


# Views that repeat elements or skip them


@rrule(np.broadcast_to, view=True)
def broadcast_to_rule(array: Array, shape: Any, subok: bool = False) -> tuple[Array, Pullback]:
    return np.broadcast_to(array, shape), lambda dy: (dy, None, None)


@composite(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [ensure_array(a) for a in args]
    shape = np.broadcast_shapes(*[a.shape for a in arrays])
    return tuple([a if a.shape == shape else np.broadcast_to(a, shape) for a in arrays])


@rrule(np.diagonal, view=True)
def diagonal_rule(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> tuple[Array, Pullback]:
    y, ndim = np.diagonal(a, offset, axis1, axis2), a.ndim

    def pullback(dy: Array) -> Cotangents:
        first, second = axis1 % ndim, axis2 % ndim
        steps = beside(dy, np.arange(dy.shape[-1]))
        index: list[Any] = [slice(None)] * ndim
        index[first], index[second] = steps + max(-offset, 0), steps + max(offset, 0)
        # Indexing puts the new axis in place of two neighbours, and otherwise at the front.
        place = min(first, second) if abs(first - second) == 1 else 0
        return Scattered(tuple(index), np.moveaxis(dy, -1, place)), None, None, None

    return y, pullback


@rrule(sliding_window_view, view=True)
def sliding_window_view_rule(
    x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> tuple[Array, Pullback]:
    y, ndim = sliding_window_view(x, window_shape, axis, writeable=writeable), x.ndim
    axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim, allow_duplicate=True)

    def pullback(dy: Array) -> Cotangents:
        for at in reversed(axes):
            dy = _overlap_add(dy, at)
        return dy, None, None

    return y, pullback


def _overlap_add(windows: Array, axis: int) -> Array:
    """Add windows, which lie along the last axis, where they came from along ``axis``."""
    if windows.shape[-1] > windows.shape[axis]:  # The two are alike, so loop over the shorter.
        windows = np.swapaxes(windows, axis, -1)
    *shape, width = windows.shape
    count = shape[axis]
    shape[axis] += width - 1
    total = np.zeros_like(windows, shape=shape, order="C")
    for start in range(width):
        total[along(axis, slice(start, start + count))] += windows[..., start]
    return total
