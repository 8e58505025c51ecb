"""A backward pass inside another gradient call, which must record its arithmetic.

Deriving the ordinary pass would do, but most of that code is bookkeeping, which is slow once it is
derived. So the usual steps are written here with the operations of derived code, for the
arithmetic alone. Any other step is the ordinary one, derived.
"""

import math
from types import FunctionType
from typing import Any

import numpy as np
from numpy import float64, ndarray

from plait.rules.arrays import conform, is_basic_index, masked_product
from plait.rules.engine import Slot, Slots, Totals

from .._record._arrays import read, write
from .._record._backward import Entry, Pass, redo, undo_write
from .._record._calls import callee
from .._record._reach import reaches_active
from .._record._tape import IDLE, is_active, state, under
from ._operators import OPERATORS

_add, _multiply = OPERATORS["add"], OPERATORS["mul"]
_PLAIN = frozenset({ndarray, float64, np.float32})
_TAKE_ANY_DTYPE = frozenset({float, int, type(None)})


def walk_nested(entries: list[Entry], seeds: list[Any], inputs: list[Any]) -> list[Any]:
    """Do what `_backward.walk` does, so that the enclosing call can differentiate it."""
    totals = _NestedPass()
    for slot, seed in seeds:
        totals.add(slot, seed)
    try:
        while entries:
            entry = entries.pop()
            (_STEPS.get(entry[0]) or callee(entry[0]))(totals, entry)
        totals.redo()  # Not in a finally, which Ctrl-C could cut short.
    except BaseException:
        totals.redo()
        raise
    return [*map(totals.pop, inputs)]


class _NestedPass(Pass):
    """Its methods run as they are written, whether or not derived code calls them."""

    __slots__ = ("_deferred", "_writable_sums")

    def __init__(self) -> None:
        super().__init__()
        self._deferred: set[Slot] = set()  # Part of their sums may be still to compute.
        self._writable_sums: dict[Slot, Any] = {}  # Arrays that nothing else refers to.

    def pop(self, slot: Slot) -> Any:
        self._writable_sums.pop(slot, None)
        return (callee(Totals.pop) if slot in self._deferred else Totals.pop)(self, slot)

    def add(self, slot: Slot, part: Any) -> None:
        if type(part) is FunctionType:
            part = callee(part)()
        if part is None:
            return
        if type(part) not in _PLAIN or (not slot.shape and slot in self._writable_sums):
            self._deferred.add(slot)
            self._writable_sums.pop(slot, None)
            callee(Totals.add)(self, slot, part)
            return
        if part.dtype != slot.dtype or part.shape != slot.shape:
            part = callee(conform)(part, slot.shape, slot.dtype)
        total = self.pop(slot)
        Totals.add(self, slot, part if total is None else _add(total, part))

    def add_at(self, slot: Slot, index: Any, values: Any) -> None:
        total = self._writable_sums.get(slot)
        if total is not None and is_basic_index(index):
            write(total, index, _add(read(total, index), values))
        else:
            callee(Totals.add_at)(self, slot, index, values)
            self._note_writable(slot)

    def take(self, slot: Slot, index: Any) -> Any:
        total = self._writable_sums.get(slot)
        # One element of a device's array is a view, which the zero would overwrite.
        if type(total) is not ndarray or type(index) is not int or total.ndim != 1:
            part = callee(Totals.take)(self, slot, index)
            self._note_writable(slot)
            return part
        part = read(total, index)
        write(total, index, total.dtype.type(0))
        return part

    def _note_writable(self, slot: Slot) -> None:
        if slot.shape and (total := self.pop(slot)) is not None:
            Totals.add(self, slot, total)
            self._writable_sums[slot] = total
        elif not slot.shape:
            self._writable_sums[slot] = None

    def pull_elementwise(self, entry: Entry) -> None:
        _, result, values, first, first_slot, second, second_slot = entry
        if (dy := self.pop(result)) is not None:
            if first_slot is not None:
                self.add(first_slot, dy if first.is_one else _pull(first, dy, values))
            if second_slot is not None:
                self.add(second_slot, dy if second.is_one else _pull(second, dy, values))

    def pull_directly(self, entry: Entry) -> None:
        _, result, pullback, slots = entry
        if (dy := self.pop(result)) is not None:
            for slot, part in zip(slots, _pulled(pullback, dy), strict=False):
                if slot is not None:
                    self.add(slot, part)

    def pull_rule(self, entry: Entry) -> None:
        _, result, rule, pullback, targets = entry
        dy = self.pop_tree(result) if type(result) is Slots else self.pop(result)
        if dy is None:
            return
        parts = _pulled(pullback, dy)
        if type(parts) is not tuple:
            callee(Totals.distribute)(self, rule, parts, targets)
            return
        parts = [_derived(part) if type(part) is FunctionType else part for part in parts]
        self.distribute(rule, parts, targets)

    def pull_read(self, entry: Entry) -> None:
        _, result, source, index = entry
        if (dy := self.pop(result)) is not None:
            self.add_at(source, index, dy)

    def undo_write(self, entry: Entry) -> None:
        _, target, index, old, buffer, place, phase, source = entry
        if type(old) is not float64 or phase is not None or not _is_writable(target):
            callee(undo_write)(self, entry)
            return
        self.undone.append((target, index, read(target, index)))
        write(target, index, old)
        if buffer is not None and (part := self.take(buffer, place)) is not None and source:
            self.add(source, part)

    def redo(self) -> None:
        undone = self.undone
        while undone and _is_writable(undone[-1][0]):
            write(*undone[-1])
            undone.pop()
        if undone:
            callee(redo)(undone)


def _pulled(pullback: Any, dy: Any) -> Any:
    """Call a pullback. Near the loss, it often has nothing that the enclosing call needs."""
    if is_active(dy) or reaches_active(state.tape, (dy, pullback), may_give_up=True):
        return callee(pullback)(dy)
    return under(IDLE, pullback, dy)


def _is_writable(array: Any) -> bool:
    return type(array) is ndarray and array.flags.writeable


def _derived(thunk: Any) -> Any:
    return lambda: callee(thunk)()


def _pull(partial: Any, dy: Any, values: Any) -> Any:
    """`Partial.pull`, where it is no more than a product with a finite derivative."""
    formula = partial.formula
    if partial.is_gate or type(dy) not in _PLAIN or dy.dtype.kind != "f" or not formula:
        return callee(partial.pull)(dy, values)
    if not callable(formula):
        return _multiply(dy, formula)
    for value in values:
        if type(value) not in _TAKE_ANY_DTYPE and getattr(value, "dtype", None) is not dy.dtype:
            return callee(partial.pull)(dy, values)
    try:
        derivative = callee(formula)(*values)
    except ArithmeticError:
        return callee(partial.pull)(dy, values)
    if _is_real_and_finite(derivative):
        return _multiply(dy, derivative)
    return callee(masked_product)(dy, derivative)


def _is_real_and_finite(x: Any) -> bool:
    if type(x) is ndarray:
        return x.dtype.kind != "c" and bool(np.isfinite(x).all())
    return isinstance(x, float | int | np.floating) and math.isfinite(x)


_STEPS: dict[Any, Any] = {
    Totals.pull_elementwise: _NestedPass.pull_elementwise,
    Totals.pull_directly: _NestedPass.pull_directly,
    Totals.pull_rule: _NestedPass.pull_rule,
    Totals.pull_read: _NestedPass.pull_read,
    undo_write: _NestedPass.undo_write,
}
