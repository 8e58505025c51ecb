"""The same elements in another arrangement."""

import operator
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import ONE, ZERO, Atom
from ..._ir.declined import Declined, NoGain
from . import maps, memory
from .creation import asarray, shape_from
from .indexing import axes_from, axis_from
from .values import Array, Number, Numeric, ScalarType, constant, integer, lowers

_LARGEST_FILTER = 256  # Windows of a convolution, whose product would copy them in NumPy too.
_SMALL_COPY = 1 << 18

_UNSURE = (
    "an array is reshaped and later written to, and whether NumPy shares their memory depends on "
    "the layout: reshape a .copy()"
)


@lowers(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(integer, memory.numeric(a).shape))


@lowers(operator.index)
def as_index(a: Any, /) -> Any:
    return integer(memory.size_from(a))


@lowers(np.ndim)
def ndim(a: Any) -> int:
    return memory.numeric(a).ndim


@lowers(np.iscomplexobj)
def is_complex(x: Any) -> bool:
    return memory.numeric(x).dtype.kind == "c"


@lowers(np.size)
def size(a: Any, axis: Any = None) -> Any:
    sizes = memory.numeric(a).shape
    return integer(code.product(sizes) if axis is None else sizes[axis_from(axis, len(sizes))])


@lowers(np.transpose)
def transpose(a: Any, axes: Any = None) -> Numeric:
    value = memory.numeric(a)
    if isinstance(value, Number):
        return _without_axes(value)
    if value.ndim < 2:
        return value
    order = axes_from(axes, value.ndim)
    if len(order) != value.ndim:
        raise Declined("the axes of a transpose do not match the array")
    return memory.in_memory(value).permuted(order[::-1] if axes is None else order)


