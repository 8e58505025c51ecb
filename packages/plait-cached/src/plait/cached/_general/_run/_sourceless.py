"""Python functions with no source to derive, such as those that libraries write with ``exec``."""

import functools
from types import FunctionType
from typing import Any

from plait.rules.engine import with_followed_calls
from plait.rules.source import only_passes_values

from .._derive._code import SourceError, derived_function
from .._record import _calls
from .._record._reach import involves_active
from ._attributes import set_attribute, store
from ._hand_over import hand_over
from ._monitor import call_monitored, monitored
from ._special import find


def without_source(f: FunctionType) -> Any:
    """What derived code calls in place of a function that cannot be derived."""
    if (stand_in := _generated_method(f)) is not None:
        return stand_in
    return f if only_passes_values(f.__code__) else functools.partial(_call, f)


def is_sourceless(f: FunctionType) -> bool:
    """Tell whether Cached can neither derive a function, nor do without."""
    if _generated_method(f) is not None or only_passes_values(f.__code__):
        return False
    try:
        return derived_function(f) is None
    except SourceError:  # It is too deep to derive.
        return True


def _call(f: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if involves_active((f, *args, *kwargs.values())):
        return hand_over(f, args, kwargs)
    return f(*args, **kwargs)


def _generated_method(f: FunctionType) -> Any:
    """What stands in for a function if it is a method that a library wrote, or else None."""
    if (stand_in := with_followed_calls(f, _calls.callee)) is not None:
        return stand_in
    if str(f.__globals__.get("__name__")).startswith("namedtuple_"):
        return f
    if not f.__code__.co_qualname.startswith("__create_fn__."):
        return None
    if f.__name__ != "__init__":
        return monitored(f)  # Comparing, hashing and printing a dataclass computes nothing.
    return lambda obj, /, *args, **kwargs: _initialise(f, obj, args, kwargs)


class _Recorder:
    """Takes an instance's place in a dataclass's ``__init__``, to learn what that would do."""

    __slots__ = ("__dict__", "_post_init_args")

    def __post_init__(self, *args: Any) -> None:
        self._post_init_args = args


def _initialise(init: FunctionType, obj: Any, args: Any, kwargs: dict[str, Any]) -> None:
    recorder = _Recorder()
    call_monitored(init, recorder, *args, **kwargs)  # It calls the fields' default factories.
    is_frozen = find(type(obj), "__dataclass_params__").frozen
    for name, value in vars(recorder).items():
        (store if is_frozen else set_attribute)(obj, name, value)
    if hasattr(recorder, "_post_init_args"):
        _calls.call(obj.__post_init__, *recorder._post_init_args)
