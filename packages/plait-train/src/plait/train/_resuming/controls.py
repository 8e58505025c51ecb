"""What `freeze`, `thaw` and `adjust` have changed, as the record of an optimiser's state has it."""

from collections.abc import Container
from typing import Any

from .description import Description

AS_SET_UP = "as set up"


def controls_of(record: dict[str, Any]) -> Description:
    """Describe each change. A name that is absent is `AS_SET_UP`."""
    controls = {_parameter(path): "frozen" for path in record["frozen"]}
    for name, slot in record["slots"].items():
        for setting, value in slot["adjusted"].items():
            shown = tuple(value) if isinstance(value, list) else value  # JSON has no tuples.
            controls[_setting(name, setting)] = f"adjusted to {shown!r}"
        for setting in slot["unsaved"]:
            controls[_setting(name, setting)] = "adjusted to a schedule"
    return controls


def changed_from(controls: Description, *others: Description) -> set[str]:
    """Name the controls that are as in none of the others."""
    return {
        name
        for name in set(controls).union(*others)
        if all(controls.get(name) != other.get(name) for other in others)
    }


def merged(saved: dict[str, Any], ours: dict[str, Any], changed: Container[str]) -> dict[str, Any]:
    """Give the saved record, with the changed controls as our record has them."""
    frozen = [path for path in saved["frozen"] if _parameter(path) not in changed]
    frozen += [path for path in ours["frozen"] if _parameter(path) in changed]
    slots = {}
    for name, slot in saved["slots"].items():
        adjusted, unsaved = {}, []
        for source, is_ours in ((slot, False), (ours["slots"].get(name, slot), True)):
            for setting, value in source["adjusted"].items():
                if (_setting(name, setting) in changed) == is_ours:
                    adjusted[setting] = value
            unsaved += [s for s in source["unsaved"] if (_setting(name, s) in changed) == is_ours]
        slots[name] = slot | {"adjusted": adjusted, "unsaved": unsaved}
    return saved | {"frozen": frozen, "slots": slots}


def _parameter(path: str) -> str:
    return f"the parameter {path}"


def _setting(slot: str, setting: str) -> str:
    rule, _, path = slot.partition(".")
    return f"optimiser.{rule}.{setting} for {path}"
