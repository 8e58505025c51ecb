"""The backward pass.

This is ordinary differentiable Python. Inside another gradient call its steps can be derived like
any other code, which is all that higher derivatives need. `_nested_pass` only makes that quicker.
"""

from typing import Any

from numpy import float64

from plait.rules.engine import Scattered, Totals

Entry = tuple[Any, ...]  # One of the steps below, and then whatever that step needs.


class Pass(Totals):
    """The sums of one backward pass, and the writes that it has undone."""

    __slots__ = ("undone",)

    def __init__(self) -> None:
        Totals.__init__(self)
        self.undone: list[tuple[Any, Any, Any]] = []


def walk(entries: list[Entry], seeds: list[Any], inputs: list[Any]) -> list[Any]:
    """Use up a list of entries, from ``(slot, cotangent)`` seeds to the inputs' cotangents."""
    totals = Pass()
    for slot, seed in seeds:
        totals.add(slot, seed)
    try:
        while entries:
            entry = entries.pop()
            entry[0](totals, entry)
        redo(totals.undone)  # Not in a finally, which Ctrl-C could cut short.
    except BaseException:
        redo(totals.undone)
        raise
    return [*map(totals.pop, inputs)]


def redo(undone: list[tuple[Any, Any, Any]]) -> None:
    """Leave arrays as they were found. If this is interrupted, another call finishes the work."""
    while undone:
        _restore(*undone[-1])
        undone.pop()


def pull_view(totals: Pass, entry: Entry) -> None:
    """For a view, whose place in its buffer was found by `Buffer.locate`."""
    _, result, buffer, index, phase = entry
    dy = totals.pop(result)
    if dy is not None:
        dy = dy if phase is None else dy * phase
        totals.add(buffer, dy if index is ... else Scattered(index, dy))


def undo_write(totals: Pass, entry: Entry) -> None:
    """Give the pullbacks before a write the values that they saw, and its source a cotangent."""
    _, target, index, old, buffer, place, phase, source = entry
    new = target[index]
    totals.undone.append((target, index, new if type(new) is float64 else new.copy()))
    _restore(target, index, old)
    if buffer is None or (part := totals.take(buffer, place)) is None:
        return
    if phase is not None:  # Only the real or the imaginary half of each element was replaced.
        replaced = (part / phase).real
        totals.add_at(buffer, place, part - replaced * phase)
        part = replaced
    if source is not None:
        totals.add(source, part)


def _restore(target: Any, index: Any, values: Any) -> None:
    try:
        target[index] = values
    except ValueError:  # It has been made read-only since the write.
        target.setflags(write=True)
        target[index] = values
        target.setflags(write=False)
