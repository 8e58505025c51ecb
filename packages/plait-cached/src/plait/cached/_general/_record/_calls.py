"""Calls as derived code makes them: to a handler, which takes the place of what is called.

Any operation may end in a call, and any call in an operation. So this module, which all of them
use, only finds the handlers. `_handlers`, which uses all of them, says how each is chosen.
"""

from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from plait.rules.engine import generation

from ._tape import IDLE, state

Function = Callable[..., Any]

# The types of the compiled functions that live as long as their module.
PERMANENT = frozenset({np.ufunc, type(np.sum), MethodDescriptorType, WrapperDescriptorType})

# Only for compiled functions, and plait's and pandas' own, so that it keeps no user data alive.
handlers: dict[Any, Function] = {}
_generation = 0


class choose:
    """The function that chooses the handler, for each sort of callable."""

    for_function: Function
    for_method: Function
    for_compiled_function: Function
    for_compiled_method: Function
    for_class: Function
    for_object: Function
    hand_over: Function  # Makes a call of NumPy's on objects that hold active values, if it can.


def notice_new_rules() -> None:
    """Forget the handlers that were chosen before the latest rule was registered."""
    global _generation
    if _generation != generation():
        _generation = generation()
        handlers.clear()


def call(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call as derived code would."""
    return callee(f)(*args, **kwargs)


def callee(f: Any) -> Any:
    """What derived code calls in place of ``f``."""
    if state.tape is IDLE:
        return f
    cls = type(f)
    if cls is FunctionType:
        return handlers.get(f) or choose.for_function(f)
    if cls in PERMANENT:
        return handlers.get(f) or choose.for_compiled_function(f)
    if cls is MethodType:
        return choose.for_method(f)
    if cls is BuiltinFunctionType or cls is MethodWrapperType:
        owner = f.__self__
        if owner is None or type(owner) is ModuleType:
            return handlers.get(f) or choose.for_compiled_function(f)
        return choose.for_compiled_method(f, owner)
    return choose.for_class(f) if issubclass(cls, type) else choose.for_object(f)
