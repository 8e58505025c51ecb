"""Summing the cotangents that reach each value in a backward pass."""

from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plait import devices, functors

from ._context import level_of
from ._errors import GradientError
from ._types import Array, Shape

if TYPE_CHECKING:
    from ._rule import Rule

_FLOAT64 = np.dtype(np.float64)
_BASIC_INDICES = (int, slice, np.integer, type(None), type(...))


class Slot:
    """The identity of one active value, with the shape and dtype that its cotangent must have."""

    __slots__ = ("dtype", "shape")

    def __init__(self, value: Array) -> None:
        if isinstance(value, float):
            self.shape: Shape = ()
            self.dtype: np.dtype[Any] = _FLOAT64
        elif type(value) is complex:
            self.shape, self.dtype = (), np.dtype(complex)
        else:
            self.shape, self.dtype = value.shape, value.dtype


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
        cls = type(part)
        if not (
            (cls is np.float64 or cls is np.ndarray)
            and part.dtype is slot.dtype
            and part.shape == slot.shape
        ):
            if cls is FunctionType:
                part = part()
            if part is None:
                return
            if type(part) is Scattered:
                self._scatter(slot, part.index, part.values)
                return
            part = conform(part, slot.shape, slot.dtype)
        total = self._sums.get(slot)
        if total is None:
            self._sums[slot] = part
        elif not slot.shape:
            self._sums[slot] = total + part
            self._owned.discard(slot)
        elif type(total) is type(part) is np.ndarray and slot in self._owned:
            total += part
        else:
            self._sums[slot] = total + part
            self._owned.add(slot)

    def distribute(
        self, rule: "Rule", cotangents: Any, targets: Sequence[Slot | Slots | None]
    ) -> None:
        """Add what a rule's pullback returned to the targets of the call's arguments."""
        count = rule.cotangent_count(len(targets))
        if not isinstance(cotangents, tuple | list) or len(cotangents) != count:
            got = len(cotangents) if isinstance(cotangents, tuple | list) else "no tuple"
            raise GradientError(
                f"The pullback of {rule.name} must return a tuple of {count}, one entry for each "
                f"parameter that can be positional, and returned {got}. Use None for a setting."
            )
        for at, target in enumerate(targets):
            if target is None:
                continue
            part = cotangents[at]
            part = part() if type(part) is FunctionType else part
            try:
                if isinstance(target, Slot):
                    self.add(target, part)
                else:
                    for slot, found in zip(target.slots, target.layout.gather(part), strict=True):
                        for item in found if slot is not None else ():
                            self.add(slot, item)  # type: ignore[arg-type]
            except ValueError as error:
                raise GradientError(
                    f"The pullback of {rule.name} is wrong for argument {at}. {error}"
                ) from error

    def pop(self, slot: Slot) -> Any:
        """Remove and give the finished sum for a value, or None if nothing reached it."""
        return self._sums.pop(slot, None)

    def take(self, slot: Slot, index: Any) -> Any:
        """Undo ``x[index] = v``: give the cotangent of what was written, and leave zero there."""
        total = self._sums.get(slot)
        if total is None:
            return None
        total = self._writable(slot, total)
        part = total[index]
        if functors.is_array(part) and is_basic_index(index):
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

    def _scatter(self, slot: Slot, index: Any, values: Array) -> None:
        total = self._sums.get(slot)
        if type(total) is np.ndarray and type(values) is np.float64 and type(index) is int:
            if slot in self._owned:
                total[index] += values
                return
        if total is None or level_of(total) < level_of(values):
            zeros = np.zeros_like(values, slot.dtype, shape=slot.shape, order="C")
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
        if not isinstance(cotangent, int | float | complex):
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
        cotangent = np.sum(np.reshape(cotangent, padded), axis=axes)
    return np.reshape(cotangent, shape)
