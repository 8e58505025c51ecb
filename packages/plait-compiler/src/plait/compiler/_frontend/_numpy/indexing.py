"""Subscripts: views for integers and slices, and loops for index arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL, INT, ONE, ZERO, Atom
from ..._ir.declined import Declined
from . import maps, memory
from .elementwise import apply, converted, where
from .ints_as_floats import require_floats
from .values import Array, Number, Numeric, ScalarType, Shape, constant, lowers, may_be_boxed

_VIEW_OR_COPY = (
    "an index is an integer on one path and an array of rank 0 on another, so NumPy gives a view "
    "or a copy, and one of them is written to: use int() on the index"
)


def position(index: Atom, size: Atom) -> Atom:
    """Count a negative index from the end, and check it."""
    index = code.select(index < 0, index + size, index)
    code.check(code.op("within", index, size))
    return index


def _bound(given: Any, size: Atom, low: Atom, high: Atom) -> Atom:
    bound = memory.size_from(given)
    if bound is ZERO and low is ZERO:
        return ZERO
    inside = code.op("maximum", bound + size, low), code.op("minimum", bound, high)
    return code.select(bound < 0, *inside)


def steps_between(start: Atom, stop: Atom, step: Atom) -> Atom:
    """The length of a range."""
    span = code.select(step < 0, start - stop, stop - start)
    stride = code.select(step < 0, -step, step)
    return code.op("maximum", code.ceil_divide(span, stride), 0)


def span_of(index: slice, size: Atom) -> tuple[Atom, Atom, Atom]:
    """Give the start, length and step."""
    step = ONE if index.step is None else memory.size_from(index.step)
    code.check(~step.equals(0))
    is_backward = step < 0
    low = code.select(is_backward, -1, 0)
    high = size + low
    start, stop = code.select(is_backward, high, low), code.select(is_backward, low, high)
    if index.start is not None:
        start = _bound(index.start, size, low, high)
    if index.stop is not None:
        stop = _bound(index.stop, size, low, high)
    if step is ONE and start is ZERO:
        return start, stop, step
    return start, steps_between(start, stop, step), step


class _Subscript:
    """An index applied to an array.

    Attributes:
        view: What the integers and slices leave, without the axes that arrays index.
        picks: For each index array, it and the size and stride of its axis.
        place: The axis of the result at which the shape of the index arrays stands.
    """

    def __init__(self, array: Array, index: Any) -> None:
        items = [_index_item(item) for item in _items_of(index)]
        self.is_element = not any(item is Ellipsis for item in items)
        consumed = sum(_axes_taken(item) for item in items)
        if consumed > array.ndim or sum(item is Ellipsis for item in items) > 1:
            raise Declined(f"too many indices for an array of rank {array.ndim}")
        axes = iter(zip(array.shape, array.strides, strict=True))
        kept: list[tuple[Atom, Atom]] = []
        self.picks: list[tuple[Array, Atom, Atom]] = []
        shift, advanced = ZERO, {}
        for at, item in enumerate(items):
            if item is None:
                kept.append((ONE, ZERO))
            elif item is Ellipsis:
                kept += [next(axes) for _ in range(array.ndim - consumed)]
            elif isinstance(item, slice):
                size, stride = next(axes)
                start, length, step = span_of(item, size)
                shift += start * stride
                kept.append((length, stride * step))
            else:
                advanced[at] = len(kept)
                shift += self._pick(item, [next(axes) for _ in range(_axes_taken(item))])
        kept += axes
        self.view = array.viewed([size for size, _ in kept], [step for _, step in kept], shift)
        if all(isinstance(item, Atom) for item in items):
            self.view = replace(self.view, has_c_order=array.has_c_order)
        are_adjacent = advanced and max(advanced) - min(advanced) < len(advanced)
        self.place = advanced[min(advanced)] if are_adjacent else 0
        self.picked = maps.broadcast_shape((), *[pick.shape for pick, _, _ in self.picks])

    def _pick(self, item: Atom | Array, axes: list[tuple[Atom, Atom]]) -> Atom:
        if isinstance(item, Atom):
            return position(item, axes[0][0]) * axes[0][1]
        if item.dtype == BOOL:
            for size, (full, _) in zip(item.shape, axes, strict=True):
                code.check_equal(size, full)
        picks = nonzero(item) if item.dtype == BOOL else (item,)
        self.picks += [(pick, *axis) for pick, axis in zip(picks, axes, strict=True)]
        return ZERO

    @property
    def shape(self) -> Shape:
        return self.view.shape[: self.place] + self.picked + self.view.shape[self.place :]

    def chosen(self, counters: list[Atom]) -> Array:
        """The part of the array that one position in the index arrays picks."""
        shift = ZERO
        for pick, size, stride in self.picks:
            index = code.read(broadcast(pick, self.picked).element(*counters))
            shift += position(code.cast(index, INT), size) * stride
        return self.view.viewed(self.view.shape, self.view.strides, shift)

    def picks_first(self, array: Array) -> Array:
        """Reorder an array of the result's shape, so that it is indexed as `chosen` is."""
        moved = range(self.place, self.place + len(self.picked))
        return array.permuted([*moved, *[at for at in range(array.ndim) if at not in moved]])


def _items_of(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _index_item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, int) and type(item) is not bool:  # It may be of an IntEnum.
        return memory.size_from(item)
    value = memory.numeric(item)
    if not value.ndim:
        return memory.size_from(value)
    if value.dtype.kind == "f":
        raise Declined("an array of floats is used as an index")
    return memory.in_memory(value)


