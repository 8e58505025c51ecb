"""The activations that a layer can fuse into its own pass over memory, known by name."""

import math
from collections.abc import Callable

import numpy as np

from plait import devices
from plait.rules.arrays import masked_product
from plait.rules.engine import inspection

from .._special import (
    LOGISTIC_RANGE,
    NORMAL_RANGE,
    clamp,
    logistic,
    normal_cdf,
    normal_density,
    rectify,
    sech_squared,
)
from .._types import Array

# The activations whose derivative is found from their input. The others need only their output.
NEEDS_INPUT = frozenset({"gelu", "gelu_tanh", "silu"})


@inspection
def keeps_input(name: str, x: Array) -> bool:
    """Tell whether to find an activation's slope from ``x``.

    The output of tanh or sigmoid rounds to 1 while the slope is still above zero. Training in
    single precision never notices, so only float64 pays to keep those tails.
    """
    if name in ("tanh", "sigmoid"):
        return bool(x.dtype == np.float64) if hasattr(x, "dtype") else isinstance(x, float)
    return name in NEEDS_INPUT


_TANH_SCALE = 2 * math.sqrt(2 / math.pi)
_TANH_CUBIC = 0.044715


def _gelu_tanh_gate(x: Array) -> Array:
    return logistic(_TANH_SCALE * x * (1 + _TANH_CUBIC * x * x))


def _gelu_slope(x: Array, _: Array) -> Array:
    x = clamp(x, NORMAL_RANGE)
    return normal_cdf(x) + x * normal_density(x)


def _gelu_tanh_slope(x: Array, _: Array) -> Array:
    x = clamp(x, NORMAL_RANGE)
    gate = _gelu_tanh_gate(x)
    return gate + gate * (1 - gate) * x * _TANH_SCALE * (1 + 3 * _TANH_CUBIC * x * x)


def _silu_slope(x: Array, _: Array) -> Array:
    x = clamp(x, LOGISTIC_RANGE)
    gate = logistic(x)
    return gate * (1 + x * (1 - gate))


_VALUES: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": rectify,
    "tanh": np.tanh,
    "sigmoid": logistic,
    "gelu": lambda x: np.maximum(x, -NORMAL_RANGE) * normal_cdf(x),
    "gelu_tanh": lambda x: np.maximum(x, -NORMAL_RANGE) * _gelu_tanh_gate(clamp(x, NORMAL_RANGE)),
    "silu": lambda x: np.maximum(x, -LOGISTIC_RANGE) * logistic(x),
}
_SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "tanh": lambda x, y: 1 - y * y if x is None else sech_squared(x),
    "sigmoid": lambda x, y: y * (1 - y) if x is None else logistic(x) * logistic(-1.0 * x),
    "gelu": _gelu_slope,
    "gelu_tanh": _gelu_tanh_slope,
    "silu": _silu_slope,
}


@devices.kernel("activation")
def activation(x: Array, name: str) -> Array:
    """Apply an activation to each element of ``x``, which may have any shape or be a number.

    ============= ===========================================================
    ``identity``  ``x`` itself. Every other result is a new array.
    ``relu``      ``max(x, 0)``
    ``tanh``      ``tanh(x)``
    ``sigmoid``   ``1 / (1 + exp(-x))``
    ``gelu``      ``x * (1 + erf(x / sqrt(2))) / 2``
    ``gelu_tanh`` ``x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2``
    ``silu``      ``x * sigmoid(x)``
    ============= ===========================================================

    NaN gives NaN, and an infinite input gives the limit: ``gelu(-inf)`` is 0.
    """
    return _VALUES[name](x)


@devices.kernel("activation_gradient")
def activation_gradient(dy: Array, x: Array | None, y: Array | None, name: str) -> Array:
    """Give ``dy * f'(x)``, where ``y = activation(x, name)`` and all three have one shape.

    It reads ``x`` where `keeps_input` says so, and otherwise ``y``: the one not read may be
    None. ``dy`` may be a broadcast view, and for ``identity`` it is itself the result.

    The result is 0 where ``dy`` is 0, even at NaN, and for ``relu`` wherever ``y > 0`` is false.
    An infinite ``x`` gives the limit of the slope.
    """
    if name == "identity":
        return dy
    if name == "relu":
        # Swapped, so that the zero slope cancels an infinite dy. np.where would be much slower.
        return masked_product(np.greater(y, 0), dy)  # type: ignore[arg-type]
    return masked_product(dy, _SLOPES[name](x, y))
