"""The activations that kernels fuse, compiled from the expressions that plait.nn gives them."""

from collections.abc import Callable

from plait.devices.extend import activations

from ._language import Vector, inline
from ._maths import exp, normal_cdf, sigmoid, tanh
from ._vectors import at_least, at_most, full, where

_FUNCTIONS = {
    "real": full,
    "where": where,
    "maximum": at_least,
    "minimum": at_most,
    "exp": exp,
    "tanh": tanh,
    "logistic": sigmoid,
    "normal_cdf": normal_cdf,
}


def _compiled(parameters: str, expression: str | None) -> Callable[..., Vector]:
    function: Callable[..., Vector] = eval(f"lambda {parameters}: {expression}", dict(_FUNCTIONS))
    return inline(function)


def value_of(name: str) -> Callable[[Vector], Vector]:
    return _compiled("x", activations[name].value)


def pullback_of(name: str) -> Callable[[Vector, Vector], Vector]:
    """Give the function of a cotangent and the value that was kept: the output or the input."""
    if activations[name].keeps_input(is_double=False):
        return _compiled("dy, x", activations[name].from_input)
    return _compiled("dy, y", activations[name].from_output)


def recomputing_pullback(name: str) -> Callable[[Vector, Vector], Vector]:
    """Give the pullback of an activation that takes its input, whichever it would rather have."""
    value, pullback = value_of(name), pullback_of(name)
    if activations[name].keeps_input(is_double=False):
        return pullback
    return inline(lambda dy, x: pullback(dy, value(x)))
