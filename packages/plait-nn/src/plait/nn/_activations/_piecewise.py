"""Activations made of pieces. At a kink each has the slope that PyTorch gives it."""

import numpy as np

from plait import devices, rules

from .._plain import as_plain
from .._special import check_real, rectify
from .._types import Array, Seed

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805
SELU_FLOOR = -_SELU_SCALE * _SELU_ALPHA  # The limit of selu at minus infinity.


def leaky_relu(x: Array, slope: Array = 0.01) -> Array:
    """Give ``x`` where it is positive, and ``slope * x`` elsewhere. The slope may be learnt.

    >>> leaky_relu(np.array([-1.0, 2.0]))
    array([-0.01,  2.  ])
    """
    return _leaky(as_plain(x), slope)


def rrelu(x: Array, low: float = 1 / 8, high: float = 1 / 3, *, rng: Seed = None) -> Array:
    """Give `leaky_relu` with a slope for each element drawn from ``[low, high)``.

    With no ``rng`` nothing is drawn, and every slope is the middle of the range.

    >>> rrelu(np.array([-1.0, 2.0]), 0.25, 0.75)
    array([-0.5,  2. ])
    """
    x = as_plain(x)
    if rng is None:
        return leaky_relu(x, (low + high) / 2)
    return leaky_relu(x, low + (high - low) * _draw_shares(x, rng))


@rules.non_differentiable
def _draw_shares(x: Array, rng: Seed) -> Array:
    shares = rules.once(lambda: np.random.default_rng(rng).random(x.shape))
    return devices.to(shares.astype(np.result_type(x.dtype, 1.0)), devices.device_of(x))


def hardtanh(x: Array, low: float = -1.0, high: float = 1.0) -> Array:
    """Clip each element to ``[low, high]``.

    >>> hardtanh(np.array([-3.0, 0.5, 3.0]))
    array([-1. ,  0.5,  1. ])
    """
    x = as_plain(x)
    return np.where(x <= low, low, np.where(x >= high, high, x))


def relu6(x: Array) -> Array:
    """Clip each element to ``[0, 6]``.

    >>> relu6(np.array([-1.0, 2.0, 7.0]))
    array([0., 2., 6.])
    """
    return hardtanh(x, 0.0, 6.0)


def hardsigmoid(x: Array) -> Array:
    """Give the line ``(x + 3) / 6``, clipped to ``[0, 1]``.

    >>> hardsigmoid(np.array([-4.0, 0.0, 4.0]))
    array([0. , 0.5, 1. ])
    """
    return relu6(as_plain(x) + 3.0) / 6


def hardswish(x: Array) -> Array:
    """Give ``x * hardsigmoid(x)`` for each element.

    >>> hardswish(np.array([-1.5, 4.0]))
    array([-0.375,  4.   ])
    """
    x = as_plain(x)
    inside = hardtanh(x, -3.0, 3.0)
    return np.where(x >= 3, x, inside * (inside + 3) / 6)


def trelu(x: Array, threshold: float = 1.0) -> Array:
    """Give ``x`` where it is above the threshold, and 0 elsewhere.

    >>> trelu(np.array([0.5, 2.0]))
    array([0., 2.])
    """
    x = as_plain(x)
    return np.where(x <= threshold, 0, x)


def softshrink(x: Array, threshold: float = 0.5) -> Array:
    """Move each element towards 0 by ``threshold``, stopping at 0.

    >>> softshrink(np.array([-2.0, 0.25, 2.0]))
    array([-1.5,  0. ,  1.5])
    """
    x = as_plain(x)
    return np.where(np.abs(x) <= threshold, 0, x - threshold * np.sign(x))


def elu(x: Array, alpha: float = 1.0) -> Array:
    """Give ``x`` where it is positive, and ``alpha * (exp(x) - 1)`` elsewhere.

    >>> elu(np.array([-np.inf, 2.0]))
    array([-1.,  2.])
    """
    return _exponential(as_plain(x), alpha)


def celu(x: Array, alpha: float = 1.0) -> Array:
    """Give ``alpha * elu(x / alpha)``, whose slope is continuous for every positive ``alpha``.

    >>> celu(np.array([-np.inf, 2.0]), 0.5)
    array([-0.5,  2. ])
    """
    return alpha * elu(as_plain(x) / alpha)


def selu(x: Array) -> Array:
    """Give the scaled `elu` that keeps a mean of 0 and a variance of 1 from layer to layer.

    >>> selu(np.array([-np.inf, 1.0]))
    array([-1.75809934,  1.05070099])
    """
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


# The two most used families are primitives that avoid np.where, which is slow on a random mask.


@rules.primitive
def _leaky(x: Array, slope: Array) -> Array:
    check_real(x)
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


@rules.primitive
def _exponential(x: Array, alpha: Array) -> Array:
    check_real(x)
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def _one_if_positive(x: Array, otherwise: Array) -> Array:
    is_positive = np.sign(rectify(x))
    return is_positive + (1 - is_positive) * otherwise


rules.scalar_rule(
    _leaky, lambda x, slope, y: _one_if_positive(x, slope), lambda x, slope, y: np.minimum(x, 0)
)
rules.scalar_rule(
    _exponential,
    lambda x, alpha, y: _one_if_positive(x, alpha * np.exp(np.minimum(x, 0))),
    lambda x, alpha, y: np.expm1(np.minimum(x, 0)),
)
