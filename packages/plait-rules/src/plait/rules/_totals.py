"""Summing the cotangents that reach each value in a backward pass."""

import math
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy import float64, ndarray

from plait import devices, functors

from ._context import level_of
from ._cotangents import Outer, Scattered, Slot, Slots, conform
from ._errors import GradientError
from ._indices import is_basic_index, may_repeat, scatter_add
from ._rule import Rule
from ._types import Array

Entry = tuple[Any, ...]

_PLAIN = frozenset({ndarray, float64, np.float32})
_SEQUENCES = (tuple, list)
_LARGE = 1 << 15  # From here on, a threaded sum repays the search for its kernel.


@devices.kernel("add")
def add(x: Array, y: Array) -> Array:
    """Give ``x + y``, for two arrays of one shape. As a kernel, it may use every thread.

    >>> add(np.ones(2), np.ones(2))
    array([2., 2.])
    """
    return x + y


class Watched(tuple[Any, ...]):
    """A pullback's cotangents, with a check for the sums that they are added to."""

    check: Callable[[Any], Any]


class Totals:
    """The sums of one backward pass, kept in differentiable operations so that passes nest.

    Each ``pull_`` method passes a cotangent back through one operation. It takes an entry of a
    tape: a tuple of the method itself, the slot of the result, and what the method names. So an
    engine walks back with ``entry[0](totals, entry)``.
    """

    __slots__ = ("_outers", "_owned", "_scratch", "_sums")

    def __init__(self) -> None:
        self._sums: dict[Slot, Any] = {}
        self._owned: set[Slot] = set()  # Their sums are arrays that nothing else refers to.
        self._outers: dict[Slot, list[Outer]] = {}  # Parts that are not in the sums yet.
        self._scratch: dict[Slot, Any] = {}

    def add(self, slot: Slot, part: Any) -> None:
        """Add a cotangent, thunk or None. Broadcast axes are summed, and the dtype restored."""
        if type(part) is FunctionType:
            part = part()
        if not (type(part) in _PLAIN and part.dtype is slot.dtype and part.shape == slot.shape):
            if part is None:
                return
            if type(part) is Scattered:
                self.add_at(slot, part.index, part.values)
                return
            if type(part) is Outer:
                self._defer(slot, part)
                return
            part = conform(part, slot.shape, slot.dtype)
        sums = self._sums
        if slot not in sums:
            sums[slot] = part
        elif slot in self._owned and type(total := sums[slot]) is type(part) is ndarray:
            total += part
        else:
            is_large = type(part) is ndarray and part.size >= _LARGE
            sums[slot] = add(sums[slot], part) if is_large else sums[slot] + part
            if slot.shape:
                self._owned.add(slot)
            else:
                self._owned.discard(slot)

    def _defer(self, slot: Slot, part: Outer) -> None:
        waiting = self._outers.setdefault(slot, [])
        waiting.append(Outer(part.left.copy(), part.right.copy()))  # Undoing a write changes them.
        if len(waiting) * sum(slot.shape) >= math.prod(slot.shape):  # They outweigh the matrix.
            self._add_outers(slot)

    def _add_outers(self, slot: Slot) -> None:
        lefts, rights = zip(*self._outers.pop(slot), strict=True)
        self.add(slot, np.dot(np.array(lefts).T, np.array(rights)))

    def distribute(
        self, rule: Rule, cotangents: Any, targets: Sequence[Slot | Slots | None]
    ) -> None:
        """Add what a rule's pullback returned to the targets of the call's arguments."""
        count = rule._cotangent_count(len(targets))
        if not isinstance(cotangents, _SEQUENCES) or len(cotangents) != count:
            got = len(cotangents) if isinstance(cotangents, tuple | list) else "no tuple"
            raise GradientError(
                f"The pullback of {rule.name} must return a tuple of {count}, one entry for each "
                f"parameter that can be positional, and returned {got}. Use None for a setting."
            )
        for at, target in enumerate(targets):
            if target is None:
                continue
            part = cotangents[at]
            if type(part) is FunctionType:
                part = part()
            try:
                if isinstance(target, Slot):
                    self.add(target, part)
                else:
                    self._add_tree(rule, target, part)
            except ValueError as error:
                raise GradientError(
                    f"The pullback of {rule.name} is wrong for argument {at}. {error}"
                ) from error
            if type(cotangents) is Watched:
                slots = [target] if isinstance(target, Slot) else target.slots
                cotangents.check([self._sums.get(slot) for slot in slots if slot is not None])

    def _add_tree(self, rule: Rule, target: Slots, tree: Any) -> None:
        for at, parts in enumerate(target.layout.gather(tree, repeats=True)):
            if (slot := target.slots[at]) is None:
                continue
            # A loop over the places means the array once for each, and fmap means it once in all.
            if len(parts) > 1 and not rule.is_builtin and len(set(map(id, parts))) < len(parts):
                raise ValueError(
                    f"The array at {target.layout.paths()[at]} is tied, and gets the same "
                    "cotangent in two places, which could mean once or twice. Give each place its "
                    "own array, as with 1 * dy, or give the total once and None elsewhere."
                )
            for part in parts:
                self.add(slot, part)

    def pull_rule(self, entry: Entry) -> None:
        """For any rule: ``rule, pullback, targets``. The result may be `Slots`."""
        _, result, rule, pullback, targets = entry
        dy = self.pop_tree(result) if type(result) is Slots else self.pop(result)
        if dy is not None:
            self.distribute(rule, pullback(dy), targets)

    def pull_directly(self, entry: Entry) -> None:
        """For a pullback that needs no checking: ``pullback``, and each argument's slot or None."""
        _, result, pullback, slots = entry
        dy = self.pop(result) if self._outers else self._sums.pop(result, None)
        if dy is not None:
            parts = pullback(dy)
            for at, slot in enumerate(slots):
                if slot is not None:
                    self.add(slot, parts[at])

    def pull_elementwise(self, entry: Entry) -> None:
        """For a `ScalarRule`: ``values``, then a `Partial` and a slot for each of two arguments.

        The slot of an argument that is constant or absent is None.
        """
        _, result, values, first, first_slot, second, second_slot = entry
        dy = self.pop(result) if self._outers else self._sums.pop(result, None)
        if dy is not None:
            if first_slot is not None:
                self.add(first_slot, dy if first.is_one else first.pull(dy, values))
            if second_slot is not None:
                self.add(second_slot, dy if second.is_one else second.pull(dy, values))

    def pull_read(self, entry: Entry) -> None:
        """For ``x[index]``: the slot of ``x``, and ``index``."""
        _, result, source, index = entry
        dy = self.pop(result) if self._outers else self._sums.pop(result, None)
        if dy is not None:
            self.add_at(source, index, dy)

    def pop(self, slot: Slot) -> Any:
        """Remove and give the finished sum for a value, or None if nothing reached it."""
        if slot in self._outers:
            self._add_outers(slot)
        return self._sums.pop(slot, None)

    def pop_tree(self, result: Slots) -> Any:
        """Like `pop`, for a tree of results. If any was used, the others get zeros."""
        slots = [slot for slot in result.slots if slot is not None]
        parts = [self.pop(slot) for slot in slots]
        used = next((devices.unwrap(part) for part in parts if part is not None), None)
        if used is None:
            return None
        for at, slot in enumerate(slots):
            if parts[at] is None:
                parts[at] = slot.zeros(used)[()]
        return result.layout.gradient(parts, again=np.zeros_like)

    def take(self, slot: Slot, index: Any) -> Any:
        """Undo ``x[index] = v``: give the cotangent of what was written, and leave zero there."""
        if slot in self._outers:
            self._add_outers(slot)
        total = self._sums.get(slot)
        if total is None:
            return None
        total = self._writable(slot, total)
        part = total[index]
        if type(part) is float64:
            pass
        elif functors.is_array(part) and is_basic_index(index):
            part = np.copy(part)
        elif may_repeat(index) and part.size > 1:
            part = np.where(self._last_writes(slot, index, devices.unwrap(part)), part, 0)
        total[index] = 0
        return part

    def _last_writes(self, slot: Slot, index: Any, part: Array) -> Array:
        """Mark, among repeated indices, the write that NumPy lets stand."""
        if slot not in self._scratch:
            self._scratch[slot] = np.empty_like(part, np.intp, shape=slot.shape, order="C")
        scratch = self._scratch[slot]
        order = np.arange(part.size, like=part).reshape(part.shape)
        scratch[index] = order
        return scratch[index] == order

    def add_at(self, slot: Slot, index: Any, values: Array) -> None:
        """Add the cotangent of ``x[index]`` to that of ``x``, at the cost of that part alone."""
        total: Any = self._sums.get(slot)
        is_plain = type(total) is ndarray and type(values) in _PLAIN and slot in self._owned
        if is_plain and (type(index) is int or is_basic_index(index)):
            total[index] += values
            return
        if total is None or level_of(total) < level_of(values):
            zeros = slot.zeros(values)
            total = self._sums[slot] = zeros if total is None else np.copy(zeros + total)
            self._owned.add(slot)
        total = self._writable(slot, total)
        if may_repeat(index):
            scatter_add(total, index, values)
        else:
            total[index] += values

    def _writable(self, slot: Slot, total: Array) -> Array:
        if slot not in self._owned:
            total = self._sums[slot] = np.copy(total, order="C")
            self._owned.add(slot)
        return total
