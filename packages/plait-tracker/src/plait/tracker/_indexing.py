"""Reading and writing parts of tracked arrays."""

import operator
from typing import Any

import numpy as np
from numpy import float64

from plait.functors import is_array
from plait.rules.arrays import is_basic_index
from plait.rules.engine import Slot, Totals, as_array

from ._apply import innermost_tape
from ._memory import LITTLE, View, view_of
from ._values import Tracked, TrackedArray, current, resolve, stale, tracked


def get_item(self: Tracked, index: Any) -> Any:
    """``self[index]``, which is a view exactly where NumPy's is."""
    array = self if self._tape.level else resolve(self)
    if not isinstance(array, Tracked):
        return array[index]
    tape, view = array._tape, array._view
    is_basic = type(index) is int or is_basic_index(index)
    if type(index) is not int:
        index = tape.snapshots.of(index)
    if view is None or not view.memory.version:
        if view is not None and is_basic and view.is_large_part(array):
            return _part_of_large_view(array, view, index)
        value = array._value
        if type(array) is not TrackedArray and isinstance(value, float | complex):
            value = np.asarray(value)
        result = tracked(value[index], tape)
        tape.entries.append((Totals.pull_read, result._slot, array._slot, index))
    elif is_basic and type(layout := stale(array)[index]) is not float64 and is_array(layout):
        result = tracked(layout, tape)
    else:
        return view.read(index)
    if type(result) is TrackedArray and is_basic and type(array) is TrackedArray:
        result._view = view_of(array).child((operator.getitem, (index,), {}))
    return result


def _part_of_large_view(array: Tracked, view: View, index: Any) -> Any:
    """A loop may make a view anew to read a little of it, as in ``x.T[i]``.

    The view's own cotangent would cost its whole size each time, so such a read goes past it.
    """
    result = tracked(array._value[index], array._tape)
    if result.size * LITTLE < array.size:
        source, where = view.memory.slot, view.locate(index)
    else:
        source, where = array._slot, index
    array._tape.entries.append((Totals.pull_read, result._slot, source, where))
    if type(result) is TrackedArray:
        result._view = view.child((operator.getitem, (index,), {}))
    return result


def set_item(self: Tracked, index: Any, value: Any) -> None:
    """``self[index] = value``."""
    array = self if self._tape.level else resolve(self)
    if not isinstance(array, Tracked):
        array[index] = resolve(value)
        return
    if type(value) in (list, tuple) and innermost_tape(value) is not None:
        value = as_array(value)
    view_of(array).write(index if type(index) is int else array._tape.snapshots.of(index), value)


def assign(self: Tracked, result: Any) -> None:
    """Finish an in-place operator: make ``result`` the contents of ``self``."""
    if not np.can_cast(result.dtype, self.dtype, "same_kind"):
        raise TypeError(f"Cannot cast the result from {result.dtype} to {self.dtype} in place.")
    if result.shape != self.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {self.shape} doesn't match the "
            f"broadcast shape {result.shape}"
        )
    result = current(result)
    if (
        self._view is None
        and isinstance(result, TrackedArray)
        and result._tape is self._tape
        and result.dtype == self.dtype
        and stale(result).strides == stale(self).strides
    ):  # Nothing else can see its memory, so it may as well be the result's.
        self._value, self._slot = result._value, result._slot
    else:
        set_item(self, ..., result)


def set_shape(self: Tracked, shape: Any) -> None:
    """``self.shape = shape``, after which other views of the memory keep their own."""
    array = resolve(self)
    try:
        reshaped: Any = np.reshape(array, shape, copy=False)
    except ValueError:
        np.reshape(stale(array), shape)  # A shape of the wrong size is NumPy's error to raise.
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with "
            "the desired shape."
        ) from None
    if isinstance(array, Tracked):
        array._value, array._slot, array._view = reshaped._value, reshaped._slot, reshaped._view
    else:
        self._value, self._slot = reshaped, Slot(reshaped)


class Flat:
    """The ``flat`` attribute of a tracked array."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self)))

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return np.ravel(self._array.__array__(*args, **kwargs))

    def __getitem__(self, index: Any) -> Any:
        return np.atleast_1d(self._array)[self._locate(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        where = self._locate(index)
        value = as_array(value) if isinstance(value, list | tuple) else value
        if np.ndim(value):  # Values are used in turn, and again from the start if they run out.
            value = np.resize(value, np.shape(where[0]))
        np.atleast_1d(self._array)[where] = value

    def _locate(self, index: Any) -> tuple[Any, ...]:
        positions: Any
        if isinstance(index, slice):
            positions = np.arange(*index.indices(len(self)))
        elif isinstance(index, int | np.integer):
            positions = range(len(self))[index]
        else:
            positions = np.arange(len(self))[index]
        return np.unravel_index(positions, self._array.shape or (1,))
