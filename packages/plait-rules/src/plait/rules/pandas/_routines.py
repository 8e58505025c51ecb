"""Putting Python in the place of a compiled routine, while keeping that routine's own values."""

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .._inspection import inspection
from .._internals.pandas import routine_named
from .._registry import register
from .._rule import Substitute
from .._types import Function


class Call(SimpleNamespace):
    """The arguments of a call by name, with their defaults, and the `routine` that was called."""

    __slots__ = ("routine", "signature")

    routine: Function
    signature: inspect.Signature

    @inspection
    def run(self, /, **changed: Any) -> Any:
        """Call the routine itself. What it returns or writes is a constant."""
        bound = inspect.BoundArguments(self.signature, {**vars(self), **changed})
        return self.routine(*bound.args, **bound.kwargs)


def replaces(names: str, parameters: str) -> Callable[[Function], Function]:
    """Have engines follow a function of a `Call`, in place of each of some routines."""

    def define(body: Function) -> Function:
        for name in names.split():
            if (routine := routine_named(name, parameters)) is not None:
                register(Substitute(routine, _given_by_name(routine, body)))
        return body

    return define


def substitute(name: str, body: Function | None) -> None:
    """Have engines follow a function of the routine's own arguments, in its place."""
    if body is not None and (routine := routine_named(name)) is not None:
        register(Substitute(routine, body))


def _given_by_name(routine: Function, body: Function) -> Function:
    signature = inspect.signature(routine)

    @inspection
    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        call = Call()
        vars(call).update(bound.arguments)
        call.routine, call.signature = routine, signature
        return call

    return lambda *args, **kwargs: body(bind(args, kwargs))
