"""Views and writes.

Pullbacks keep the values that they were given, so those are never changed. The first write to an
array, or to any view of it, moves the contents to a private copy. From then on a read copies the
part that it needs from there, and a read or write costs the size of its part, in both passes.

The copy has one slot for all its versions: walking back, a read adds to that part of the
cotangent, and a write takes that part away. A view is an index into the copy, found by doing to
an array of positions whatever was done to make the view.
"""

import operator
from typing import Any

import numpy as np
from numpy import float64

from plait import functors
from plait.rules import GradientError
from plait.rules.engine import Slot, Totals, level_of, user_line

from ._tape import pull_copy, pull_write
from ._values import Tracked, TrackedArray, current, stale, tracked

# A function that makes a view of its first argument, with the rest of its arguments.
Step = tuple[Any, tuple[Any, ...], dict[str, Any]]

_LARGE = 4096  # Elements. A smaller cotangent costs less than finding positions does.
LITTLE = 256  # A read is little if the view is more than so many times its size.


class Memory:
    """The contents that an array and its views share.

    Attributes:
        version: The number of writes so far. After the first, ``data`` is the private copy.
        layout: The first contents, whose strides decide which steps make views.
        lock: Why writes are refused, if they are.
    """

    __slots__ = ("data", "layout", "lock", "slot", "tape", "version")

    def __init__(self, owner: Tracked) -> None:
        self.tape, self.data, self.slot = owner._tape, owner._value, owner._slot
        self.layout = stale(owner)
        self.version = 0
        self.lock: str | None = None

    def read(self, index: Any) -> Tracked:
        """Record ``data[index]``, as a value that later writes do not reach."""
        part = self.data[index]
        is_view = type(part) is not float64 and functors.is_array(part)
        result = tracked(np.copy(part) if is_view else part, self.tape)
        self.tape.entries.append((Totals.pull_read, result._slot, self.slot, index))
        return result

    def write(self, index: Any, value: Any) -> None:
        """Record ``data[index] = value``."""
        value, source = current(value), None
        if self.lock is not None:
            raise GradientError(f"{user_line()} writes to an array {self.lock}. Write to a copy.")
        if isinstance(value, Tracked) and value._tape.level >= self.tape.level:
            if value._tape is not self.tape:
                raise GradientError(
                    f"{user_line()} writes a value of an inner gradient call into an array of an "
                    "outer one. Make the array with np.zeros_like of an inner value."
                )
            value, source = value._value, value._slot
        data = self.data
        if isinstance(value, Tracked) and level_of(value) > level_of(data):
            # An enclosing call must see this write too.
            data = self.slot.zeros(value)
            data[...] = self.data
        elif not self.version:
            data = np.copy(data)
        data[index] = value
        if not self.version:
            original, self.slot = self.slot, Slot(data)
            self.tape.entries.append((pull_copy, self.slot, original))
        self.tape.entries.append((pull_write, self.slot, index, source))
        self.data = data
        self.version += 1


class View:
    """Where an array lies in a `Memory`.

    Attributes:
        part: ``np.real`` or ``np.imag``, for a view of half of each complex element.
    """

    __slots__ = ("_last", "_parent", "_positions", "_step", "_version", "memory", "part")

    def __init__(self, memory: Memory, parent: "View | None" = None, step: Any = None) -> None:
        self.memory, self._parent, self._step = memory, parent, step
        self.part: Any = None if parent is None else parent.part
        self._positions: Any = None
        self._last: Any = None
        self._version = 0

    def child(self, step: Step) -> "View":
        """The view that one more step makes."""
        if step[0] not in (np.real, np.imag):
            return View(self.memory, self, step)
        view = View(self.memory, self, (operator.getitem, (...,), {}))
        if self.part is None and self.memory.slot.dtype.kind == "c":
            view.part = step[0]
        return view

    def read(self, index: Any) -> Any:
        """Record a read of a part of this view, once its memory has been written."""
        if self._parent is None:
            return self.memory.read(index)
        return self._half(self.memory.read(self.locate(index)))

    def read_all(self, owner: Tracked) -> Any:
        """Record a read of all of ``owner``, whose view this is, unless the last one holds."""
        if self._version != self.memory.version:
            whole = self.read(...)
            self._last = whole if isinstance(whole, TrackedArray) else np.copy(whole)
            self._last._value = _in_order_of(stale(owner), self._last._value)
            self._version = self.memory.version
        return self._last

    def peek(self, owner: Tracked) -> Any:
        """The current value of ``owner``, without recording on its tape."""
        if not self.memory.version:
            return owner._value
        whole = self._half(self.memory.data[self.locate(...)])
        return _in_order_of(stale(owner), whole if functors.is_array(whole) else np.copy(whole))

    def write(self, index: Any, value: Any) -> None:
        """Record a write to ``owner[index]``."""
        if self._parent is None:
            self.memory.write(index, value)
            return
        if not self._is_slice_of_root():
            flags = self._find_positions().flags
            if not getattr(flags, "writeable", True):
                raise ValueError("assignment destination is read-only")
        where = self.locate(index)
        if self.part is not None:
            old: Any = self.memory.read(where)
            value = value + 1j * old.imag if self.part is np.real else old.real + 1j * value
        self.memory.write(where, value)

    def is_large_part(self, owner: Tracked) -> bool:
        """Tell whether ``owner`` is a large view, of whole elements, of another array."""
        return self._parent is not None and self.part is None and stale(owner).size > _LARGE

    def _half(self, value: Any) -> Any:
        return value if self.part is None else self.part(value)

    def _is_slice_of_root(self) -> bool:
        parent = self._parent
        return parent is not None and parent._parent is None and self._step[0] is operator.getitem

    def locate(self, index: Any) -> Any:
        """Turn an index into this view into one into the memory."""
        if self._parent is None:
            return index
        if index is ... and self._is_slice_of_root():
            return self._step[1][0]
        positions, shape = self._find_positions()[index], self.memory.slot.shape
        if len(shape) == 1:
            return positions
        if not shape:  # One element, perhaps seen with more axes, and perhaps not selected at all.
            return (None,) * np.ndim(positions) if np.size(positions) else False
        flat = np.unravel_index(np.ravel(positions), shape)
        return tuple([axis.reshape(np.shape(positions))[()] for axis in flat])

    def _find_positions(self) -> Any:
        """The flat position in the memory of each element, laid out as the element itself is."""
        pending, view = [], self
        while view._positions is None and view._parent is not None:
            pending.append(view)
            view = view._parent
        if view._positions is None:
            layout = self.memory.layout
            view._positions = np.empty_like(layout, np.intp)
            view._positions[...] = np.arange(layout.size, like=layout).reshape(layout.shape)
        positions = view._positions
        for view in reversed(pending):
            f, args, kwargs = view._step
            positions = view._positions = f(positions, *args, **kwargs)
        return positions


def _in_order_of(layout: Any, array: Any) -> Any:
    """Give ``array`` with its axes ordered in memory as in ``layout``, for ``order="K"``."""
    if layout.ndim < 2:
        return array
    wanted, found = (
        sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis])) for x in (layout, array)
    )
    if wanted == found:
        return array
    dense = np.copy(np.transpose(array, wanted), order="C")
    return np.transpose(dense, [wanted.index(axis) for axis in range(layout.ndim)])


def view_of(array: Tracked) -> View:
    """Give an array's view, making it the root of a memory if it had none."""
    view: View | None = array._view
    if view is None:
        view = array._view = View(Memory(array))
    return view
