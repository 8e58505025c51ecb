"""Summing the cotangents that reach each value in a backward pass."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import float64, ndarray

from plait import devices, functors

from ._context import level_of
from ._errors import GradientError
from ._types import Array, Shape

if TYPE_CHECKING:
    from ._rule import Rule

_FLOAT64 = np.dtype(np.float64)
_PLAIN = frozenset({ndarray, float64, np.float32})
_SEQUENCES = (tuple, list)
_BASIC_INDICES = (int, slice, np.integer, type(None), type(...))
_LARGE = 1 << 15  # From here on, a threaded sum repays the search for its kernel.


@devices.kernel("add")
def _add(x: Array, y: Array) -> Array:
    return x + y


class Slot:
    """The identity of one active value, with the shape and dtype that its cotangent must have."""

    __slots__ = ("dtype", "shape")

    def __init__(self, value: Array) -> None:
        cls = type(value)
        if cls is float64 or cls is float:
            self.shape: Shape = ()
            self.dtype: np.dtype[Any] = _FLOAT64
        elif cls is ndarray or hasattr(value, "dtype"):
            self.shape, self.dtype = value.shape, value.dtype
        else:
            self.shape, self.dtype = (), np.result_type(value)

    def zeros(self, like: Array) -> Array:
        """Make an array of zeros for this value, on the device and for the engine of ``like``."""
        if not self.shape:
            like = np.sum(like)  # CuPy takes a shape of () to mean that of the prototype.
        return np.zeros_like(like, self.dtype, shape=self.shape, order="C")


class Slots(NamedTuple):
    """Where the cotangent of a tree goes: a slot, or None, for each leaf of ``layout``."""

    layout: functors.Flattened
    slots: Sequence[Slot | None]


class Scattered:
    """The cotangent of ``x`` from ``x[index]``: ``values`` at the index, and zero elsewhere."""

    __slots__ = ("index", "values")

    def __init__(self, index: Any, values: Array) -> None:
        self.index = index
        self.values = values


class Watched(tuple[Any, ...]):
    """A pullback's cotangents, with a check for the sums that they are added to."""

    check: Callable[[Any], Any]


def is_basic_index(index: Any) -> bool:
    """Tell whether indexing gives a view or an element, and not a copy."""
    if isinstance(index, tuple):
        return all(isinstance(i, _BASIC_INDICES) and type(i) is not bool for i in index)
    return isinstance(index, _BASIC_INDICES) and type(index) is not bool


def _may_repeat(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return not all(
        isinstance(part, _BASIC_INDICES) or getattr(part, "dtype", None) == np.bool_
        for part in parts
    )


class Totals:
    """The sums of one backward pass, kept in differentiable operations so that passes nest."""

    __slots__ = ("_owned", "_scratch", "_sums")

    def __init__(self) -> None:
        self._sums: dict[Slot, Any] = {}
        self._owned: set[Slot] = set()  # Their sums are arrays that nothing else refers to.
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
            part = conform(part, slot.shape, slot.dtype)
        sums = self._sums
        if slot not in sums:
            sums[slot] = part
        elif slot in self._owned and type(total := sums[slot]) is type(part) is ndarray:
            total += part
        else:
            is_large = type(part) is ndarray and part.size >= _LARGE
            sums[slot] = _add(sums[slot], part) if is_large else sums[slot] + part
            if slot.shape:
                self._owned.add(slot)
            else:
                self._owned.discard(slot)

    def pull_elementwise(self, entry: tuple[Any, ...]) -> None:
        """Pass a cotangent back through an elementwise operation of one or two arguments.

        The entry is ``(anything, slot of the result, values, partial, slot, partial, slot)``,
        with None for the slot of an argument that is constant or absent.
        """
        _, result, values, first, first_slot, second, second_slot = entry
        dy = self._sums.pop(result, None)
        if dy is not None:
            if first_slot is not None:
                self.add(first_slot, dy if first.is_one else first.pull(dy, values))
            if second_slot is not None:
                self.add(second_slot, dy if second.is_one else second.pull(dy, values))

    def distribute(
        self, rule: "Rule", cotangents: Any, targets: Sequence[Slot | Slots | None]
    ) -> None:
        """Add what a rule's pullback returned to the targets of the call's arguments."""
        count = rule.cotangent_count(len(targets))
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

    def _add_tree(self, rule: "Rule", target: Slots, tree: Any) -> None:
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

    def pop(self, slot: Slot) -> Any:
        """Remove and give the finished sum for a value, or None if nothing reached it."""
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
        total = self._sums.get(slot)
        if total is None:
            return None
        total = self._writable(slot, total)
        part = total[index]
        if type(part) is float64:
            pass
        elif functors.is_array(part) and is_basic_index(index):
            part = np.copy(part)
        elif _may_repeat(index) and part.size > 1:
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
        if _may_repeat(index):
            np.add.at(total, index, values)
        else:
            total[index] += values

    def _writable(self, slot: Slot, total: Array) -> Array:
        if slot not in self._owned:
            total = self._sums[slot] = np.copy(total, order="C")
            self._owned.add(slot)
        return total


def conform(cotangent: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Sum a cotangent's broadcast axes, and give it the dtype of its value."""
    if not hasattr(cotangent, "dtype"):
        if not isinstance(cotangent, (int, float, complex)):
            raise ValueError(f"A cotangent must be an array, and is a {type(cotangent).__name__}.")
        cotangent = np.asarray(cotangent)[()]
    if cotangent.shape != shape:
        cotangent = _sum_to(cotangent, shape)
    if cotangent.dtype != dtype:
        if cotangent.dtype.kind == "c" and dtype.kind != "c":
            cotangent = cotangent.real
        cotangent = cotangent.astype(dtype)
    return cotangent


def _sum_to(cotangent: Array, shape: Shape) -> Array:
    given = cotangent.shape
    if not shape:
        return np.sum(cotangent)
    rank = max(len(given), len(shape))
    padded = (1,) * (rank - len(given)) + given
    wanted = (1,) * (rank - len(shape)) + shape
    axes = tuple([axis for axis in range(rank) if padded[axis] != wanted[axis]])
    if any(wanted[axis] != 1 for axis in axes):
        raise ValueError(f"A cotangent of shape {given} does not fit a value of shape {shape}.")
    if axes:
        if cotangent.dtype == np.float16:  # Its sum down an axis stops growing after 2,048 terms.
            cotangent = cotangent.astype(np.float32)
        cotangent = np.sum(np.reshape(cotangent, padded), axis=axes)
    return np.reshape(cotangent, shape)