@lowers(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    array = memory.in_memory(a)
    first, second = axis_from(axis1, array.ndim), axis_from(axis2, array.ndim)
    swapped = {first: second, second: first}
    return array.permuted([swapped.get(axis, axis) for axis in range(array.ndim)])


@lowers(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    return swapaxes(x, -1, -2)


@lowers(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    array = memory.in_memory(a)
    sources, destinations = (axes_from(constant(x), array.ndim) for x in (source, destination))
    order = [axis for axis in range(array.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return array.permuted(order)


def _resolved(given: Any, total: Atom) -> list[Atom]:
    """Work out the size that is given as -1."""
    wanted = list(given) if isinstance(given, tuple | list) else [given]
    unknown = [at for at, size in enumerate(wanted) if memory.size_from(size).value == -1][:1]
    sizes = shape_from([1 if at in unknown else size for at, size in enumerate(wanted)])
    known = ONE
    for size in sizes:
        code.check(code.op("fits", known, size))
        known *= size
    for at in unknown:
        code.check(known > 0)
        sizes[at] = total // known
    code.check(code.product(sizes).equals(total))
    return sizes


def _as_shape(array: Array, sizes: list[Atom], step: Atom = ONE) -> Numeric:
    strides = [stride * step for stride in memory.contiguous(array.pointer, sizes).strides]
    result = array.viewed(sizes, strides)
    result.has_c_order = array.has_c_order
    return result


def _without_axes(value: Number) -> Numeric:
    """NumPy's scalars stay as they are when they are given no axes, and Python's are boxed."""
    scalar_types = {ScalarType.PYTHON: ScalarType.BOXED, ScalarType.EITHER: ScalarType.MAYBE_BOXED}
    return memory.strong(value, scalar_types.get(value.scalar_type, value.scalar_type))


def _flat_source(array: Array) -> Array:
    """The array in row order: itself where it can be, and frozen where NumPy might differ."""
    source = array if array.is_contiguous else memory.copied(array)
    if not (source is array and (array.has_c_order or array.ndim < 2)):
        memory.freeze(array, _UNSURE)
        memory.freeze(source, _UNSURE)
    elif not array.has_c_order:
        code.builder().has_raveled_a_vector = True
    return source


def _is_by_columns(order: Any) -> bool:
    if constant(order) not in ("C", "F"):
        raise Declined(f"order={order!r} is outside the native subset")
    return bool(order == "F")


@lowers(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C") -> Numeric:
    if _is_by_columns(order):
        return transpose(
            reshape(transpose(a), shape[::-1] if isinstance(shape, tuple | list) else shape)
        )
    value = memory.numeric(a)
    sizes = _resolved(shape, code.product(value.shape))
    if isinstance(value, Number) and not sizes:
        return _without_axes(value)
    array = memory.in_memory(value)
    if not sizes:  # The layout of a single element does not matter.
        return _as_shape(array, [])
    if array.ndim == 1:
        return _as_shape(array, sizes, array.strides[0])
    return _as_shape(_flat_source(array), sizes)


@lowers(np.ravel, np.ndarray.ravel)
def ravel(a: Any, order: Any = "C") -> Numeric:
    array = memory.in_memory(transpose(a) if _is_by_columns(order) else a)
    return _as_shape(_flat_source(array), [code.product(array.shape)])


@lowers(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    array = memory.in_memory(asarray(a, dtype))
    return _flat_source(array if array.ndim else with_axes(array, [0]))


@lowers(np.ndarray.flatten)
def flatten(a: Numeric, /, order: Any = "C") -> Numeric:
    source = transpose(a) if _is_by_columns(order) else a
    return _as_shape(memory.copied(source), [code.product(a.shape)])


def as_vector(value: Any) -> Numeric:
    """A vector as it is, and anything else as a flat copy."""
    found = memory.numeric(value)
    return found if found.ndim == 1 else flatten(found)


@lowers(np.ndarray.item)
def item(a: Numeric, /) -> Numeric:
    array = memory.in_memory(a)
    code.check(code.product(array.shape).equals(1))
    wide = {"f": code.F64, "b": code.BOOL}.get(a.dtype.kind, code.INT)
    return memory.strong(
        memory.loaded(memory.copied(array.viewed((), ()), wide)), ScalarType.PYTHON
    )


@lowers(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array = memory.in_memory(a)
    rank = array.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    return with_axes(array, axes_from(axis, rank))


def with_axes(array: Array, added: list[int]) -> Array:
    """Put axes of size 1 at these places of the result."""
    sizes, strides = list(array.shape), list(array.strides)
    for axis in sorted(added):
        sizes.insert(axis, ONE)
        strides.insert(axis, ZERO)
    return array.viewed(sizes, strides)


@lowers(np.squeeze, np.ndarray.squeeze)
def squeeze(a: Any, axis: Any = None) -> Numeric:
    value = memory.numeric(a)
    dropped = axes_from(axis, value.ndim)
    if isinstance(value, Number):
        return _without_axes(value)
    array = memory.in_memory(value)
    if axis is None:  # The rank must be known, so a size that cannot be foreseen must not be 1.
        sizes = [code.representative(size) for size in array.shape]
        dropped = [at for at in dropped if code.assumed(sizes[at].equals(1))]
        for at in set(range(array.ndim)) - set(dropped):
            code.check(~array.shape[at].equals(1))
    for at in dropped:
        code.check_equal(array.shape[at], ONE)
    return array.permuted([at for at in range(array.ndim) if at not in dropped])


@lowers(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Array:
    sizes, source = tuple(shape_from(shape)), memory.in_memory(array)
    if source.ndim > len(sizes):
        raise Declined("an array is broadcast to a lower rank")
    memory.fitted(source, sizes, source.dtype)
    # Copy it: the compiler assumes that no two elements of an array share memory.
    result = memory.filled(sizes, source.dtype, source)
    for frozen in (source, result):
        memory.freeze(frozen, "an array changes after np.broadcast_to")
    return result


@lowers(np.lib.stride_tricks.sliding_window_view)
def sliding_windows(x: Any, window_shape: Any, axis: Any = None) -> Array:
    """A copy, as for `broadcast_to`. Each window lies in one piece, with any later axes."""
    source, window = memory.in_memory(x), shape_from(window_shape)
    axes = axes_from(axis, source.ndim)
    if not axes or len(axes) != len(window):
        raise Declined("a window needs one size for each of its axes")
    sizes, split = list(source.shape), max(axes) + 1
    for at, width in zip(axes, window, strict=True):
        code.check(width <= sizes[at])
        sizes[at] = sizes[at] - width + 1
    sizes[split:split], strides = window, list(source.strides)
    strides[split:split] = [source.strides[at] for at in axes]
    is_convolution = source.ndim > 2 and code.assumed(code.product(window) <= _LARGEST_FILTER)
    if not (is_convolution or code.assumed(code.product(sizes) <= _SMALL_COPY)):
        raise NoGain("sliding_window_view would be a large copy, where NumPy makes none")
    result, overlapping = memory.allocate(sizes, source.dtype), source.viewed(sizes, strides)
    with maps.each_index(result.shape[:split]) as place:
        maps.fill(result.at(*place), overlapping.at(*place))
    for frozen in (source, result):
        memory.freeze(frozen, "an array changes after sliding_window_view")
    within = range(split, split + len(axes))
    return result.permuted([*[at for at in range(result.ndim) if at not in within], *within])


@lowers(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Numeric:
    array = memory.in_memory(a)
    if axis is None and array.ndim != 1:
        return reshape(roll(flatten(array), shift), shape(array))
    if isinstance(axis, tuple):
        shifts = shift if isinstance(shift, tuple) else (shift,) * len(axis)
        for step, along in zip(shifts, axis, strict=True):
            array = memory.in_memory(roll(array, step, along))
        return array
    axis = axis_from(0 if axis is None else axis, array.ndim)
    result, length = memory.allocate(array.shape, array.dtype), array.shape[axis]
    moved = code.op("remainder", memory.size_from(shift), length)
    rest = length - moved
    maps.fill(result.part(moved, rest, axis), array.part(ZERO, rest, axis))
    maps.fill(result.part(ZERO, moved, axis), array.part(rest, moved, axis))
    return result


@lowers(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Numeric:
    array = memory.in_memory(a if axis is not None else flatten(memory.numeric(a)))
    axis, (count,) = axis_from(0 if axis is None else axis, array.ndim), shape_from(repeats)
    before, after = array.shape[: axis + 1], array.shape[axis + 1 :]
    result = memory.filled([*before, count, *after], array.dtype, with_axes(array, [axis + 1]))
    return _as_shape(result, [*before[:-1], before[-1] * count, *after])


@lowers(np.tile)
def tile(A: Any, reps: Any) -> Numeric:
    array, counts = memory.in_memory(A), shape_from(reps)
    array = with_axes(array, list(range(len(counts) - array.ndim)))
    pairs = list(zip([ONE] * (array.ndim - len(counts)) + counts, array.shape, strict=True))
    spaced = with_axes(array, list(range(0, 2 * array.ndim, 2)))
    result = memory.filled([size for pair in pairs for size in pair], array.dtype, spaced)
    return _as_shape(result, [count * size for count, size in pairs])
