"""Forward mode: the transpose of each step of a backward pass, taken as soon as it is recorded.

Like the backward pass, this is ordinary differentiable Python, so that it nests. A slot holds a
list with one tangent, or None, for each direction.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import functors
from plait.rules.arrays import conform
from plait.rules.engine import Rule, ScalarRule, Slot, Slots, inspection

from ._backward import Entry
from ._crossing import beside

Tangents = list[Any]

_BY_LAYOUT = frozenset({"A", "K", "a", "k"})


class Applied:
    """A pullback, with the call that gave it."""

    __slots__ = ("args", "kwargs", "pullback", "rule", "value")

    def __init__(
        self,
        rule: Rule,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        value: Any,
        pullback: Callable[[Any], Any],
    ) -> None:
        self.rule, self.args, self.kwargs = rule, args, kwargs
        self.value, self.pullback = value, pullback


class Owned(list[Any]):
    """The tangents of an array that has been written to. Nothing else refers to them."""


def shared(slot: Slot) -> Tangents:
    """A value's tangents, to keep. Its next write will copy them."""
    if type(slot.tangents) is Owned:
        slot.tangents = [*slot.tangents]
    tangents: Tangents = slot.tangents
    return tangents


def fitted(slot: Slot, tangent: Any) -> Any:
    """Give a tangent the shape and dtype of its value."""
    if _fits(slot, tangent):
        return tangent
    tangent = conform(tangent, np.shape(tangent), slot.dtype)
    return tangent if tangent.shape == slot.shape else np.broadcast_to(tangent, slot.shape)


@inspection
def _fits(slot: Slot, tangent: Any) -> bool:
    return tangent is None or (
        getattr(tangent, "dtype", None) == slot.dtype and tangent.shape == slot.shape
    )


def own_copy(slot: Slot, tangent: Any) -> Any:
    """Take in a tangent of the caller's, which the function may yet write to."""
    return None if tangent is None else fitted(slot, np.copy(tangent)[()])


def finished(tangents: Tangents, values: list[Any]) -> Tangents:
    """Make each tangent one of its value's type, with memory of its own."""
    found = []
    for tangent, value in zip(tangents, values, strict=True):
        if functors.is_array(value):
            found.append(np.zeros_like(value) if tangent is None else np.copy(tangent))
        else:
            found.append(type(value)(0 if tangent is None else tangent))
    return found


def _add_up(result: Slot, terms: list[Tangents]) -> None:
    totals = terms[0]
    for term in terms[1:]:
        pairs = zip(totals, term, strict=True)
        totals = [a if b is None else b if a is None else a + b for a, b in pairs]
    result.tangents = [fitted(result, total) for total in totals]


def push_elementwise(entry: Entry) -> None:
    _, result, values, first, first_slot, second, second_slot = entry
    terms = []
    if first_slot is not None:
        terms.append(first.push(shared(first_slot), values, result.dtype))
    if second_slot is not None:
        terms.append(second.push(shared(second_slot), values, result.dtype))
    _add_up(result, terms)


def push_part(entry: Entry) -> None:
    """For an indexing, or for a view whose place in its buffer was found by `Buffer.locate`."""
    _, result, source, index, *phase = entry
    parts = []
    for tangent in source.tangents:
        part = tangent if tangent is None or (index is ... and not source.shape) else tangent[index]
        if part is not None and phase and phase[0] is not None:
            part = np.real(part / phase[0])
        if type(source.tangents) is Owned and functors.is_array(part):
            part = np.copy(part)
        parts.append(fitted(result, part))
    result.tangents = parts


def push_write(entry: Entry, count: int) -> None:
    _, target, _, _, buffer, place, phase, source = entry
    if buffer is None:
        return
    written = [None] * count if source is None else shared(source)
    if type(tangents := getattr(buffer, "tangents", None)) is not Owned:
        tangents = [x if x is None else np.copy(x) for x in tangents or [None] * count]
        tangents = buffer.tangents = Owned(tangents)
    for at, new in enumerate(written):
        if tangents[at] is None and new is not None:
            tangents[at] = buffer.zeros(target)
        if (tangent := tangents[at]) is None:
            continue
        new = 0 if new is None else new if target.dtype.kind == "c" else new.real
        if phase is not None:  # Only the real or the imaginary half of each element is replaced.
            old = tangent[place]
            new = old + (new - np.real(old / phase)) * phase
        tangent[place] = new


@inspection
def has_a_shortcut(call: Applied, result: Any, targets: Sequence[Any]) -> bool:
    """Tell a call whose tangents follow from its rule's description, without its pullback."""
    rule = call.rule
    if type(result) is not Slot:
        return False
    if isinstance(rule, ScalarRule):
        return all(type(target) is not Slots for target in targets)
    if not rule.linear or any(targets[rule.linear :]):
        return False
    if rule.function is np.sum:  # An `initial` would be added to the tangent too.
        return len(call.args) < 6
    # A tangent need not lie in memory as its value does.
    return not (rule.is_view and any(type(x) is str and x in _BY_LAYOUT for x in call.args))


def push_call(call: Applied, result: Slot, targets: Sequence[Any], count: int) -> None:
    """For a call that `has_a_shortcut`."""
    rule, terms = call.rule, []
    for at, target in enumerate(targets):
        if target is None:
            continue
        if isinstance(rule, ScalarRule):
            values = (*call.args, call.value)
            tangents = [beside(call.value, x) for x in shared(target)]
            terms.append(rule.partials[at].push(tangents, values, result.dtype))
            continue
        term = []
        for tangent in shared(target) if type(target) is Slot else _trees(target, call, at, count):
            args = (*call.args[:at], tangent, *call.args[at + 1 :])
            term.append(None if tangent is None else rule.call_function(args, call.kwargs))
        terms.append(term)
    _add_up(result, terms)


def _trees(target: Slots, call: Applied, place: int, count: int) -> list[Any]:
    """The tangents of an argument that is a tree, with zeros for its constants."""
    flat = functors.flatten(call.args[place])
    zeros = [np.zeros_like(leaf) for leaf in flat.leaves]
    columns = [[None] * count if slot is None else shared(slot) for slot in target.slots]
    return [
        flat.rebuild([x if x is not None else zero for x, zero in zip(row, zeros, strict=True)])
        for row in zip(*columns, strict=True)
    ]


def from_rows(result: Slot, rows: list[list[Any]], sources: list[Slot], count: int) -> Tangents:
    """A result's tangents, from the gradient of each element: real parts, and then imaginary."""
    columns, found = [shared(source) for source in sources], []
    for at in range(count):
        parts = []
        for row in rows:
            total: Any = np.float64(0)
            for slope, column in zip(row, columns, strict=True):
                if slope is not None and (tangent := column[at]) is not None:
                    slope = np.where(tangent == 0, _finite(slope), slope)[()]
                    tangent = np.where(slope == 0, _finite(tangent), tangent)[()]
                    total = total + np.sum(np.real(np.conjugate(slope) * tangent))
            parts.append(total)
        whole = np.stack(parts)
        if result.dtype.kind == "c":
            whole = whole[: len(parts) // 2] + 1j * whole[len(parts) // 2 :]
        found.append(fitted(result, np.reshape(whole, result.shape)[()]))
    return found


def _finite(x: Any) -> Any:
    return np.where(np.isfinite(x), x, 0)[()]  # A device takes a number, and no host array.
