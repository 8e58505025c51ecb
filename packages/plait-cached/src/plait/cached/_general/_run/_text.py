"""Text made from values. It carries no gradient, so it must not be read back as a number."""

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from plait.rules import GradientError
from plait.rules.engine import user_line

from .._record._tape import state
from .._record._values import INERT, INEXACT_SCALARS, is_container
from ._net import with_net
from ._special import find, python_method

Function = Callable[..., Any]

_METHODS = ("__repr__", "__str__", "__format__")


class _Shown:
    """Formats an object by its derived methods, in case they compute something and keep it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def _text(self, name: str, *args: Any) -> str:
        value = self._value
        text: str = (python_method(value, name) or partial(with_net, getattr(value, name)))(*args)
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
    if cls in INEXACT_SCALARS:
        return _Shown(value) if state.tape.is_active(value) else value
    if cls in INERT or issubclass(cls, type):
        return value
    is_python = any(type(find(cls, name)) is FunctionType for name in _METHODS)
    return _Shown(value) if is_python or is_container(value) else value


def showing(f: Function) -> Function:
    """Make the stand-in for a built-in that makes text."""
    return lambda *args, **kwargs: f(*map(shown, args), **kwargs)


def noting(f: Function) -> Function:
    """Make the stand-in for a method that makes text."""
    return lambda *args, **kwargs: noted(with_net(f, *args, **kwargs), (*args, *kwargs.values()))


def noted(text: str, values: tuple[Any, ...]) -> str:
    """Give back some text, and remember it if it shows an active number."""
    tape = state.tape
    if any(type(value) in INEXACT_SCALARS and tape.is_active(value) for value in values):
        tape.texts.add(text.strip())
    return text


def check_not_shown(text: str) -> None:
    """Raise if some text that is about to be parsed was made from an active number."""
    if text.strip() in state.tape.texts:
        raise GradientError(
            f"{user_line()} reads back {text!r}, the text of a value that needs a gradient, which "
            "would lose that gradient. Use the value itself, or format stop_gradient(value)."
        )
