"""The methods that libraries write with ``exec``, which have no source to derive."""

from types import FunctionType, SimpleNamespace
from typing import Any

from . import _calls
from ._attributes import set_attribute, store
from ._net import netted, with_net
from ._special import find


def generated_method(f: FunctionType) -> Any:
    """What stands in for a function if it is such a method, or else None."""
    if f.__code__.co_name == "_parse_args_rvs":  # Of scipy.stats: it only passes its arguments on.
        return lambda family, /, *args, **kwargs: f(
            SimpleNamespace(_argcheck_rvs=_calls.callee(family._argcheck_rvs)), *args, **kwargs
        )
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
