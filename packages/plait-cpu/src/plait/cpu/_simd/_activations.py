"""The activations that kernels fuse, by the names that plait.nn gives them."""

import math
from collections.abc import Callable

from ._language import Vector, inline
from ._maths import normal, sigmoid, tanh
from ._vectors import at_least, at_most, where

_FLAT = 100.0  # Beyond this every gate is 0 or 1, so an infinite input can give the limit.
_TANH_SCALE = 2 * math.sqrt(2 / math.pi)
_TANH_CUBIC = 0.044715


@inline
def _clamped(x: Vector) -> Vector:
    return at_most(at_least(x, -_FLAT), _FLAT)


@inline
def _through(dy: Vector, slope: Vector) -> Vector:
    return where(dy == 0.0, 0.0, dy * slope)


@inline
def _tanh_gate(x: Vector) -> Vector:
    return sigmoid(_TANH_SCALE * x * (1.0 + _TANH_CUBIC * x * x))


@inline
def _gelu_pullback(dy: Vector, x: Vector) -> Vector:
    x = _clamped(x)
    gate, density = normal(x)
    return _through(dy, gate + x * density)


@inline
def _gelu_tanh_pullback(dy: Vector, x: Vector) -> Vector:
    x = _clamped(x)
    gate = _tanh_gate(x)
    inner = _TANH_SCALE * (1.0 + 3 * _TANH_CUBIC * x * x)
    return _through(dy, gate + gate * (1.0 - gate) * x * inner)


@inline
def _silu_pullback(dy: Vector, x: Vector) -> Vector:
    x = _clamped(x)
    gate = sigmoid(x)
    return _through(dy, gate * (1.0 + x * (1.0 - gate)))


VALUES: dict[str, Callable[[Vector], Vector]] = {
    "identity": inline(lambda x: x),
    "relu": inline(lambda x: at_least(x, 0.0)),
    "tanh": tanh,
    "sigmoid": sigmoid,
    "gelu": inline(lambda x: at_least(x, -_FLAT) * normal(x)[0]),
    "gelu_tanh": inline(lambda x: at_least(x, -_FLAT) * _tanh_gate(_clamped(x))),
    "silu": inline(lambda x: at_least(x, -_FLAT) * sigmoid(x)),
}

FROM_OUTPUT: dict[str, Callable[[Vector, Vector], Vector]] = {
    "identity": inline(lambda dy, y: dy),
    "relu": inline(lambda dy, y: where(y > 0.0, dy, 0.0)),
    "tanh": inline(lambda dy, y: _through(dy, 1.0 - y * y)),
    "sigmoid": inline(lambda dy, y: _through(dy, y * (1.0 - y))),
}
FROM_INPUT = {"gelu": _gelu_pullback, "gelu_tanh": _gelu_tanh_pullback, "silu": _silu_pullback}
PULLBACKS = FROM_OUTPUT | FROM_INPUT
"""Each takes a cotangent and the value that was kept: the output, or else the input."""


def recomputing_pullback(name: str) -> Callable[[Vector, Vector], Vector]:
    """Give the pullback of an activation that takes its input, whichever it would rather have."""
    if name in FROM_INPUT:
        return FROM_INPUT[name]
    value, pullback = VALUES[name], FROM_OUTPUT[name]
    return inline(lambda dy, x: pullback(dy, value(x)))
