"""The backward pass.

This is ordinary differentiable Python. Inside another gradient call it is derived like any other
code, which is all that higher derivatives need.
"""

from typing import Any

from numpy import float64

from plait.rules.engine import Scattered, Totals

Entry = tuple[Any, ...]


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
    finally:
        while totals.undone:  # Leave arrays as they were found.
            _restore(*totals.undone.pop())
    return [*map(totals.pop, inputs)]


def pull_item(totals: Pass, entry: Entry) -> None:
    _, result, source, index = entry
    dy = totals.pop(result)
    if dy is not None:
        totals.add_at(source, index, dy)


def pull_view(totals: Pass, entry: Entry) -> None:
    _, result, buffer, index, phase = entry
    dy = totals.pop(result)
    if dy is not None:
        dy = dy if phase is None else dy * phase
        totals.add(buffer, dy if index is ... else Scattered(index, dy))


def pull_rule(totals: Pass, entry: Entry) -> None:
    _, result, rule, pullback, targets = entry
    dy = totals.pop(result)
    if dy is not None:
        totals.distribute(rule, pullback(dy), targets)


def pull_plainly(totals: Pass, entry: Entry) -> None:
    """For one of plait's own rules, whose pullback needs no checking, on arrays alone."""
    _, result, pullback, slots = entry
    dy = totals.pop(result)
    if dy is not None:
        parts = pullback(dy)
        for at, slot in enumerate(slots):
            if slot is not None:
                totals.add(slot, parts[at])


def pull_tree(totals: Pass, entry: Entry) -> None:
    """For a rule with several results. Its pullback gets zeros for those that were not used."""
    _, results, layout, rule, pullback, targets = entry
    parts = [slot and totals.pop(slot) for slot, _ in results]
    if any(part is not None for part in parts):
        for at, (slot, like) in enumerate(results):
            if slot is not None and parts[at] is None:
                zeros = slot.zeros(like)
                parts[at] = zeros if slot.shape else zeros[()]
        totals.distribute(rule, pullback(layout.rebuild(parts)), targets)


def undo_write(totals: Pass, entry: Entry) -> None:
    """Give the pullbacks before a write the values that they saw."""
    _, target, index, old, buffer, place, source = entry
    new = target[index]
    totals.undone.append((target, index, new if type(new) is float64 else new.copy()))
    _restore(target, index, old)
    if buffer is not None:
        part = totals.take(buffer, place)
        if source is not None:
            totals.add(source, part)


def _restore(target: Any, index: Any, values: Any) -> None:
    try:
        target[index] = values
    except ValueError:  # It has been made read-only since the write.
        target.setflags(write=True)
        target[index] = values
        target.setflags(write=False)
