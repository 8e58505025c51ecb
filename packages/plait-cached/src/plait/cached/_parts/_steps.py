"""A loop that machine code runs as far as it can, leaving single steps to the general tier.

A run that stops has changed nothing, and says at which step it was. So the steps before that one
are run again, the general tier takes that one, and machine code goes on from the next.
"""

import sys
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from plait.compiler import Declined, note_step

from .._general import Tape, call, getitem, iterate
from ._sites import OnTrial, Site, Stopped
from ._spans import Layout

SHORTEST_STRETCH = 4  # Fewer steps do not repay entering machine code.
_ENDLESS = 2**60
_PATIENCE = 64  # So many steps may go to the general tier before a loop is judged.


class Ran(tuple[Any, ...]):
    """Stands among a loop's items for the steps that machine code has run, and is their result."""


class Deferred(NamedTuple):
    """A call of what is probably `enumerate`, `zip` or `reversed`, which has not been made."""

    f: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Column(NamedTuple):
    """The items of a sequence at ``first``, ``first + stride``..., or with None those numbers."""

    sequence: Any
    first: int
    stride: int
    length: int

    def end(self, step: int) -> int:
        """The step at which the items run out. A list may change as the loop goes through it."""
        if type(self.sequence) is not list:
            return self.length
        if self.stride > 0:
            return len(self.sequence)
        return self.length if self.first - step < len(self.sequence) else step


def plain_items(source: Any) -> Any:
    """What the general tier would go through."""
    if type(source) is not Deferred:
        return source
    return call(source.f, *map(plain_items, source.args), **source.kwargs)


def stepped(site: Site, tape: Tape, source: Any) -> Any:
    """Give each item that the general tier is to take, and a `Ran` in place of the others."""
    if (columns := _columns(source)) is None:
        site.failure = Declined("this loop goes through something that cannot be indexed")
        return iterate(plain_items(source))
    return _Steps(site, tape, columns)


class _Steps:
    def __init__(self, site: Site, tape: Tape, columns: Any) -> None:
        self._site, self._tape, self._columns = site, tape, columns
        self._flat = _flattened(columns)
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
        return self._item(self._columns, self._step - 1)

    def _run(self, frame: FrameType, end: int) -> Ran | None:
        start, layout = self._step, _layout_of(self._columns)
        columns = [
            argument
            for sequence, first, stride, _ in self._flat
            for argument in (np.int64(first), np.int64(stride), sequence)
            if argument is not None
        ]
        self._general_until = max(end, start + 1)
        while end - start >= SHORTEST_STRETCH:
            # NumPy's integers, since the compiler may take a small one of Python's for a setting.
            first = range, int, note_step, np.int64(start), np.int64(end), *columns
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

    def _item(self, columns: Any, step: int) -> Any:
        if type(columns) is not _Column:
            return tuple([self._item(part, step) for part in columns])
        index = columns.first + step * columns.stride
        return index if columns.sequence is None else getitem(columns.sequence, index)


def endless() -> range:
    """What a `while` loop goes through."""
    return range(_ENDLESS)


def _columns(source: Any) -> Any:
    """A `_Column` for each leaf of an item, or None if the items cannot be had by their number."""
    if type(source) is range:
        fits = max(abs(source.start), abs(source.stop), abs(source.step)) <= _ENDLESS
        return _Column(None, source.start, source.step, len(source)) if fits else None
    if type(source) in (list, tuple) or (type(source) is np.ndarray and source.ndim):
        return _Column(source, 0, 1, len(source))
    if type(source) is not Deferred or not source.args:
        return None
    f, args, kwargs = source
    start = [*args[1:], *kwargs.values(), 0][0]
    if f is enumerate and len(args) + len(kwargs) <= 2 and kwargs.keys() <= {"start"}:
        counter = _columns(range(start, _ENDLESS)) if type(start) is int else None
        parts = [counter, _columns(args[0])]
    elif f is zip and kwargs.keys() <= {"strict"}:
        parts = [*map(_columns, args)]
        if None not in parts and kwargs.get("strict"):
            lengths = {min(column.length for column in _flattened(part)) for part in parts}
            return tuple(parts) if len(lengths) == 1 else None
    elif f is reversed and len(args) == 1 and not kwargs and type(args[0]) is not Deferred:
        if (found := _columns(args[0])) is not None:
            last = found.first + (found.length - 1) * found.stride
            return found._replace(first=last, stride=-found.stride)
        return None
    else:
        return None
    return None if None in parts else tuple(parts)


def _flattened(columns: Any) -> list[_Column]:
    if type(columns) is _Column:
        return [columns]
    return [column for part in columns for column in _flattened(part)]


def _layout_of(columns: Any) -> Layout:
    if type(columns) is _Column:
        return columns.sequence is not None
    return tuple(map(_layout_of, columns))
