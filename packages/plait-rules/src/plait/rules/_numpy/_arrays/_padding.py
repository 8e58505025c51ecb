"""Padding, in every mode. NumPy pads one axis at a time, and so does this."""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._primitive import primitive
from ..._types import Array, Cotangents, Function, Pullback
from .._arguments import along, beside, ensure_array, lying_along, range_beside, real_dtype
from ._conversion import converted
from ._scattering import written

Widths = tuple[int, int]

_STATISTICS: dict[str, Function] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


@composite(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    array = ensure_array(array)
    widths = _widths(pad_width, array.ndim)
    if callable(mode):
        return _pad_with_function(array, widths, mode, kwargs)
    if mode != "constant" or kwargs.keys() - {"constant_values"}:
        np.pad(np.ones(1), 0, mode, **dict.fromkeys(kwargs, 1))  # NumPy checks the names.
    if mode in ("constant", "empty"):
        value = kwargs.get("constant_values", 0)
        if not isinstance(value, list | tuple) and not np.ndim(value):
            return _pad_with_value(array, widths, value)
    setting = kwargs.get("constant_values", kwargs.get("end_values", kwargs.get("stat_length")))
    padded = array
    for axis, (width, pair) in enumerate(zip(widths, _pairs(setting, array.ndim), strict=True)):
        if any(width) and mode in ("edge", "wrap", "reflect", "symmetric"):
            padded = _repeat_elements(padded, axis, width, mode, kwargs.get("reflect_type"))
        elif any(width):
            padded = _add_margins(padded, axis, width, mode, pair)
    return np.copy(array) if padded is array else padded


def _widths(pad_width: Any, ndim: int) -> tuple[Widths, ...]:
    if type(pad_width) is int and pad_width >= 0:
        return ((pad_width, pad_width),) * ndim
    if isinstance(pad_width, dict):
        by_axis = {range(ndim)[axis]: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.broadcast_to(pad_width, (ndim, 2))
    if widths.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    return tuple([(before, after) for before, after in widths.tolist()])


def _pairs(setting: Any, ndim: int) -> Any:
    """Give a setting for the two ends of each axis."""
    if setting is None:
        return [(None, None)] * ndim
    return np.broadcast_to(ensure_array(setting), (ndim, 2))


@primitive
def _pad_with_value(array: Array, widths: tuple[Widths, ...], value: Array) -> Array:
    shape = [size + sum(width) for size, width in zip(array.shape, widths, strict=True)]
    padded = np.empty_like(array, order="A", shape=shape)
    padded[...] = value
    padded[_inside(widths)] = array
    return padded


def _inside(widths: tuple[Widths, ...]) -> tuple[slice, ...]:
    return tuple([slice(before, -after or None) for before, after in widths])


@rrule(_pad_with_value)
def pad_with_value_rule(
    array: Array, widths: tuple[Widths, ...], value: Array
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return dy[_inside(widths)], None, lambda: written(dy, _inside(widths), 0)

    return _pad_with_value(array, widths, value), pullback


def _sources(places: Array, length: int, mode: str) -> Array:
    """Give the element that each place repeats. Those before the array are negative."""
    if mode == "edge" or length == 1:
        return np.clip(places, 0, length - 1)
    if mode == "wrap":
        return places % length
    period = 2 * length - 2 * (mode == "reflect")
    places = places % period
    return np.minimum(places, period - (mode == "symmetric") - places)


def _repeat_elements(a: Array, axis: int, width: Widths, mode: Any, reflect_type: Any) -> Array:
    length = a.shape[axis]
    if not length:
        raise ValueError(f"np.pad cannot extend the empty axis {axis} with the mode {mode!r}.")
    places = range_beside(a, length + sum(width)) - width[0]
    padded = np.take(a, _sources(places, length, mode), axis)
    if reflect_type != "odd" or length == 1:
        return padded
    # Each odd reflection turns the data upside down, and moves it on by the rise across the array.
    period = length - 1 if mode == "reflect" else length
    tile = np.arange(-width[0], length + width[1]) // period
    tile[width[0] : width[0] + length] = 0
    turned = tile % 2

    def weights(values: Array) -> Array:
        return lying_along(beside(a, values.astype(real_dtype(a))), axis, a.ndim)

    first, last = a[along(axis, slice(1))], a[along(axis, slice(-1, None))]
    ends = weights(tile + turned) * last - weights(tile - turned) * first
    return np.where(weights(tile) == 0, padded, weights(1 - 2 * turned) * padded + ends)


def _add_margins(a: Array, axis: int, width: Widths, mode: str, pair: Any) -> Array:
    backwards = along(axis, slice(None, None, -1))
    before = _margin(a, axis, width[0], mode, pair[0])
    after = _margin(a[backwards], axis, width[1], mode, pair[1])[backwards]
    return np.concatenate([before, a, after], axis)


def _margin(a: Array, axis: int, width: int, mode: str, setting: Any) -> Array:
    """Give what goes before the start of an axis."""
    if mode == "linear_ramp":
        end = 0 if setting is None else setting
        return np.linspace(end, a[along(axis, 0)], width, endpoint=False, dtype=a.dtype, axis=axis)
    if mode == "constant":
        value = beside(a, ensure_array(converted(setting, a.dtype)))
    else:
        nearest = a[along(axis, slice(None if setting is None else round(setting)))]
        value = _STATISTICS[mode](nearest, axis=axis, keepdims=True)
    return np.broadcast_to(value, (*a.shape[:axis], width, *a.shape[axis + 1 :]))


def _pad_with_function(
    array: Array, widths: tuple[Widths, ...], fill: Function, kwargs: dict[str, Any]
) -> Array:
    padded = _pad_with_value(array, widths, 0)
    for axis, width in enumerate(widths):
        vectors = np.moveaxis(padded, axis, -1)
        for at in np.ndindex(vectors.shape[:-1]):
            fill(vectors[(*at, ...)], width, axis, kwargs)
    return padded