def _axes_taken(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if isinstance(item, Array) and item.dtype == BOOL else 1


def broadcast(array: Array, shape: Shape) -> Array:
    return array.viewed(shape, maps.spread(array, shape).strides)


def get(value: Numeric, index: Any) -> Numeric:
    subscript = _Subscript(memory.in_memory(value), index)
    if not subscript.picks:
        is_number = subscript.is_element and not subscript.view.ndim
        return memory.loaded(subscript.view) if is_number else _view_or_copy(subscript.view, index)
    result = memory.allocate(subscript.shape, value.dtype)
    rows = subscript.picks_first(result)
    with maps.each_index(subscript.picked) as counters:
        maps.fill(rows.at(*counters), subscript.chosen(counters))
    return replace(result, is_int=value.is_int)


def _view_or_copy(view: Array, index: Any) -> Array:
    """An index array of rank 0 picks what an integer does, but copies as any index array does."""
    boxes = [item for item in _items_of(index) if isinstance(item, Array) or may_be_boxed(item)]
    if not boxes:
        return view
    copy = replace(memory.copied(view), is_int=view.is_int)
    if all(isinstance(box, Number) and box.scalar_type is ScalarType.MAYBE_BOXED for box in boxes):
        for frozen in (view, copy):
            memory.freeze(frozen, _VIEW_OR_COPY)
    return copy


def put(array: Array, index: Any, value: Any, ufunc: Any = None) -> None:
    """Do ``array[index] = value``, or ``ufunc.at(array, index, value)``."""
    if ufunc is None and _is_masking(array, index, value):
        require_floats(array)
        filler = converted(memory.fitted(value, (), array.dtype), array.dtype)
        for size, full in zip(reversed(index[-1].shape), reversed(array.shape), strict=False):
            code.check_equal(size, full)
        memory.assign(array, where(index[-1], memory.strong(filler), array))
        return
    subscript = _Subscript(array, index)
    if not subscript.picks:
        view = subscript.view
        memory.assign(view, value if ufunc is None else apply(ufunc, view, value))
        return
    require_floats(array)
    source = memory.in_memory(memory.fitted(value, subscript.shape, array.dtype))
    memory.settle()
    if memory.may_share(array, source):
        source = memory.copied(source)
    subscript.picks = [
        (memory.copied(pick) if memory.may_share(array, pick) else pick, size, stride)
        for pick, size, stride in subscript.picks
    ]
    rows = subscript.picks_first(broadcast(source, subscript.shape))
    with maps.each_index(subscript.picked) as counters:
        target, row = subscript.chosen(counters), rows.at(*counters)
        maps.fill(target, row if ufunc is None else apply(ufunc, target, row), overwrites=True)


def _is_masking(array: Array, index: Any, value: Any) -> bool:
    """Tell ``array[..., mask] = number``, for which one pass beats picking the elements.

    In a loop it does not, since the whole array might be saved at each step.
    """
    if not isinstance(index, tuple) or len(index) < 2 or code.depth():
        return False
    *before, mask = index
    if not isinstance(mask, Numeric) or mask.dtype != BOOL or not 0 < mask.ndim < array.ndim:
        return False
    is_whole = [isinstance(x, slice) and x.start is x.stop is x.step is None for x in before]
    is_spanned = len(before) == 1 and before[0] is Ellipsis
    is_spanned |= all(is_whole) and len(before) + mask.ndim == array.ndim
    return is_spanned and isinstance(value, int | float | Number)


@lowers(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Array, ...]:
    mask = memory.in_memory(a)
    if not mask.ndim:
        raise Declined("np.nonzero needs an array")
    found = [memory.allocate([code.product(mask.shape)], INT) for _ in mask.shape]
    count = code.cell_holding(ZERO)
    with maps.each_index(mask.shape) as counters:
        slot = code.copy(count)
        for indices, counter in zip(found, counters, strict=True):
            code.write(indices.element(slot), counter)
        is_set = code.cast(code.read(mask.element(*counters)), BOOL)
        code.copy(slot + code.cast(is_set, INT), count)
    total = code.copy(count)
    return tuple(indices.part(ZERO, total) for indices in found)


@lowers(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None) -> Numeric:
    array, picks = memory.in_memory(a), memory.numeric(indices)
    if picks.dtype == BOOL:
        raise Declined("np.take is given booleans")
    if axis is None:
        array, axis = (
            memory.contiguous(memory.copied(array).pointer, [code.product(array.shape)]),
            0,
        )
    picks = picks if picks.ndim else Number(memory.size_from(picks))
    result = get(array, (slice(None),) * axis_from(axis, array.ndim) + (picks,))
    return memory.copied(result) if result.ndim and not picks.ndim else result


def axis_from(given: Any, rank: int) -> int:
    axis = constant(given)
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Declined(f"axis {axis} is out of bounds for an array of rank {rank}")
    return axis % rank


def axes_from(given: Any, rank: int) -> list[int]:
    """Read an ``axis=`` argument, which may be None or several."""
    if given is None:
        return list(range(rank))
    several = given if isinstance(given, tuple | list) else [given]
    axes = [axis_from(axis, rank) for axis in several]
    if len(set(axes)) < len(axes):
        raise Declined("an axis is repeated")
    return axes
