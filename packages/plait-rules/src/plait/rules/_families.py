"""Families of distributions, as a compiler needs to know them.

Calling a family *freezes* it: ``family(*args).method(x)`` is ``family.method(x, *args)``.
"""

from collections.abc import Callable
from typing import Any

from ._registry import rule_for

# Gives the family and the arguments from which a frozen distribution was made.
Thaw = Callable[[Any], tuple[Any, tuple[Any, ...], dict[str, Any]]]

_families: dict[int, Any] = {}
_thaws: dict[type, Thaw] = {}


def add_family(family: Any) -> None:
    _families[id(family)] = family


def add_thaw(cls: type, thaw: Thaw) -> None:
    _thaws[cls] = thaw


def is_family(x: Any) -> bool:
    """Tell a distribution such as ``scipy.stats.norm``, some of whose methods have rules.

    >>> is_family(abs)
    False
    """
    rule_for(None)  # It loads the rules that are due.
    return id(x) in _families


def thaw_for(x: Any) -> Thaw | None:
    """For a frozen distribution, give the function that finds its family, arguments and keywords.

    >>> thaw_for(1.0) is None
    True
    """
    rule_for(None)
    return _thaws.get(type(x))
