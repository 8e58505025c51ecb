"""Making instances, with ``__new__``, ``__init__`` and ``__post_init__`` derived."""

from types import FunctionType, SimpleNamespace, prepare_class
from typing import Any

from .._derive._code import is_derived
from .._record._reach import home_of, is_users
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


class class_maker:
    """Takes the keywords of a class statement, and acts as its metaclass.

    Python calls the hooks that make a class underived, so they must not get an active value.
    """

    def __init__(self, /, **options: Any) -> None:
        self._options = options

    def __prepare__(self, name: str, bases: tuple[type, ...]) -> Any:
        self._metaclass, members, self._options = prepare_class(name, bases, self._options)
        return members

    def __call__(self, name: str, bases: tuple[type, ...], members: Any) -> Any:
        metaclass: Any = self._metaclass
        values = [*members.values(), *self._options.values()]
        hooks = [metaclass, metaclass.__new__, metaclass.__init__]
        hooks += [base.__init_subclass__ for base in bases]
        hooks += [find(type(value), "__set_name__") for value in values]
        for hook in filter(_is_underived, hooks):
            check_constant(hook, [value for value in values if not callable(value)])
        return metaclass(name, bases, members, **self._options)


def _is_underived(hook: Any) -> bool:
    f = getattr(hook, "__func__", hook)
    return type(f) is FunctionType and is_users(home_of(f)) and not is_derived(f.__code__)


def exception(raised: Any) -> Any:
    """What ``raise`` is to raise. Given a class, Python would make the instance underived."""
    is_class = isinstance(raised, type) and issubclass(raised, BaseException)
    return _calls.call(raised) if is_class else raised


def generated_method(f: FunctionType) -> Any:
    """What stands in for a method that a library generated, and that has no source."""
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
