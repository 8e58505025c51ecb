"""Losses between real values. Prediction and target have one shape, which ``"none"`` keeps."""

import numpy as np

from .._types import Array
from ._arguments import Reduction, pair, reduce
from ._logarithms import guarded_log


def mse(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give the mean squared error, ``|prediction - target|**2``, for arrays of one shape.

    >>> float(mse(np.array([1.0, 3.0]), np.array([1.0, 1.0])))
    2.0
    """
    prediction, target = pair("mse", prediction, target)
    error = prediction - target
    if error.dtype.kind == "c":
        return reduce(np.real(error * np.conjugate(error)), reduction)
    return reduce(np.square(error), reduction)


def mae(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give the mean absolute error, ``|prediction - target|``, for arrays of one shape.

    >>> float(mae(np.array([1.0, 3.0]), np.array([1.0, 1.0])))
    1.0
    """
    prediction, target = pair("mae", prediction, target)
    return reduce(np.abs(prediction - target), reduction)


def msle(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give the mean squared error between the logarithms of positive arrays of one shape.

    >>> round(float(msle(np.array([np.e**2]), np.array([1.0]))), 6)
    4.0
    """
    prediction, target = pair("msle", prediction, target)
    return reduce(np.square(guarded_log(prediction) - guarded_log(target)), reduction)


def huber(
    prediction: Array, target: Array, *, delta: float = 1.0, reduction: Reduction = "mean"
) -> Array:
    """Give ``error**2 / 2`` for errors within ``±delta``, continued by straight lines beyond.

    >>> huber(np.array([0.5, 3.0]), np.zeros(2), reduction="none")
    array([0.125, 2.5  ])
    """
    if not delta > 0:
        raise ValueError(f"huber needs a positive delta, and got {delta}.")
    prediction, target = pair("huber", prediction, target)
    error, delta = prediction - target, float(delta)
    size = np.abs(error)
    is_small = size <= delta
    quadratic = np.square(np.where(is_small, error, 0)) / 2
    return reduce(np.where(is_small, quadratic, delta * (size - delta / 2)), reduction)


def poisson(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give ``prediction - target * log(prediction)``, for rates and counts of one shape.

    >>> round(float(poisson(np.array([1.0, 2.0]), np.array([3, 0]))), 6)
    1.5
    """
    prediction, target = pair("poisson", prediction, target)
    return reduce(prediction - target * guarded_log(prediction), reduction)
