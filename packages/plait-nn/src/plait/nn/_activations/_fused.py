"""The activations that have a kernel, and that layers fuse with the operation before them."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from plait import rules
from plait.rules.engine import fused_rrule, inspection

from .._kernels._activation import activation, activation_gradient, keeps_input
from .._kernels._formulas import FORMULAS, Formula
from .._plain import as_plain
from .._types import Array, Pullback


def identity(x: Array) -> Array:
    """Give ``x`` itself: the activation of a layer that has none.

    >>> identity(np.array([-1.0, 2.0]))
    array([-1.,  2.])
    """
    return x


@rules.primitive
def relu(x: Array) -> Array:
    """Give ``max(x, 0)`` for each element. Its slope at 0 is 0.

    >>> relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return activation(as_plain(x), "relu")


@rules.primitive
def tanh(x: Array) -> Array:
    """Give the hyperbolic tangent of each element.

    >>> tanh(np.array([0.0, np.inf]))
    array([0., 1.])
    """
    return activation(as_plain(x), "tanh")


@rules.primitive
def sigmoid(x: Array) -> Array:
    """Give ``1 / (1 + exp(-x))`` for each element.

    >>> sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    return activation(as_plain(x), "sigmoid")


@rules.primitive
def gelu(x: Array) -> Array:
    """Give ``x * (1 + erf(x / sqrt(2))) / 2`` for each element: the exact GELU.

    >>> gelu(np.array([-1.0, 1.0]))
    array([-0.15865525,  0.84134475])
    """
    return activation(as_plain(x), "gelu")


@rules.primitive
def gelu_tanh(x: Array) -> Array:
    """Give the approximation to `gelu` by ``tanh``, which GPT-2 was trained with.

    >>> gelu_tanh(np.array([-1.0, 1.0]))
    array([-0.15880801,  0.84119199])
    """
    return activation(as_plain(x), "gelu_tanh")


@rules.primitive
def silu(x: Array) -> Array:
    """Give ``x * sigmoid(x)`` for each element. It is also named ``swish``.

    >>> silu(np.array([0.0, 1.0]))
    array([0.        , 0.73105858])
    """
    return activation(as_plain(x), "silu")


swish = silu

_NAMES: dict[Any, str] = {f: f.__name__ for f in (relu, tanh, sigmoid, gelu, gelu_tanh, silu)}


@inspection
def fused_name(f: Callable[..., Any]) -> str | None:
    """Give the name by which the kernels know an activation, or None if they cannot serve it."""
    if f is identity:
        return "identity"
    if f is np.tanh:
        return "tanh"
    return _NAMES.get(f) if type(f) is FunctionType else None


def _define_rule(f: Callable[[Array], Array], name: str) -> None:
    @fused_rrule(f, _elementwise(FORMULAS[name]))
    def activation_rule(x: Array) -> tuple[Array, Pullback]:
        y = f(x)
        if keeps_input(name, x):
            return y, lambda dy: (activation_gradient(dy, x, None, name),)
        return y, lambda dy: (activation_gradient(dy, None, y, name),)


def _elementwise(formula: Formula) -> Callable[[Array], Array]:
    """Give the activation as its formula, which a compiler can join to the code around it."""
    value = formula.value
    slope: Any = formula.from_output if formula.is_gate else formula.from_input

    def gated(x: Array) -> Array:
        y = value(x)
        return np.where(slope(y), y, rules.stop_gradient(y))[()]

    if formula.is_gate:
        return gated
    # The slope is given, since the value's own would be infinity times zero at an infinite input.
    smooth: Any = rules.primitive(lambda x: value(x))
    rules.scalar_rule(smooth, lambda x, y: slope(x))
    return lambda x: smooth(x)


for _function, _name in _NAMES.items():
    _define_rule(_function, _name)
