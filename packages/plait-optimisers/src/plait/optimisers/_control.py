"""Changing an optimiser while it trains."""

import difflib
from typing import Any

from ._paths import Path, select
from ._rule import Rule
from ._state import State


def adjust(state: State, path: Path | None = None, **settings: Any) -> State:
    """Change settings in place, for the parameters below a path, and return the state.

    In a chain, every optimiser that has the setting is changed. Moments and step counts are kept.

    >>> from plait.optimisers import Descent, setup, update
    >>> model = {"body": 1.0, "head": 1.0}
    >>> state = adjust(setup(Descent(0.5), model), "body", lr=0.25)
    >>> update(state, model, {"body": 1.0, "head": 1.0})[1]
    {'body': 0.75, 'head': 0.5}
    """
    chosen = set(select(path, state.paths))
    slots = [slot for _, _, slot in state._slots() if slot.index in chosen]
    rules = {id(slot.rule): slot.rule for slot in slots}
    _check_names(settings, list(rules.values()))
    adjusted = {
        key: rule._with(**{name: settings[name] for name in settings.keys() & vars(rule)})
        for key, rule in rules.items()
    }
    for slot in slots:
        slot.rule = adjusted[id(slot.rule)]
    return state


def freeze(state: State, path: Path | None = None) -> State:
    """Stop changing the parameters below a path, or all of them. The state is returned.

    A frozen parameter gets no weight decay, and does not count in `ClipNorm`.

    >>> from plait.optimisers import Descent, setup, update
    >>> model = {"body": 1.0, "head": 1.0}
    >>> state = freeze(setup(Descent(0.5), model), "body")
    >>> update(state, model, {"body": 1.0, "head": 1.0})[1]
    {'body': 1.0, 'head': 0.5}
    """
    for index in select(path, state.paths):
        state.frozen[index] = True
    return state


def thaw(state: State, path: Path | None = None) -> State:
    """Undo `freeze` for the parameters below a path, or all of them. The state is returned.

    >>> from plait.optimisers import Descent, setup
    >>> thaw(freeze(setup(Descent(0.5), {"body": 1.0, "head": 1.0})), "head").frozen
    [True, False]
    """
    for index in select(path, state.paths):
        state.frozen[index] = False
    return state


def _check_names(settings: dict[str, Any], rules: list[Rule]) -> None:
    known = sorted({name for rule in rules for name in vars(rule)})
    for name in settings:
        if name not in known:
            owners = " or ".join(sorted({type(rule).__name__ for rule in rules}))
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"{name!r} is not a setting of {owners}. Choose from {known}.{hint}")
