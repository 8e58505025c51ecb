"""The record of one gradient call."""

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from plait.ad.engine import Snapshots
from plait.rules.engine import Slot

from ._backward import Entry, pull_view
from ._exports import Exports
from ._memory import Buffer, owner_of, pointer_of
from ._values import is_array

_new_slot = object.__new__
_DTYPES: dict[type, Any] = {float: np.dtype(float), complex: np.dtype(complex)}
_SMALL = 512  # Bytes. An array below this is cheaper to keep than to watch.
_ALLOWANCE = 1 << 16  # So are larger ones, until they add up to this much.


class _Watch(weakref.ref[Any]):
    """Tells a tape that an array has died, before another can take its identity."""

    __slots__ = ("key", "table")

    key: int
    table: dict[int, "_Watch"]


class Tape:
    """The active values of one gradient call, and the steps that lead back from them.

    A value is active if its identity is in ``slots``, or if it is a view of a buffer that is. A
    buffer keeps one slot however often it is written to. A view has a slot of its own only until
    the next write to its buffer, and gets another when it is next read.

    Attributes:
        outer: The tape of the enclosing gradient call, or `IDLE`. Each operation on this tape runs
            under that one, so an enclosing call differentiates the forward pass and the rules.
        is_outermost: There is no enclosing call, so values can be computed directly.
        exports: The strings and files that active values have gone into, or None if there are none.
        is_forward: Its ``entries`` carry tangents on as each comes, and keep nothing.
        memos: What stands in for each ``lru_cache`` during this call.
        borrowed: The owners of the arrays that pullbacks keep uncopied, though they are constant
            here. Each is active on an enclosing tape, so its writes are seen, and can be undone.
            It is None if the pullback may be called after later writes.
        parts: If set, it may give other derived code for the user's functions, which has hooks.
        written: The owners of the buffers that have been written to.
    """

    __slots__ = (
        *("_allowance", "_buffers", "_kept", "_views", "_watched", "entries", "exports"),
        *("is_outermost", "memos", "outer", "slots", "snapshots", "written", "borrowed", "parts"),
        "is_forward",
    )

    def __init__(self, outer: "Tape | None") -> None:
        self.outer: Tape = outer or self
        self.is_outermost = outer is None or outer.outer is outer
        self.slots: dict[int, Slot] = {}
        self.entries: list[Entry] = []
        self.snapshots = Snapshots()
        self.written: dict[int, Any] = {}
        self.borrowed: dict[int, Any] | None = None
        self.parts: Any = None
        self.is_forward = False
        self.memos: dict[Any, Any] = {}
        self.exports: Exports | None = None if outer is None else outer.exports
        self._kept: list[Any] = []  # While a value lives, no other can take its identity.
        self._allowance = _ALLOWANCE
        self._watched: dict[int, Any] = {}
        self._buffers: dict[int, Buffer] = {}  # By the identity of the owner.
        self._views: dict[int, dict[int, Any]] = {}

    def close(self) -> None:
        """Stop watching. The watches refer to the tape, and would keep it for the collector."""
        while self._views:
            self._views.popitem()[1].clear()
        self._watched.clear()
        self.slots.clear()

    def has_borrowed(self, owner: Any) -> bool:
        """Tell whether rules are given this constant itself, and not a copy."""
        return id(owner) in (self.borrowed or ()) or self.snapshots.is_lent(owner)

    def forget_the_dead(self) -> int:
        """Let go of all that only a backward pass would need, and count the values still held."""
        self._kept.append(object())
        *counts, alone = map(sys.getrefcount, self._kept)
        alive = []
        for x, count in zip(self._kept, counts, strict=False):
            if count > alone:
                alive.append(x)
            else:
                self.slots.pop(id(x), None)
                self._views.pop(id(x), None)
        self._kept, self.snapshots = alive, Snapshots()
        self.written.clear()
        return len(alive)

    def start_exports(self) -> Exports:
        """Give ``exports``, made if need be. It is shared with the enclosing calls."""
        if self.exports is None:
            self.exports = Exports() if self.is_outermost else self.outer.start_exports()
        return self.exports

    # Asking

    def holds(self, x: Any) -> bool:
        """Tell whether a value is active on this tape."""
        if id(x) in self.slots:
            return True
        if type(x) is not ndarray and not is_array(x):
            return False
        key = id(x if x.base is None else owner_of(x))
        return key in self.slots or key in self._buffers

    def is_active(self, x: Any) -> bool:
        """Tell whether a value is active on this tape or an enclosing one."""
        return self.holds(x) or (not self.is_outermost and self.outer.is_active(x))

    def slot_of(self, x: Any) -> Slot | None:
        """The slot that stands for a value as it is now, or None for a constant."""
        slot = self.slots.get(id(x))
        if slot is None and is_array(x) and (buffer := self.buffer_of(x)) is not None:
            place = buffer.locate(x)
            slot = self.activate_view(x)
            self.entries.append((pull_view, slot, buffer.slot, *place))
        return slot

    def buffer_of(self, array: Any) -> Buffer | None:
        """The active buffer that an array is, or is a view of."""
        owner = array if array.base is None else owner_of(array)
        slot = self.slots.get(id(owner))
        return self._buffers.get(id(owner)) if slot is None else Buffer(slot, owner.strides, None)

    # Making values active

    def activate(self, x: Any) -> Slot:
        """Make active a new number, or an array that owns its memory."""
        slot = self.slots[id(x)] = _new_slot(Slot)  # Python's call of __init__ would cost more.
        cls = type(x)
        if cls is float or cls is complex:
            slot.shape, slot.dtype = (), _DTYPES[cls]
            self._kept.append(x)
            return slot
        slot.shape, slot.dtype, size = x.shape, x.dtype, x.nbytes
        if size < _SMALL:
            self._kept.append(x)
        elif size <= self._allowance:
            self._allowance -= size
            self._kept.append(x)
        else:
            self._watch(x, self._watched)
        return slot

    def activate_buffer(self, array: Any, owner: Any) -> Slot:
        """Make active a dense array that is the only one in use on its owner's memory."""
        key = id(owner)
        slot = self.activate_view(array)
        pointer = None if array.nbytes == owner.nbytes else pointer_of(array)
        self._buffers[key] = Buffer(slot, array.strides, pointer)
        self._watch(owner, self._watched)
        return slot

    def activate_view(self, view: Any) -> Slot:
        """Give a slot to a view of an active buffer, until that buffer is next written to."""
        self._watch(view, self._views.setdefault(id(owner_of(view)), {}))
        slot = self.slots[id(view)] = Slot(view)
        return slot

    def share(self, number: Any, slot: Slot) -> None:
        """Let a new number stand for the same value as an active one."""
        self.slots[id(number)] = slot
        self._kept.append(number)

    def expire_views(self, owner: Any) -> None:
        """Drop the slots that stand for what a buffer held before a write."""
        views = self._views.get(id(owner))
        while views:  # Dropping a weak reference drops its callback too.
            self.slots.pop(views.popitem()[0], None)

    def _watch(self, array: Any, table: dict[int, _Watch]) -> None:
        watch = table[id(array)] = _Watch(array, self._forget)
        watch.key, watch.table = id(array), table

    def _forget(self, watch: _Watch) -> None:
        key = watch.key
        watch.table.pop(key, None)
        self.slots.pop(key, None)
        self._buffers.pop(key, None)
        self._views.pop(key, None)


IDLE = Tape(None)  # Nothing is ever active on it.


class _State(threading.local):
    """A gradient call never yields to another task, so its thread identifies it."""

    tape = IDLE


state = _State()


def under(tape: Tape, operation: Callable[..., Any], *args: Any) -> Any:
    """Run one of the engine's own operations with another tape as the innermost."""
    previous, state.tape = state.tape, tape
    try:
        return operation(*args)
    finally:
        state.tape = previous


def is_active(x: Any) -> bool:
    """Tell whether any gradient call that is running needs a derivative through a value."""
    return state.tape.is_active(x)
