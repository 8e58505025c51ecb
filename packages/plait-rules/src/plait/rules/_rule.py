"""The sorts of rule, as engines see them."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.functors.origins import is_plaits

from ._conversions import array_among
from ._errors import GradientError, NoRuleError, name_of, unserved
from ._keywords import SEQUENCES, call_ufunc
from ._signature import Signature
from ._types import Function

Bound = tuple["Rule", tuple[Any, ...], dict[str, Any]]

_UFUNC_KEYWORDS = frozenset({"out", "where", "dtype", "casting", "order", "subok"})
_DISCRETE = frozenset({int, bool, str, type(None)})


class Rule:
    """A function's derivative: called with plain values, it gives ``(value, pullback)``.

    Attributes:
        function: The function that it serves.
        body: What its author wrote.
        is_view: The result may share memory with the first argument. The function only rearranges
            elements, so it does the same to any array with the same layout.
        linear: The function is linear in each of so many first arguments, taken one at a time.
        is_builtin: It comes with plait.
        is_shortcut: The function is a `primitive` whose own code has the same derivative, so a
            compiler may use that code in place of this rule.
    """

    is_shortcut = False

    def __init__(
        self, function: Function, body: Function, *, is_view: bool = False, linear: int = 0
    ) -> None:
        self.function = function
        self.body = body
        self.is_view = is_view
        self.linear = linear or int(is_view)
        is_ours = is_plaits(getattr(body, "__module__", None))
        self.is_builtin = is_ours or (body is function and self.serves_a_library)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.call_as(self.body, args, kwargs)

    def call_as(self, body: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call the rule through an engine's own version of its body."""
        pair = body(*args, **kwargs)
        if type(pair) is not tuple or len(pair) != 2 or not callable(pair[1]):
            raise GradientError(f"The rule for {self.name} must return a pair (value, pullback).")
        return pair

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.name}>"

    @property
    def name(self) -> str:
        """The function's name, for messages."""
        return name_of(self.function)

    @functools.cached_property
    def _signature(self) -> Signature:
        return Signature(self.body)

    @functools.cached_property
    def serves_a_library(self) -> bool:
        """Whether the function is NumPy's or SciPy's, so that ``out=`` has their meaning."""
        return self.name.startswith(("numpy.", "scipy.", "ndarray."))

    @property
    def array_parameters(self) -> list[str]:
        """The parameters of ``body`` for which a list is first made into an array."""
        return [self._signature.names[at] for at in self._signature.arrays]

    @functools.cached_property
    def _plain_counts(self) -> range:
        """The numbers of positional arguments that are valid, and stop short of ``out``."""
        if type(self) not in (Rule, Composite):
            return range(0)
        signature = self._signature
        most = sys.maxsize - 1 if signature.is_variadic else len(signature.names)
        limits = most, signature.out_position, getattr(self.function, "nin", None)
        return range(signature.required, min(n for n in limits if n is not None) + 1)

    @functools.cached_property
    def direct_counts(self) -> range:
        """With so many arrays and settings, an engine may call ``body`` and trust what it gives."""
        is_direct = type(self) is Rule and self.is_builtin and not self.is_view
        return self._plain_counts if is_direct else range(0)

    def _cotangent_count(self, given: int) -> int:
        """How many entries the pullback must return, for a call with so many arguments."""
        count = len(self._signature.names)
        return count if count > given else given

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        """Give the rule that serves this very call, and its arguments, positional where possible.

        That rule is this one, unless the call has what no rule need handle for itself: ``out=``, a
        ufunc's keywords, or a list in place of an array. Then it is a `Composite`.
        """
        if not kwargs and len(args) in self._plain_counts and SEQUENCES.isdisjoint(map(type, args)):
            return self, args, kwargs
        f = self.function
        if isinstance(f, np.ufunc) and (len(args) > f.nin or _UFUNC_KEYWORDS & kwargs.keys()):
            if len(args) > f.nin:
                kwargs = {**kwargs, "out": args[f.nin :]}
            return _CALL_UFUNC, (f, args[: f.nin]), kwargs
        return self._bind(args, kwargs)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        signature = self._signature
        try:
            args, kwargs = signature.bind(args, kwargs)
        except TypeError as error:
            raise self._refusal(str(error)) from None
        lists = [at for at in signature.arrays if at < len(args) and type(args[at]) in SEQUENCES]
        if lists:
            return CALL_WITH_ARRAYS, (self, lists, args, kwargs), {}
        at = signature.out_position
        if at is not None and at < len(args) and args[at] is not None and self.serves_a_library:
            return _CALL_INTO, (self, args[at], (*args[:at], None, *args[at + 1 :]), kwargs), {}
        if "out" in signature.keywords and kwargs.get("out") is not None and self.serves_a_library:
            return _CALL_INTO, (self, kwargs["out"], args, {**kwargs, "out": None}), {}
        return self, args, kwargs

    def call_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the function itself with bound arguments, leaving out the rule's own defaults."""
        signature = self._signature
        count = len(args) if signature.is_variadic else signature.unnamed
        if count < len(args) and args[count] is not signature.defaults[count]:
            count += 1  # NumPy has renamed some of these, such as the shape of reshape.
        rest = zip(signature.names[count:], args[count:], signature.defaults[count:], strict=False)
        named = {name: value for name, value, default in rest if value is not default}
        return self.function(*args[:count], **named, **kwargs)

    def _call_again(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Make the call anew, differentiably, once a list or ``out=`` has been dealt with."""
        return self.call_function(args, kwargs)

    def _refusal(self, reason: str) -> NoRuleError:
        fix = "Call it without that argument, or register a fuller rule with @plait.rules.rrule"
        return unserved(self.function, reason, fix)


class Composite(Rule):
    """A function built from simpler ones. An engine differentiates ``body`` in its place."""

    @property
    def branchless(self) -> Function | None:
        """For some elementwise functions, a form that a compiler may trace in place of ``body``.

        It takes float64 values, and never branches on them. It gives the result, and a mask of the
        elements that only ``body`` gets right.
        """
        return getattr(self.body, "__plait_branchless__", None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NoRuleError(
            f"{self.name} is built from simpler functions, so it takes an engine to find its "
            "pullback. Use plait.ad.vjp, or pass vjp= to check_rrule."
        )

    def _call_again(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Not through the function itself: a method of ndarray would refuse an engine's wrapper.
        rule, args, kwargs = self._bind(args, kwargs)
        return rule.body(*args, **kwargs)


class Substitute(Composite):
    """Python in the place of a library's compiled routine. It gets the very objects of the call."""

    def __init__(self, function: Function, body: Function) -> None:
        super().__init__(function, body)
        self.is_builtin = True


class NonDifferentiable(Rule):
    """A function whose result is a constant. An engine calls it with plain values."""

    def __init__(self, function: Function) -> None:
        super().__init__(function, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs), lambda _: (None,) * len(args)

    def _cotangent_count(self, given: int) -> int:
        return given

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        if kwargs.get("out") is not None and self.serves_a_library:
            rest = {name: value for name, value in kwargs.items() if name != "out"}
            return _CALL_INTO, (self, kwargs["out"], args, rest), {}
        return self, args, kwargs

    def call_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.function(*args, **kwargs)


def is_setting(value: Any) -> bool:
    """Tell whether a value is a tuple of integers, strings and such tuples, like a padding.

    Nothing in it can change or need a gradient, so an engine may hand it to a rule as it is.

    >>> is_setting(((1, 1), "same")), is_setting((1, 0.5))
    (True, False)
    """
    if type(value) is not tuple:
        return False
    for item in value:  # noqa: SIM110 - A generator would take twice as long.
        if type(item) not in _DISCRETE and not is_setting(item):
            return False
    return True


def call_with_arrays(
    rule: Rule, positions: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a function with the lists at some positions made into arrays."""
    arrays = tuple([array_among(args, x) if at in positions else x for at, x in enumerate(args)])
    return rule._call_again(arrays, kwargs)


def call_into(rule: Rule, out: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function, and write its result to ``out``."""
    out = out[0] if isinstance(out, tuple) else out  # Ufunc methods pass a tuple.
    result = rule._call_again(args, {k: v for k, v in kwargs.items() if k != "out"})
    if np.shape(result) != out.shape:
        raise ValueError(f"{rule.name} gives shape {np.shape(result)}, and out has {out.shape}.")
    out[...] = result
    return out


_CALL_UFUNC = Composite(call_ufunc, call_ufunc)
_CALL_INTO = Composite(call_into, call_into)
CALL_WITH_ARRAYS = Composite(call_with_arrays, call_with_arrays)
