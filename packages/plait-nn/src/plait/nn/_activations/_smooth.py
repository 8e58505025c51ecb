"""Smooth activations. Each gives its limit, and the limit of its slope, at an infinite input."""

import math

import numpy as np

from plait import rules

from .._errors import ShapeError
from .._plain import as_plain
from .._special import LOGISTIC_RANGE, check_real, clamp, log1p_exp, logistic
from .._types import Array
from ._fused import sigmoid, silu


def softplus(x: Array) -> Array:
    """Give ``log(1 + exp(x))`` for each element, without overflow.

    >>> softplus(np.array([-1000.0, 1000.0]))
    array([   0., 1000.])
    """
    return log1p_exp(as_plain(x))


def logsigmoid(x: Array) -> Array:
    """Give ``log(sigmoid(x))`` for each element, even where the sigmoid rounds to 0.

    >>> logsigmoid(np.array([-1000.0]))
    array([-1000.])
    """
    return -log1p_exp(-1.0 * as_plain(x))


def gelu_sigmoid(x: Array) -> Array:
    """Give ``x * sigmoid(1.702 * x)``, the approximation to `gelu` that CLIP was trained with.

    >>> gelu_sigmoid(np.array([0.0, 1.0]))
    array([0.        , 0.84579577])
    """
    return silu(1.702 * as_plain(x)) / 1.702


@rules.primitive
def tanhshrink(x: Array) -> Array:
    """Give ``x - tanh(x)`` for each element.

    >>> tanhshrink(np.array([0.0, 100.0]))
    array([ 0., 99.])
    """
    x = as_plain(x)
    return x - np.tanh(x)


def glu(x: Array, axis: int = -1) -> Array:
    """Gate the first half of ``axis`` by the sigmoid of its second half, which halves its size.

    >>> glu(np.array([[4.0, 6.0, 0.0, 0.0]]))
    array([[2., 3.]])
    """
    x = as_plain(x)
    if x.shape[axis] % 2:
        raise ShapeError(f"glu halves axis {axis}, and got shape {x.shape}. Give it an even size.")
    values, gates = np.split(x, 2, axis=axis)
    return values * sigmoid(gates)


@rules.primitive
def softsign(x: Array) -> Array:
    """Give ``x / (1 + |x|)`` for each element.

    >>> softsign(np.array([-np.inf, 1.0]))
    array([-1. ,  0.5])
    """
    x = as_plain(x)
    check_real(x)
    x = np.nan_to_num(x, nan=np.nan)
    return x / (1.0 + np.abs(x))


@rules.primitive
def mish(x: Array) -> Array:
    """Give ``x * tanh(softplus(x))`` for each element.

    >>> mish(np.array([0.0, 1.0]))
    array([0.        , 0.86509839])
    """
    x = as_plain(x)
    return np.maximum(x, -LOGISTIC_RANGE) * np.tanh(log1p_exp(x))


@rules.primitive
def lisht(x: Array) -> Array:
    """Give ``x * tanh(x)`` for each element.

    >>> lisht(np.array([-100.0, 0.0]))
    array([100.,   0.])
    """
    x = as_plain(x)
    return x * np.tanh(x)


@rules.primitive
def logcosh(x: Array) -> Array:
    """Give ``log(cosh(x))`` for each element, without overflow.

    >>> logcosh(np.array([0.0, 1000.0]))
    array([  0.        , 999.30685282])
    """
    x = as_plain(x)
    check_real(x)
    size = np.abs(x)
    near_zero = np.log1p(2.0 * np.square(np.sinh(np.minimum(size, 1) / 2)))
    far = size + np.log1p(np.square(np.exp(-1.0 * size))) - math.log(2)  # It cancels near zero.
    return np.where(size < 1, near_zero, far)


def _mish_slope(x: Array, _: Array) -> Array:
    x = clamp(x, LOGISTIC_RANGE)
    gate = np.tanh(log1p_exp(x))
    return gate + x * (1 - gate * gate) * logistic(x)


def _lisht_slope(x: Array, _: Array) -> Array:
    x = clamp(x, LOGISTIC_RANGE)
    gate = np.tanh(x)
    return gate + x * (1 - gate * gate)


rules.scalar_rule(tanhshrink, lambda x, y: np.square(np.tanh(x)))
rules.scalar_rule(softsign, lambda x, y: np.square(1 / (1 + np.abs(x))))
rules.scalar_rule(mish, _mish_slope)
rules.scalar_rule(lisht, _lisht_slope)
rules.scalar_rule(logcosh, lambda x, y: np.tanh(x))
