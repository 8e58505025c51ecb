"""Making instances, with ``__new__``, ``__init__`` and ``__post_init__`` derived."""

from types import FunctionType
from typing import Any

from . import _calls
from ._attributes import attribute, set_attribute, store
from ._net import netted, with_net
from ._refusals import check_constant
from ._special import find


def construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Do what ``type.__call__`` does."""
    new = cls.__new__
    if new is not object.__new__:
        obj = _calls.callee(new)(cls, *args, **kwargs)
    elif cls.__init__ is object.__init__:
        return type.__call__(cls, *args, **kwargs)
    else:
        obj = object.__new__(cls)
    if isinstance(obj, cls) and type(obj).__init__ is not object.__init__:
        result = _calls.callee(attribute(type(obj), "__init__"))(obj, *args, **kwargs)
        if result is not None:
            raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return obj


def class_option(value: Any) -> Any:
    """Give back a keyword of a class statement, which Python hands to code that is not derived."""
    if not isinstance(value, type):
        check_constant(type.__init_subclass__, (value,))
    return value


def generated_method(f: FunctionType) -> Any:
    """What stands in for a method that the standard library wrote, and that has no source."""
    if str(f.__globals__.get("__name__")).startswith("namedtuple_"):
        return f
    if not f.__code__.co_qualname.startswith("__create_fn__."):
        return None
    if f.__name__ != "__init__":
        return netted(f)  # Comparing, hashing and printing a dataclass computes nothing.
    return lambda obj, /, *args, **kwargs: _initialise(f, obj, args, kwargs)


class _Rehearsal:
    """Takes an instance's place in a dataclass's ``__init__``, to learn what that would do."""

    __slots__ = ("__dict__", "_post_init_args")

    def __post_init__(self, *args: Any) -> None:
        self._post_init_args = args


def _initialise(init: FunctionType, obj: Any, args: Any, kwargs: dict[str, Any]) -> None:
    rehearsal = _Rehearsal()
    with_net(init, rehearsal, *args, **kwargs)  # It calls the fields' default factories.
    is_frozen = find(type(obj), "__dataclass_params__").frozen
    for name, value in vars(rehearsal).items():
        (store if is_frozen else set_attribute)(obj, name, value)
    if hasattr(rehearsal, "_post_init_args"):
        _calls.call(obj.__post_init__, *rehearsal._post_init_args)
