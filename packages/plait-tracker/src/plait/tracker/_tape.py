"""The record of one gradient call, and the walk back along it."""

import itertools
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from plait import functors
from plait.rules import GradientError
from plait.rules.engine import Rule, Slot, Slots, Snapshots, Totals

# A function that undoes one operation, followed by its arguments after the first.
Entry = tuple[Any, ...]

_levels = itertools.count(1)
open_tapes: ContextVar[tuple["Tape", ...]] = ContextVar("open_tapes", default=())


class Tape:
    """A flat list of the operations of one gradient call.

    Attributes:
        level: Larger for a call that began later, so an inner call outranks those around it.
            It is 0 once the call has ended, and its values then act as plain ones.
        refusal: The error of a refused conversion, kept in case a library hides it.
    """

    __slots__ = ("entries", "level", "refusal", "snapshots")

    def __init__(self, level: int | None = None) -> None:
        self.level = next(_levels) if level is None else level
        self.entries: list[Entry] = []
        self.snapshots = Snapshots()
        self.refusal: GradientError | None = None

    def close(self) -> list[Entry]:
        """Stop recording and give up the entries, so that a leaked value keeps none alive."""
        entries, self.entries = self.entries, []
        self.level, self.refusal = 0, None
        del self.snapshots
        return entries


@np.errstate(all="ignore")  # Derivatives are often infinite where nothing uses them.
def run_backward(entries: list[Entry], seeds: Iterable[tuple[Slot, Any]]) -> Totals:
    """Pull cotangents back through the entries, dropping each from the list after its use."""
    totals = Totals()
    for slot, seed in seeds:
        totals.add(slot, seed)
    while entries:
        entry = entries.pop()
        entry[0](totals, entry)
    return totals


def undo_rule(totals: Totals, entry: tuple[Any, Slot | Slots, Rule, Any, list[Any]]) -> None:
    _, result, rule, pullback, targets = entry
    dy = totals.pop(result) if isinstance(result, Slot) else totals.pop_tree(result)
    if dy is not None:
        totals.distribute(rule, pullback(dy), targets)


def undo_directly(totals: Totals, entry: Entry) -> None:
    _, result, pullback, targets = entry
    dy = totals.pop(result) if type(result) is Slot else totals.pop_tree(result)
    if dy is not None:
        cotangents = pullback(dy)
        for at, slot in targets:
            totals.add(slot, cotangents[at])


def undo_read(totals: Totals, entry: tuple[Any, Slot, Slot, Any]) -> None:
    _, slot, source, index = entry
    dy = totals.pop(slot)
    if dy is not None:
        totals.add_at(source, index, dy)


def undo_write(totals: Totals, entry: tuple[Any, Slot, Any, Slot | None]) -> None:
    _, destination, index, source = entry
    dy = totals.take(destination, index)
    if source is not None:
        totals.add(source, dy)


def undo_copy(totals: Totals, entry: tuple[Any, Slot, Slot]) -> None:
    _, slot, source = entry
    totals.add(source, totals.pop(slot))


def layout_of(flat: functors.Flattened) -> functors.Flattened:
    """The same tree with its arrays dropped, so that an entry keeps none of them alive."""
    # An empty array stands in for each, since ties are what number the leaves.
    blanks = [np.empty(0, leaf.dtype) if functors.is_array(leaf) else leaf for leaf in flat.leaves]
    return functors.flatten(flat.rebuild(blanks))
