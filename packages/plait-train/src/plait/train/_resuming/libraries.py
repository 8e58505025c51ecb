"""Telling the user's code, which counts by what it does, from a library's, which counts by name."""

from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from plait.functors import origins

from .._members import members


def is_installed(definition: Any) -> bool:
    """Tell whether a function, a class or a module comes from a library, and not from the user."""
    if isinstance(definition, FunctionType):  # A decorator lends it the module of what it wraps.
        name = str(definition.__globals__.get("__name__"))
    else:
        name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    return origins.is_installed(name)


def wrapped_by(wrapper: Any) -> list[FunctionType]:
    """Find the user's functions inside a library's, as ``ad.grad(f)`` or a decorator holds them."""
    found = []
    seen, stack = {id(wrapper)}, [wrapper] if callable(wrapper) else []
    while stack:
        value = stack.pop()
        if isinstance(value, FunctionType) and not is_installed(value):
            found.append(value)
            continue
        for inner in _held(value):
            if callable(inner) and not isinstance(inner, type) and id(inner) not in seen:
                seen.add(id(inner))
                stack.append(inner)
    return found


def _held(value: Any) -> list[Any]:
    held = list(members(value).values())
    for cell in value.__closure__ or () if isinstance(value, FunctionType) else ():
        with suppress(ValueError):  # The variable has no value yet.
            held.append(cell.cell_contents)
    return held
