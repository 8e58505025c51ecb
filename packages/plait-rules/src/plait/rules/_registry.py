"""Which rule serves each function."""

import importlib
import sys
from typing import Any

from plait import devices

from ._rule import Rule

# The modules of rules that `load_with` has named and that are not loaded yet, with their libraries.
_waiting = {
    "plait.rules.pandas": "pandas",
    "plait.rules.scipy.fft": "scipy.fft",
    "plait.rules.scipy.fftpack": "scipy.fftpack",
    "plait.rules.scipy.interpolate": "scipy.interpolate",
    "plait.rules.scipy.linalg": "scipy.linalg",
    "plait.rules.scipy.ndimage": "scipy.ndimage",
    "plait.rules.scipy.signal": "scipy.signal",
    "plait.rules.scipy.sparse": "scipy.sparse",
    "plait.rules.scipy.sparse.linalg": "scipy.sparse.linalg",
    "plait.rules.scipy.spatial": "scipy.spatial",
    "plait.rules.scipy.special": "scipy.special",
    "plait.rules.scipy.stats": "scipy.stats",
}

_registered: dict[Any, Rule] = {}
_ranks: dict[Any, int] = {}
_built_in: set[Any] = set()
_ready: dict[Any, Rule] = {}  # Those looked up so far, which no later loading can replace.
_state = "not loaded"
_loading_plugins = False
_generation = 0


def register(rule: Rule) -> None:
    """Add a rule. A program's own outranks a plug-in's, which outranks a built-in one."""
    global _generation
    if rule.is_builtin:
        _built_in.add(rule.function)
    rank = 0 if rule.is_builtin else 1 if _loading_plugins else 2
    if _ranks.get(rule.function, 0) <= rank:
        _registered[rule.function], _ranks[rule.function] = rule, rank
        _ready.pop(rule.function, None)
        if not rule.is_builtin:
            _generation += 1


def has_built_in_rule(f: Any) -> bool:
    """Tell whether plait's own rules, of those loaded so far, include one for a function."""
    return f in _built_in


def load_with(library: str, module: str) -> None:
    """Have a module of rules imported once the program has imported the library that it serves.

    A plug-in for a library that is slow to import then costs other programs nothing.

    >>> load_with("big_library.special", "my_plugin.special_rules")
    """
    _waiting[module] = library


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
    if not sys.modules.keys().isdisjoint(_waiting.values()):
        for module, library in list(_waiting.items()):
            if library in sys.modules:
                with devices.extend.loading_lock:
                    importlib.import_module(module)
                _waiting.pop(module, None)
    return True
