"""The activations that layers fuse. Their rules and all their kernels follow from these."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._special import (
    LOGISTIC_RANGE,
    NORMAL_RANGE,
    clamp,
    logistic,
    normal_cdf,
    normal_density,
    rectify,
)
from .._types import Array

_TANH_SCALE = 2 * math.sqrt(2 / math.pi)
_TANH_CUBIC = 0.044715


@dataclass(frozen=True)
class Formula:
    """An activation, in the operations that `plait.devices.extend.Activation` lists.

    Attributes:
        value: The result ``y``, from ``x``.
        from_input: The slope, from ``x``. None if ``y`` tells as much.
        from_output: The slope, from ``y``. None if ``y`` does not determine it.
        is_gate: The slope is true or false, and where it is false it stops even an infinity.
    """

    value: Callable[[Array], Array]
    from_input: Callable[[Array], Array] | None = None
    from_output: Callable[[Array], Array] | None = None
    is_gate: bool = False

    def slope(self, x: Array, y: Array) -> Array:
        """Give the slope in the most accurate way. One of the two may be None."""
        if self.from_input is not None and x is not None:
            return self.from_input(x)
        return self.from_output(y)  # type: ignore[misc]


def _gelu_slope(x: Array) -> Array:
    x = clamp(x, NORMAL_RANGE)
    return normal_cdf(x) + x * normal_density(x)


def _gelu_tanh_gate(x: Array) -> Array:
    return logistic(_TANH_SCALE * x * (1 + _TANH_CUBIC * x * x))


def _gelu_tanh_slope(x: Array) -> Array:
    x = clamp(x, NORMAL_RANGE)
    gate = _gelu_tanh_gate(x)
    return gate + gate * (1 - gate) * x * (_TANH_SCALE * (1 + 3 * _TANH_CUBIC * x * x))


def _silu_slope(x: Array) -> Array:
    x = clamp(x, LOGISTIC_RANGE)
    gate = logistic(x)
    return gate * (1 + x * (1 - gate))


FORMULAS = {
    "relu": Formula(rectify, from_output=lambda y: np.greater(y, 0), is_gate=True),
    "tanh": Formula(
        np.tanh,
        from_input=lambda x: 4 * logistic(2.0 * x) * logistic(-2.0 * x),
        from_output=lambda y: 1 - y * y,
    ),
    "sigmoid": Formula(
        logistic,
        from_input=lambda x: logistic(x) * logistic(-1.0 * x),
        from_output=lambda y: y * (1 - y),
    ),
    "gelu": Formula(lambda x: np.maximum(x, -NORMAL_RANGE) * normal_cdf(x), _gelu_slope),
    "gelu_tanh": Formula(
        lambda x: np.maximum(x, -NORMAL_RANGE) * _gelu_tanh_gate(clamp(x, NORMAL_RANGE)),
        _gelu_tanh_slope,
    ),
    "silu": Formula(lambda x: np.maximum(x, -LOGISTIC_RANGE) * logistic(x), _silu_slope),
}
