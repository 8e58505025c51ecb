"""Making text from values, with their special methods derived."""

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, AnyStr

from numpy import ndarray

from .._record._reach import involves_active
from .._record._tape import state
from .._record._values import INERT, INEXACT_SCALARS, is_container, is_inexact
from ._net import with_net
from ._read_back import note_shown
from ._special import find, python_method

Function = Callable[..., Any]

_METHODS = ("__repr__", "__str__", "__format__")
_NUMBERS = frozenset({*INEXACT_SCALARS, ndarray})


class _Shown:
    """Formats an object by its derived methods, in case they compute something and keep it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def _text(self, name: str, *args: Any) -> str:
        value = self._value
        method = python_method(value, name)
        if method is None:
            compiled = getattr(value, name)
            method = compiled if is_inexact(value) else partial(with_net, compiled)
        text: str = method(*args)
        return noted(text, (value,))

    def __repr__(self) -> str:
        return self._text("__repr__")

    def __str__(self) -> str:
        is_inherited = find(type(self._value), "__str__") is object.__str__
        return repr(self) if is_inherited else self._text("__str__")

    def __format__(self, specification: str) -> str:
        is_inherited = find(type(self._value), "__format__") is object.__format__
        return (
            str(self)
            if is_inherited and not specification
            else self._text("__format__", specification)
        )


def shown(value: Any) -> Any:
    """Something that has the same text as the value."""
    cls = type(value)
    if cls in _NUMBERS:
        return _Shown(value) if state.tape.is_active(value) else value
    if cls in INERT or issubclass(cls, type):
        return value
    is_python = any(type(find(cls, name)) is FunctionType for name in _METHODS)
    return _Shown(value) if is_python or is_container(value) else value


def showing(f: Function) -> Function:
    """Make the stand-in for a built-in that makes text."""
    return lambda *args, **kwargs: f(*map(shown, args), **kwargs)


def printing(*args: Any, **kwargs: Any) -> None:
    """The stand-in for ``print``. A number that goes straight to the console is not read back."""
    file = kwargs.get("file")
    unwatched = _NUMBERS if file is None or file is sys.stdout or file is sys.stderr else ()
    print(*[value if type(value) in unwatched else shown(value) for value in args], **kwargs)


def noting(f: Function) -> Function:
    """Make the stand-in for a method that makes text."""
    return lambda *args, **kwargs: noted(with_net(f, *args, **kwargs), (*args, *kwargs.values()))


def noted(text: AnyStr, values: tuple[Any, ...]) -> AnyStr:
    """Give back some text, and remember it if it shows an active number."""
    if involves_active([value for value in values if is_inexact(value) or is_container(value)]):
        note_shown(text, values)
    return text
