"""Making text from values, with their special methods derived."""

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from numpy import ndarray

from .._record._tape import state
from .._record._values import INERT, INEXACT_SCALARS, is_container, is_inexact
from ._monitor import call_monitored
from ._read_back import note_written, noted, passed_on
from ._special import find, python_method

Function = Callable[..., Any]

_METHODS = ("__repr__", "__str__", "__format__")
_CONVERSIONS: dict[str, Function] = {"r": repr, "s": str, "a": ascii}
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
            method = compiled if is_inexact(value) else partial(call_monitored, compiled)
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

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return passed_on(f(*map(shown, args), **kwargs), *args)

    return stand_in


def formatted(value: Any, conversion: str, specification: str) -> str:
    """Give a field of an f-string: ``{value!conversion:specification}``."""
    if conversion:
        text = _CONVERSIONS[conversion](shown(value))
        value = passed_on(text, value)
    text = format(shown(value), specification)
    return passed_on(text, value) if isinstance(value, str) else text


def joined(*parts: str) -> str:
    """Give an f-string, from its literal parts and its fields."""
    return passed_on("".join(parts), *parts)


def printing(*args: Any, **kwargs: Any) -> None:
    """The stand-in for ``print``. A number that goes straight to the console is not marked."""
    file = kwargs.get("file")
    unwatched = _NUMBERS if file is None or file is sys.stdout or file is sys.stderr else ()
    print(*[value if type(value) in unwatched else shown(value) for value in args], **kwargs)
    note_written([sys.stdout if file is None else file], args)


def noting(f: Function) -> Function:
    """Make the stand-in for a method that makes text."""
    return lambda *args, **kwargs: noted(
        call_monitored(f, *args, **kwargs), (*args, *kwargs.values())
    )
