"""Which rule serves each function."""

import importlib
import sys
from typing import Any

from plait import devices

from ._rule import Rule

# SciPy is slow to import, so each family is loaded only once the program has imported its module.
_SCIPY_FAMILIES = ["scipy.special", "scipy.linalg", "scipy.stats"]

_registered: dict[Any, Rule] = {}
_ranks: dict[Any, int] = {}
_ready: dict[Any, Rule] = {}  # Those looked up so far, which no later loading can replace.
_state = "not loaded"
_loading_plugins = False
_generation = 0


def register(rule: Rule) -> None:
    """Add a rule. A program's own outranks a plug-in's, which outranks a built-in one."""
    global _generation
    rank = 0 if rule.is_builtin else 1 if _loading_plugins else 2
    if _ranks.get(rule.function, 0) <= rank:
        _registered[rule.function], _ranks[rule.function] = rule, rank
        _ready.pop(rule.function, None)
        if not rule.is_builtin:
            _generation += 1


def generation() -> int:
    """A number that changes whenever a rule from outside plait is registered."""
    return _generation


def rule_for(f: Any) -> Rule | None:
    """Give the rule registered for a function, or None.

    >>> import numpy as np
    >>> value, pullback = rule_for(np.copy)(np.ones(2))
    >>> pullback(np.array([3.0, 4.0]))[0]
    array([3., 4.])
    """
    try:
        rule = _ready.get(f)
    except TypeError:  # An unhashable callable cannot have been registered.
        return None
    if rule is None and _load() and (rule := _registered.get(f)) is not None:
        _ready[f] = rule
    return rule if rule is not None else _registered.get(f)


def _load() -> bool:
    """Import the rules that are due. Give False to a caller that is itself part of the loading."""
    global _state, _loading_plugins
    if _state != "loaded":
        with devices.extend.loading_lock:
            if _state == "loading":
                return False
            if _state == "not loaded":
                _state = "loading"
                try:
                    importlib.import_module("plait.rules._numpy")
                    _loading_plugins = True
                    devices.extend.load_plugins("plait.rules")
                    _state = "loaded"
                finally:
                    _loading_plugins = False
                    if _state == "loading":
                        _state = "not loaded"
    for family in _SCIPY_FAMILIES if "scipy" in sys.modules else ():
        if family in sys.modules and f"plait.rules.{family}" not in sys.modules:
            with devices.extend.loading_lock:
                importlib.import_module(f"plait.rules.{family}")
    return True
