"""The functions that `plait.ad` returns, in a form that can be copied and pickled."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

Function = Callable[..., Any]


def transformed(transform: Callable[..., Function], f: Function, *settings: Any) -> Function:
    """Give ``transform(f, *settings)``, a closure, as a function that the same call copies."""
    made = Transformed(transform(f, *settings))
    made._transform, made.function, made.settings = transform, f, settings
    made.kind = transform.__name__[1:]
    return made


class Transformed(functools.partial[Any]):
    """A function that `plait.ad` has made from another.

    It is a partial, since that costs almost nothing to call, and engines see inside it.

    Attributes:
        kind: The name of what made it, such as ``"grad"``.
        function: The function that it was made from.
        settings: The other arguments that were given, in the order of their parameters.

    >>> from plait import ad
    >>> slope = ad.grad(abs)
    >>> slope.kind, slope.function, slope.settings
    ('grad', <built-in function abs>, (0, False, None))
    """

    # Outside __dict__, which functools.wraps would pass on.
    __slots__ = ("_transform", "function", "kind", "settings")
    _transform: Function
    function: Function
    kind: str
    settings: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        f = self._original if self._has_name_of(self.function) else self.function
        return transformed, (self._transform, f, *self.settings)

    def _has_name_of(self, f: Function) -> bool:
        """Tell whether this was made by a decorator, so that the name of ``f`` leads here."""
        try:
            found = operator.attrgetter(f.__qualname__)(sys.modules[f.__module__])
        except (AttributeError, KeyError):
            return False
        return found is self and type(f) is FunctionType

    @functools.cached_property
    def _original(self) -> FunctionType:
        """The decorated function, under a name by which pickle can find it."""
        f: Any = self.function
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        vars(twin).update(vars(f))
        twin.__kwdefaults__, twin.__module__ = f.__kwdefaults__, f.__module__
        twin.__qualname__ = f"{f.__qualname__}._original"
        return twin

    # In all else it is like the closure.

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{self.kind}({self.function!r})"

    @functools.cached_property
    def __name__(self) -> str:
        return self.func.__name__

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.func)
