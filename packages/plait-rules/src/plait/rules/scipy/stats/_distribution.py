"""Stand-ins for SciPy's distributions, free and frozen."""

import functools
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from plait import functors

from ..._context import is_active
from ..._define import composite
from ..._errors import NoRuleError, user_line
from ..._families import Thaw, add_family, add_thaw
from ..._numpy._arguments import UNSET, given
from ..._types import Array, Function
from .._offer import offer

# The methods that take a point, and then the parameters.
_AT_A_POINT = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
# Those that take the parameters alone, or after a level of confidence.
_SUMMARIES = ("mean", "median", "var", "std", "entropy", "support", "interval")

# What serves each distribution: its stand-in, or else the instance whose methods have rules.
_families: dict[tuple[Any, ...], Any] = {}


def _identity(original: Any) -> tuple[Any, ...]:
    """What the copy in a frozen distribution shares with its original. A class may have several."""
    ends = [getattr(original, end, None) for end in "ab"]
    return type(original), *[end if isinstance(end, Real) else None for end in ends]


def serve_methods(original: Any, methods: Mapping[str, Function]) -> None:
    """Register the methods of one of SciPy's own distributions, free and frozen."""
    for name, body in methods.items():
        composite(getattr(original, name))(body)
    _families.setdefault(_identity(original), original)
    add_family(original)


class Distribution:
    """One of SciPy's distributions, whose listed methods every engine can differentiate.

    Every other attribute is SciPy's own. Calling it freezes its parameters, as in SciPy.
    """

    def __init__(self, original: Any, methods: Mapping[str, Function]) -> None:
        self._original = original
        self._name = f"scipy.stats.{type(original).__name__.removesuffix('_gen')}"
        self._methods = {
            name: offer(getattr(original, name), composite)(body) for name, body in methods.items()
        }
        _families[_identity(original)] = self
        composite(original)(self._freeze)
        add_family(original)
        add_family(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._freeze(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._methods[name] if name in self._methods else getattr(self._original, name)

    def __repr__(self) -> str:
        return f"<differentiable {self._name}>"

    def _freeze(self, *args: Any, **kwargs: Any) -> "Frozen":
        if isinstance(kwargs.get("seed"), Integral):  # Each draw must go on from the last.
            kwargs["seed"] = np.random.RandomState(kwargs["seed"])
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
            return functools.partial(self._evaluate, name)
        if not any(map(is_active, functors.fleaves((self.args, self.kwds)))):
            return getattr(self.family._original(*self.args, **self.kwds), name)
        # Freezing would convert the parameters, so the free distribution is asked instead.
        if name in _AT_A_POINT:
            return functools.partial(self._evaluate, name)
        if name in _SUMMARIES and hasattr(self.family, name):
            return functools.partial(self._call, name)
        if name == "rvs":
            return self._draw
        raise NoRuleError(
            f"{user_line()} asks for {name} of a frozen {self.family._name} whose parameters "
            f"need a gradient. Only these have a rule: {', '.join(self.family._methods)}. Try "
            f"{self.family._name}.{name}(...) with backend=Cached(), or write out the formula."
        )

    def _call(self, name: str, *first: Array, **options: Any) -> Any:
        parameters = {key: value for key, value in self.kwds.items() if key != "seed"}
        return getattr(self.family, name)(*first, *self.args, **parameters, **options)

    def _evaluate(self, name: str, *point: Array, **named: Array) -> Array:
        return self._call(name, _only(point, named))

    def _draw(self, size: Any = UNSET, random_state: Any = None) -> Array:
        random_state = self.kwds.get("seed") if random_state is None else random_state
        return self._call("rvs", random_state=random_state, **given(size=size))


add_thaw(Frozen, lambda frozen: (frozen.family, frozen.args, frozen.kwds))


def _only(point: tuple[Array, ...], named: dict[str, Array]) -> Array:
    """Give the one argument of a frozen method, which SciPy names ``x``, ``k`` or ``q``."""
    found = [*point, *named.values()]
    if len(found) != 1 or not named.keys() <= {"x", "k", "q"}:
        raise TypeError("A method of a frozen distribution takes one argument: x, k or q.")
    return found[0]


def serve_frozen(example: Any, thaw: Thaw) -> None:
    """Register the methods of one class of SciPy's own frozen distributions.

    Each holds a new instance of its distribution, whose bound methods would match no rule.
    """

    def with_family(frozen: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        original, args, kwargs = thaw(frozen)
        return _families.get(_identity(original), original), args, kwargs

    def serve(name: str) -> None:
        @composite(getattr(type(example), name))
        def method(frozen: Any, *point: Array, **named: Array) -> Array:
            family, args, kwargs = with_family(frozen)
            return getattr(family, name)(_only(point, named), *args, **kwargs)

    add_thaw(type(example), with_family)
    for name in _AT_A_POINT:
        if hasattr(example, name):
            serve(name)
