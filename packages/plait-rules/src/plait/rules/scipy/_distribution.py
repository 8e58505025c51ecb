"""Stand-ins for SciPy's distributions, free and frozen."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from plait import functors

from .._context import is_active
from .._define import composite
from .._errors import NoRuleError
from .._types import Array, Function
from ._offer import offer

# Gives the arguments with which one of SciPy's frozen distributions was made.
Thaw = Callable[[Any], tuple[tuple[Any, ...], dict[str, Any]]]

_by_class: dict[type, "Distribution"] = {}


class Distribution:
    """One of SciPy's distributions, whose listed methods every engine can differentiate.

    Every other attribute is SciPy's own. Calling it freezes its parameters, as in SciPy.
    """

    def __init__(self, original: Any, methods: Mapping[str, Function]) -> None:
        self._original = original
        self._methods = {
            name: offer(getattr(original, name), composite)(body) for name, body in methods.items()
        }
        _by_class[type(original)] = self
        composite(original)(self._freeze)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._freeze(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._methods[name] if name in self._methods else getattr(self._original, name)

    def __repr__(self) -> str:
        return f"<differentiable {type(self._original).__name__.removesuffix('_gen')}>"

    def _freeze(self, *args: Any, **kwargs: Any) -> "Frozen":
        return Frozen(self, args, kwargs)


@functors.functor
class Frozen:
    """A distribution with its parameters, which may need gradients."""

    def __init__(self, family: Distribution, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.family, self.args, self.kwds = family, args, kwds

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("family", "args", "kwds"):
            raise AttributeError(name)
        if name in self.family._methods:
            return functools.partial(self._evaluate, self.family._methods[name])
        if any(map(is_active, functors.fleaves((self.args, self.kwds)))):
            raise NoRuleError.for_function(getattr(self.family._original, name, name))
        return getattr(self.family._original(*self.args, **self.kwds), name)

    def _evaluate(self, method: Function, *point: Array, **named: Array) -> Array:
        return method(_only(point, named), *self.args, **self.kwds)


def _only(point: tuple[Array, ...], named: dict[str, Array]) -> Array:
    """Give the one argument of a frozen method, which SciPy names ``x``, ``k`` or ``q``."""
    given = [*point, *named.values()]
    if len(given) != 1 or not named.keys() <= {"x", "k", "q"}:
        raise TypeError("A method of a frozen distribution takes one argument: x, k or q.")
    return given[0]


def serve_frozen(example: Any, names: list[str], thaw: Thaw, family_of: Function) -> None:
    """Register the methods of one class of SciPy's own frozen distributions."""

    def serve(name: str) -> None:
        function = getattr(type(example), name)

        @composite(function)
        def method(frozen: Any, *point: Array, **named: Array) -> Array:
            family = _by_class.get(family_of(frozen))
            if family is None or name not in family._methods:
                raise NoRuleError.for_function(getattr(family_of(frozen), name))
            args, kwargs = thaw(frozen)
            return family._methods[name](_only(point, named), *args, **kwargs)

    for name in names:
        serve(name)
