"""The record of one gradient call, and the walk back along it."""

import itertools
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from plait.ad.engine import Snapshots
from plait.rules.context import differentiating
from plait.rules.engine import Slot, Totals

# A function that pulls a cotangent back through one operation, and what it needs: see `Totals`.
Entry = tuple[Any, ...]

_levels = itertools.count(1)
_NO_SNAPSHOTS = Snapshots()
open_tapes: ContextVar[tuple["Tape", ...]] = ContextVar("open_tapes", default=())


class Tape:
    """A flat list of the operations of one gradient call.

    Attributes:
        call: The block in which the function runs, which watches for hidden refusals.
        level: Larger for a call that began later, so an inner call outranks those around it.
            It is 0 once the call has ended, and its values then act as plain ones.
    """

    __slots__ = ("call", "entries", "level", "snapshots")

    def __init__(self, call: differentiating, level: int | None = None) -> None:
        self.call = call
        self.level = next(_levels) if level is None else level
        self.entries: list[Entry] = []
        self.snapshots = Snapshots()

    def close(self) -> list[Entry]:
        """Stop recording and give up the entries, so that a leaked value keeps none alive."""
        self.level = 0
        entries, self.entries = self.entries, []
        self.snapshots = _NO_SNAPSHOTS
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


def pull_write(totals: Totals, entry: tuple[Any, Slot, Any, Slot | None]) -> None:
    _, destination, index, source = entry
    dy = totals.take(destination, index)
    if source is not None:
        totals.add(source, dy)


def pull_copy(totals: Totals, entry: tuple[Any, Slot, Slot]) -> None:
    _, slot, source = entry
    totals.add(source, totals.pop(slot))
