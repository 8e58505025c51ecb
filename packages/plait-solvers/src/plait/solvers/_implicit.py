"""The rule for a solver of the user's own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from plait import functors, rules
from plait.rules.engine import inspection, is_active

from ._call import Call, Given
from ._equation import root
from ._types import Array, Function
from ._vectors import joined, split

P = ParamSpec("P")
T = TypeVar("T")


def implicit(residual: Function) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Differentiate ``solve(*args) -> z`` as the root of ``residual(z, *args)``.

    ``solve`` itself is not differentiated, so it may bisect, or call compiled code. ``z`` is a
    number, an array or a tree of them, and the residual has as many elements. The residual may
    leave out the last parameters of ``solve``, such as a tolerance. It is an error if the gradient
    needs an answer that is no root, or at which the Jacobian is singular.

    >>> from plait import ad
    >>> @implicit(lambda z, a: z**3 - a)
    ... def cube_root(a, steps=60):
    ...     low, high = 0.0, 1 + a
    ...     for _ in range(steps):
    ...         middle = (low + high) / 2
    ...         low, high = (middle, high) if middle**3 < a else (low, middle)
    ...     return low
    >>> round(12 * ad.grad(cube_root)(8.0), 9)
    1.0
    """
    if not callable(residual):
        raise TypeError(f"implicit takes the residual, a function, and got {residual!r}.")

    def decorate(solve: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(solve)
        def solution(*args: Any, **kwargs: Any) -> Any:
            if not rules.within_gradient():
                return solve(*args, **kwargs)
            return Call(_solve, (args, kwargs, solve, residual), {}, known_as=solve).by(_rule)

        return solution

    return decorate


def _solve(args: Any, kwargs: Any, solve: Function, residual: Function) -> Any:
    return solve(*args, **kwargs)


def _rule(call: Call) -> Any:
    tree = functors.flatten(call.run())
    parts = tree.parameters
    if not parts:
        raise call.error("returned no floats, so it has no derivative. Return floats or arrays")

    def residual(z: Array, given: Given) -> Array:
        args, kwargs = _for_residual(given)
        value = given.residual(tree.with_parameters(split(z, parts)), *args, **kwargs)
        return joined(functors.flatten(value).leaves)

    if is_active(residual(joined(parts), call.given(call.values))):
        raise call.out_of_reach()
    z = root(call, joined(parts), residual)
    pairs = zip(parts, split(z, parts), strict=True)
    return tree.with_parameters([_typed(call, old, new) for old, new in pairs])


def _typed(call: Call, value: Any, part: Array) -> Any:
    """Give a part of the answer the type that the solver gave it."""
    return call.attach(value, lambda _, part: part, part)


@inspection
def _for_residual(given: Given) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The solver's arguments and defaults, as far as the residual has parameters for them."""
    bound = inspect.signature(given.solve).bind(*given.args, **given.kwargs)
    bound.apply_defaults()
    parameters = list(inspect.signature(given.residual).parameters.values())
    kinds = [parameter.kind for parameter in parameters]
    positional = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    count = None if inspect.Parameter.VAR_POSITIONAL in kinds else positional - 1
    args = bound.args[:count]
    names = {parameter.name for parameter in parameters[1 + len(args) :]}
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds
    return args, {name: x for name, x in bound.kwargs.items() if takes_any or name in names}
