"""A loop that machine code runs as far as it can, leaving single steps to the general tier.

A run that stops has changed nothing, and says at which step it was. So the steps before that one
are run again, the general tier takes that one, and machine code goes on from the next.
"""

import sys
from types import FrameType
from typing import Any

import numpy as np

from plait.compiler import Declined, note_step

from .._general import Tape, iterate
from ._columns import arguments_of, columns_of, flattened, item_at, layout_of, plain_items
from ._sites import OnTrial, Site, Stopped

SHORTEST_STRETCH = 4  # Fewer steps do not repay entering machine code.
NOT_INDEXED = "this loop goes through something that cannot be indexed"
_PATIENCE = 64  # So many steps may go to the general tier before a loop is judged.


class Ran(tuple[Any, ...]):
    """Stands among a loop's items for the steps that machine code has run, and is their result."""


def stepped(site: Site, tape: Tape, source: Any) -> Any:
    """Give each item that the general tier is to take, and a `Ran` in place of the others."""
    if (columns := columns_of(source)) is None:
        site.failure = Declined(NOT_INDEXED)
        return iterate(plain_items(source))
    return _Steps(site, tape, columns)


def step_arguments(columns: Any, start: int, end: int) -> list[Any]:
    """Those of a stepwise span's function that come before the variables."""
    return [range, int, note_step, np.int64(start), np.int64(end), *arguments_of(columns)]


class _Steps:
    def __init__(self, site: Site, tape: Tape, columns: Any) -> None:
        self._site, self._tape, self._columns = site, tape, columns
        self._flat = flattened(columns)
        self._step = 0
        self._general_until = 0
        self._waiting: tuple[OnTrial, int] | None = None

    def __iter__(self) -> "_Steps":
        return self

    def __next__(self) -> Any:
        site, frame = self._site, sys._getframe(1)
        if self._waiting is not None and self._step == self._waiting[1]:
            site.judge(self._waiting[0], frame)
            self._waiting = None
        end = min(column.end(self._step) for column in self._flat)
        may_run = self._step >= self._general_until and site.failure is None
        if may_run and (ran := self._run(frame, end)) is not None:
            return ran
        if self._step >= end:
            raise StopIteration
        if self._waiting is None:
            site.missed += 1
            if site.missed > _PATIENCE + site.served and site.failure is None:
                site.failure = Declined("machine code has to leave most steps of this loop")
        self._step += 1
        return item_at(self._columns, self._step - 1)

    def _run(self, frame: FrameType, end: int) -> Ran | None:
        start, layout = self._step, layout_of(self._columns)
        self._general_until = max(end, start + 1)
        while end - start >= SHORTEST_STRETCH:
            first = step_arguments(self._columns, start, end)
            found = self._site.enter(self._tape, frame, layout, first)
            if type(found) is OnTrial:
                self._waiting = found, end
                return None
            if type(found) is not Stopped:
                self._site.served += end - start
                self._step = end
                return Ran(found)
            end = found.step if start <= found.step < end else start
            self._general_until = end + 1
        return None
