"""The decorators with which rules are written."""

import inspect
import sys
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from plait.functors.origins import is_plaits, module_of

from ._errors import name_of
from ._primitive import primitive
from ._registry import register
from ._rule import Composite, NonDifferentiable, Rule
from ._scalar import Formula, ScalarRule
from ._types import Function

F = TypeVar("F", bound=Function)


def rrule(f: Function, *, view: bool = False, linear: int = 0) -> Callable[[F], F]:
    """Register the decorated function as the rule for ``f``.

    The rule takes the arguments of ``f`` and returns ``(value, pullback)``. The pullback takes the
    cotangent of the value, and returns one entry for each parameter that can be positional: a
    cotangent, None for zero, or a function of no arguments that is run only if it is needed.
    Engines sum broadcast axes and restore dtypes. Neither function may change its arguments.

    ``view=True`` says that ``f`` only rearranges its first argument, and may share its memory.
    ``linear=n`` says that ``f`` is linear in each of its first ``n`` arguments, as a product is in
    two. Forward mode then applies ``f`` to the tangents, which is quicker than using the pullback.

    >>> @primitive
    ... def softplus(x):
    ...     return np.logaddexp(0, x)
    >>> @rrule(softplus)
    ... def softplus_rule(x):
    ...     return softplus(x), lambda dy: (dy / (1 + np.exp(-x)),)
    """
    _check_callable(f, "rrule")
    _warn_unless_primitive(f, "rrule")

    def define(body: F) -> F:
        register(Rule(f, body, is_view=view, linear=linear))
        return body

    return define


def shortcut_rule(f: Function) -> Callable[[F], F]:
    """Like `rrule`, for one of plait's primitives whose own code has the same derivative."""

    def define(body: F) -> F:
        rule = Rule(f, body)
        rule.is_shortcut = True
        register(rule)
        return body

    return define


def scalar_rule(f: Function, *partials: Formula) -> None:
    """Register the rule of an elementwise function, as one partial derivative for each argument.

    Each is a constant, None if it is not known, or a formula in NumPy's elementwise functions that
    takes the arguments and then the result. For complex arguments give the complex derivative. A
    zero cotangent stays zero where a formula is infinite or NaN.

    >>> @primitive
    ... def scaled_exp(a, x):
    ...     return a * np.exp(x)
    >>> scalar_rule(scaled_exp, lambda a, x, y: np.exp(x), lambda a, x, y: y)
    """
    _check_callable(f, "scalar_rule")
    _warn_unless_primitive(f, "scalar_rule")
    if not partials or (isinstance(f, np.ufunc) and (f.nin, f.nout) != (len(partials), 1)):
        raise TypeError(
            f"scalar_rule needs a function with one result, and one partial derivative for each "
            f"argument. {name_of(f)} was given {len(partials)}."
        )
    _check_formulas(f, partials)
    register(ScalarRule(f, partials, module_of(sys._getframe(1))))


def _check_formulas(f: Function, partials: tuple[Formula, ...]) -> None:
    for formula in partials:
        try:
            if type(formula) is FunctionType:
                inspect.signature(formula).bind(*range(len(partials) + 1))
        except TypeError:
            raise TypeError(
                f"Each formula for {name_of(f)} must take {len(partials) + 1} values: the "
                "arguments and then the result, as in lambda x, y: 1 - y * y for tanh."
            ) from None


def composite(f: Function) -> Callable[[F], F]:
    """Have engines differentiate the decorated function, made of simpler ones, in place of ``f``.

    >>> @primitive
    ... def length(x):
    ...     return np.hypot.reduce(x)
    >>> @composite(length)
    ... def length_from_squares(x):
    ...     return np.sqrt(np.sum(x * x))
    """
    _check_callable(f, "composite")
    _warn_unless_primitive(f, "composite")

    def define(body: F) -> F:
        rule = Composite(f, body)
        rule.is_builtin = is_plaits(module_of(sys._getframe(1)))
        register(rule)
        return body

    return define


def traced_as(branchless: Function, body: F) -> F:
    """Give the body of an elementwise composite a second form. See `Composite.branchless`."""
    body.__plait_branchless__ = branchless  # type: ignore[attr-defined]
    return body


def without_rule(f: Any) -> FunctionType:
    """A twin of a Python function, through which its composite can have its own code followed."""
    twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
    twin.__kwdefaults__ = f.__kwdefaults__
    return twin


def non_differentiable(f: F) -> F:
    """Declare that a function's result is a constant, whatever its arguments.

    Call the function that this returns: a plain Python function is made a `primitive`.

    >>> @non_differentiable
    ... def count_positive(x):
    ...     return float(np.sum(x > 0))
    """
    _check_callable(f, "non_differentiable")
    register(NonDifferentiable(f))
    if hasattr(f, "__code__") and not hasattr(f, "__plait_body__"):
        f = primitive(f)
        register(NonDifferentiable(f))
    return f


def _check_callable(f: Any, decorator: str) -> None:
    if not callable(f) and not hasattr(f, "__get__"):
        raise TypeError(f"{decorator} takes the function that the rule is for, and got {f!r}.")


def _warn_unless_primitive(f: Function, decorator: str) -> None:
    """Nothing tells Tracker that a plain function was called. A library's cannot be marked."""
    is_plain = type(f) is FunctionType and not hasattr(f, "__plait_body__")
    if is_plain and f.__globals__ is sys._getframe(2).f_globals:
        warnings.warn(
            f"{name_of(f)} is not a primitive, so Tracker will look inside it and ignore this "
            f"rule. Give {decorator} a function that is marked @plait.rules.primitive.",
            stacklevel=3,
        )
