"""Making instances, with ``__new__``, ``__init__`` and ``__post_init__`` derived."""

from types import FunctionType, prepare_class
from typing import Any

from plait.functors.origins import home_of, is_users

from .._derive._code import is_derived
from .._record import _calls
from ._attributes import attribute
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
