"""Registering one rule for a SciPy function and for its stand-in."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._define import composite
from .._primitive import primitive
from .._types import Function

Define = Callable[[Function], Callable[[Function], Function]]


def offer(f: Function, define: Define) -> Callable[[Function], Function]:
    """Register the decorated rule with `rrule` or `composite`, and bind its name to the stand-in.

    The stand-in calls ``f``, unless it is given an engine's wrappers, which it hands to the engine.
    """

    def register(body: Function) -> Function:
        stand_in = primitive(f)
        for function in (f, stand_in):
            define(function)(body)
        return stand_in

    return register


def shared_names(namespace: dict[str, Any], module: ModuleType) -> list[str]:
    """Give the ``__all__`` of a module of stand-ins: its names that SciPy's module exports too."""
    return sorted(name for name in module.__all__ if callable(namespace.get(name)))


def in_place_of(*routines: Function | None) -> Callable[[Function], Function]:
    """Like `composite`, for methods and for private routines. None is one that SciPy lacks."""

    def register(body: Function) -> Function:
        for f in filter(None, routines):
            composite(f)(body)
        return body

    return register
