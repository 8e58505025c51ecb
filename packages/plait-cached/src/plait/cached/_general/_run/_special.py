"""Special methods, looked up on the type as Python looks them up."""

from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from .._record import _calls
from .._record._values import is_on_device, is_python_class

MISSING: Any = object()

_COMPILED = (WrapperDescriptorType, MethodDescriptorType)


def find(cls: type, name: str) -> Any:
    """What a class or its bases define under a name, unbound, or `MISSING`."""
    for base in cls.__mro__:
        if name in (defined := base.__dict__):
            return defined[name]
    return MISSING


def python_method(obj: Any, name: str) -> Any:
    """An object's special method, bound and derived, or None if it is absent or compiled."""
    found = find(type(obj), name)
    if found is MISSING or found is None or is_on_device(obj):
        return None
    if type(found) in _COMPILED and found.__name__ == name:  # Not __getattr__ = dict.get.
        return None
    if type(found) is FunctionType or hasattr(type(found), "__get__"):
        found = found.__get__(obj, type(obj))
    return _calls.callee(found)


def through_method(builtin: Any, name: str) -> Any:
    """Make a stand-in for a built-in that computes nothing, but calls a special method."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        method = python_method(args[0], name) if len(args) == 1 else None
        return builtin(*args, **kwargs) if method is None else method()

    return stand_in


def truth(value: Any) -> Any:
    """Something that is true exactly when the value is."""
    if type(value) is bool or not is_python_class(type(value)):
        return value
    method = python_method(value, "__bool__")
    if method is None and find(type(value), "__bool__") is MISSING:
        method = python_method(value, "__len__")
    return value if method is None else method()


class _Tested:
    """An operand of ``and`` or ``or``, whose truth has been found by its derived methods."""

    def __init__(self, value: Any, verdict: Any) -> None:
        self.value, self._verdict = value, verdict

    def __bool__(self) -> bool:
        return bool(self._verdict)


def tested(value: Any) -> Any:
    """What ``and`` or ``or`` is to test in place of an operand."""
    verdict = truth(value)
    return value if verdict is value else _Tested(value, verdict)


def chosen(operand: Any) -> Any:
    """The value of an ``and`` or ``or``, from the operand at which it stopped."""
    return operand.value if type(operand) is _Tested else operand
