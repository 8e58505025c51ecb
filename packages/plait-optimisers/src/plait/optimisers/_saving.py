"""The parts of a state as data that a file can hold, and back again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from plait import devices, functors

from ._arrays import zeros_like
from ._rule import Array, Memory, Rule
from ._stage import Slot, Stage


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


def revive(
    stage: Stage, names: list[str], descriptions: Mapping[str, Any], arrays: Mapping[str, Array]
) -> list[Slot]:
    """Make new slots for a stage, from what was saved under their names."""
    slots = []
    rules: dict[str, Rule] = {}  # Slots that share a rule object share one call of its kernel.
    for name, slot in zip(names, stage.slots, strict=True):
        saved = descriptions[name]
        settings = _settings(slot.rule, saved)
        key = repr(sorted(settings.items()))
        if key not in rules:
            rules[key] = stage.rule._with(**settings)
        memory = _memory(name, slot.memory, saved["memory"], arrays)
        slots.append(replace(slot, rule=rules[key], memory=memory, count=int(saved["count"])))
    return slots


def _settings(rule: Rule, saved: dict[str, Any]) -> dict[str, Any]:
    """Those that had been adjusted. A schedule must come from the rule as it is now."""
    settings = dict(saved["adjusted"])
    for name in saved["unsaved"]:
        settings[name] = getattr(rule, name)
        if _is_plain(settings[name]):
            raise ValueError(
                f"The saved optimiser's {name} was adjusted to a schedule, which a file cannot "
                "hold. Adjust this one in the same way first."
            )
    if unknown := settings.keys() - vars(rule):
        raise ValueError(f"{type(rule).__name__} has no settings {sorted(unknown)}.")
    return settings


def _memory(name: str, ours: Memory, saved: list[Any], arrays: Mapping[str, Array]) -> Memory:
    """A rule may start with a number, or with nothing, where it later keeps an array."""
    if ours and saved and len(ours) != len(saved):
        raise ValueError(
            f"The saved optimiser remembers {len(saved)} things for {name}, and this one "
            f"{len(ours)}."
        )
    memory = []
    for at, item in enumerate(saved):
        key, like = f"{name}.{at}", ours[at] if ours else None
        if item is None and functors.is_array(like):
            item = _filled(like, key, arrays)
        elif item is None and key in arrays:
            item = devices.to(np.copy(arrays[key]), devices.device_of(ours))
        memory.append(item)
    return tuple(memory)


def _filled(like: Array, key: str, arrays: Mapping[str, Array]) -> Array:
    """Copy a saved array into the dtype, layout and device of the one that it replaces."""
    if key not in arrays:
        raise ValueError(f"The saved optimiser's array {key} is missing.")
    saved = arrays[key]
    if saved.shape != like.shape or not np.can_cast(saved.dtype, like.dtype, "same_kind"):
        raise ValueError(
            f"The saved optimiser's array {key} is {saved.dtype} of shape {saved.shape}, and this "
            f"one's is {like.dtype} of shape {like.shape}."
        )
    array = zeros_like(like)
    for block in devices.extend.blocks_of(saved):
        part = devices.to(saved[block], devices.device_of(like))
        # Writing zeros over zeros would only make their pages take memory.
        if type(part) is not np.ndarray or part.ravel("K").view(np.uint8).any():
            array[block] = part
    return array


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)
