"""Logarithms, and products with them, that stay finite at a probability of 0."""

import numpy as np

from plait import rules

from .._types import Array

# By the size of a float. In single precision the square of the slope, which Adam takes, is finite.
_FLOORS = {2: 2.0**-14, 4: 1e-12}


def guarded_log(x: Array) -> Array:
    """Give ``log(x + floor)``, whose slope at 0 is finite, and whose error is usually rounding."""
    return np.log(x + _FLOORS.get(x.dtype.itemsize, 1e-30))


def focal_score(probability: Array, gamma: float) -> Array:
    """Give ``(1 - probability)**gamma * log(probability)``."""
    doubt = np.maximum(1 - probability, float(np.finfo(probability.dtype).eps))
    return doubt ** float(gamma) * guarded_log(probability)


@rules.primitive
def weigh(weight: Array, value: Array) -> Array:
    """Give ``weight * value``, taking a weight of 0 to cancel even an infinite value."""
    return weight * np.where(weight == 0, 0, value)


rules.scalar_rule(weigh, lambda weight, value, y: value, lambda weight, value, y: weight)
