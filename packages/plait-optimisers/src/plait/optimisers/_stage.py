"""The parts of a state, and their form as plain data."""

from dataclasses import dataclass, replace
from typing import Any

from plait import functors

from ._rule import Memory, Rule


@dataclass(slots=True)
class Slot:
    """One rule's dealings with one parameter, which it has been applied to ``count`` times."""

    index: int
    rule: Rule
    memory: Memory
    is_last: bool = True
    count: int = 0


@dataclass(slots=True)
class Stage:
    """One rule of a combination, as it was set up, and the step number for its schedule."""

    rule: Rule
    slots: list[Slot]
    steps: int = 0


def describe(slot: Slot, original: Rule) -> dict[str, Any]:
    """Give all that a slot holds but its arrays. A schedule is code, and is only named."""
    adjusted = {k: v for k, v in vars(slot.rule).items() if v is not vars(original)[k]}
    plain = {k: v for k, v in adjusted.items() if _is_plain(v)}
    return {
        "count": slot.count,
        "memory": [None if functors.is_array(item) else item for item in slot.memory],
        "adjusted": {k: v for k, v in plain.items() if v != vars(original)[k]},
        "unsaved": sorted(adjusted.keys() - plain.keys()),
    }


def revive(stage: Stage, descriptions: list[dict[str, Any]]) -> list[Slot]:
    """Make the slots that were described, around the arrays of those that a stage has now."""
    slots = []
    rules: dict[str, Rule] = {}  # Slots that share a rule object share one call of its kernel.
    for slot, saved in zip(stage.slots, descriptions, strict=True):
        settings = dict(saved["adjusted"])
        for name in saved["unsaved"]:
            settings[name] = getattr(slot.rule, name)
            if _is_plain(settings[name]):
                raise ValueError(
                    f"The saved optimiser's {name} was adjusted to a schedule, which a file cannot "
                    "hold. Adjust this one in the same way first."
                )
        if unknown := settings.keys() - vars(stage.rule):
            raise ValueError(f"{type(stage.rule).__name__} has no settings {sorted(unknown)}.")
        key = repr(sorted(settings.items()))
        if key not in rules:
            rules[key] = stage.rule._with(**settings)
        pairs = zip(slot.memory, saved["memory"], strict=True)
        memory = tuple(ours if theirs is None else theirs for ours, theirs in pairs)
        slots.append(replace(slot, rule=rules[key], memory=memory, count=int(saved["count"])))
    return slots


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)
