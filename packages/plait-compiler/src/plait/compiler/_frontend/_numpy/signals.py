"""Padding, filtering and looking up along an axis."""

from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import F64, INT, ZERO, Atom
from ..._ir.declined import Declined
from . import maps, memory
from .creation import shape_from
from .elementwise import apply, converted, where
from .indexing import axis_from, get
from .ints_as_floats import require_floats
from .joining import at_least, concatenate
from .primitives import is_nan
from .values import Array, Number, Numeric, constant, dtype_from, lowers, number


def _widths(given: Any, rank: int) -> list[list[Atom]]:
    """Broadcast to a width before and after each axis."""
    is_nested = isinstance(given, tuple | list) and isinstance(given[0], tuple | list)
    pairs = [shape_from(pair) for pair in (given if is_nested else [given])]
    if len(pairs) not in (1, rank) or any(len(pair) not in (1, 2) for pair in pairs):
        raise Declined("the widths of np.pad do not fit the array")
    return [[pair[0], pair[-1]] for pair in pairs] * (rank // len(pairs))


@lowers(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    source = memory.in_memory(array)
    if mode not in ("constant", "edge", "reflect", "wrap") or not source.ndim:
        raise Declined(f"np.pad with mode={mode!r} is outside the native subset")
    if type(constant_values) is not int:
        require_floats(source)
    widths = list(zip(source.shape, _widths(pad_width, source.ndim), strict=True))
    shape = [size + before + after for size, (before, after) in widths]
    result = inner = memory.filled(shape, source.dtype, number(constant_values))
    for axis, (size, (before, _)) in enumerate(widths):
        inner = inner.part(before, size, axis)
    maps.fill(inner, source, overwrites=True)
    for axis, (size, (before, after)) in enumerate(widths if mode != "constant" else []):
        region = result
        for later, (extent, (start, _)) in list(enumerate(widths))[axis + 1 :]:
            region = region.part(start, extent, later)
        code.check(size > 0)
        with code.repeat(before + after) as at:
            place = code.select(at < before, at - before, at - before + size)
            origin = _origin(mode, place, size)
            line = memory.copied(region.part(origin + before, code.ONE, axis))
            maps.fill(region.part(place + before, code.ONE, axis), line, overwrites=True)
    return result


def _origin(mode: str, place: code.Atom, size: code.Atom) -> code.Atom:
    """The element that pads a place which lies outside an axis."""
    if mode == "edge":
        return code.select(place < 0, 0, size - 1)
    if mode == "wrap":
        return code.op("remainder", place, size)
    period = code.op("maximum", (size - 1) * 2, 1)
    phase = code.op("remainder", place, period)
    return code.select(phase < size, phase, period - phase)


@lowers(np.gradient)
def gradient(f: Any, spacing: Any = 1.0, *, axis: Any = None) -> Array:
    values = memory.in_memory(f)
    if (axis is None and values.ndim != 1) or values.dtype != F64:
        raise Declined("np.gradient is compiled for float64, and along one axis")
    along, step = axis_from(0 if axis is None else axis, values.ndim), number(spacing)
    code.check(values.shape[along] > 1)

    def slope(high: slice, low: slice, steps: int) -> Numeric:
        ends = [get(values, (*[slice(None)] * along, part)) for part in (high, low)]
        return apply(np.divide, ends[0] - ends[1], steps * step)

    first, last = slope(slice(1, 2), slice(1), 1), slope(slice(-1, None), slice(-2, -1), 1)
    return concatenate([first, slope(slice(2, None), slice(-2), 2), last], along)


@lowers(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    signal, taps = (memory.in_memory(at_least(1, x)) for x in (a, v))
    if signal.ndim > 1 or taps.ndim > 1 or mode not in ("full", "same", "valid"):
        raise Declined("np.convolve needs two vectors, and a mode that it knows")
    (n,), (m,) = signal.shape, taps.shape
    code.check((n > 0) & (m > 0))
    dtype = np.result_type(signal.dtype, taps.dtype)
    result = memory.filled([n + m - 1], dtype_from(dtype, dtype))
    with code.repeat(m) as at:
        maps.fill(result.part(at, n), signal * memory.loaded(taps.at(at)), "add")
    short, long = code.op("minimum", n, m), code.op("maximum", n, m)
    if mode == "same":
        return result.part((short - 1) // 2, long)
    return result if mode == "full" else result.part(short - 1, long - short + 1)


@lowers(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    if mode == "same":
        raise Declined("np.correlate with mode='same' is outside the native subset")
    return convolve(a, get(memory.numeric(v), slice(None, None, -1)), mode)


@lowers(np.interp)
def interp(x: Any, xp: Any, fp: Any) -> Numeric:
    points, knots, values = (
        memory.stored(converted(memory.strong(memory.numeric(v)), F64)) for v in (x, xp, fp)
    )
    if knots.ndim != 1 or values.ndim != 1:
        raise Declined("np.interp needs vectors of knots and of values")
    count = code.check_equal(knots.shape[0], values.shape[0])
    code.check(count > 1)
    widths = memory.stored(get(knots, slice(1, None)) - get(knots, slice(-1)))
    for holds in (widths > 0, *map(np.isfinite, (points, widths, values))):
        code.check(number(np.all(holds)).atom)
    last = Number(count - 2)
    at = memory.stored(np.minimum(np.maximum(searchsorted(knots, points, "right") - 1, 0), last))
    low, high = get(values, at), get(values, at + 1)
    fraction = (points - get(knots, at)) / get(widths, at)
    fraction = where(points < get(knots, 0), 0, where(points > get(knots, -1), 1, fraction))
    return memory.strong(low + (high - low) * fraction)


@lowers(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Numeric:
    common = np.result_type(memory.numeric(a).dtype, memory.numeric(v).dtype)
    table, keys = (memory.in_memory(converted(memory.numeric(x), common)) for x in (a, v))
    if table.ndim != 1 or constant(side) not in ("left", "right"):
        raise Declined("np.searchsorted needs a vector, and a side that it knows")
    result = memory.allocate(keys.shape, INT)
    with code.untracked(), maps.each_index(keys.shape) as index:
        key = code.read(keys.element(*index))
        code.check(~is_nan(key))
        low, high = (code.cell_holding(end) for end in (ZERO, table.shape[0]))
        with code.until(lambda: code.copy(low) >= code.copy(high)):
            middle = (code.copy(low) + code.copy(high)) // 2
            item = code.read(table.element(middle))
            is_later = item < key if side == "left" else item <= key
            code.copy(code.select(is_later, middle + 1, code.copy(low)), low)
            code.copy(code.select(is_later, code.copy(high), middle), high)
        code.write(result.element(*index), code.copy(low))
    return memory.loaded(result)
