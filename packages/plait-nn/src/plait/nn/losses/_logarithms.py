"""Logarithms, and products with them, that stay finite at a probability of 0."""

import numpy as np

from plait import rules

from .._types import Array


def guarded_log(x: Array) -> Array:
    """Give ``log(x + eps)``, where ``eps`` is the machine epsilon of ``x``."""
    return np.log(x + float(np.finfo(x.dtype).eps))


def focal_score(probability: Array, gamma: float) -> Array:
    """Give ``(1 - probability)**gamma * log(probability)``."""
    doubt = np.maximum(1 - probability, float(np.finfo(probability.dtype).eps))
    return doubt ** float(gamma) * guarded_log(probability)


@rules.primitive
def weigh(weight: Array, value: Array) -> Array:
    """Give ``weight * value``, taking a weight of 0 to cancel even an infinite value."""
    return weight * np.where(weight == 0, 0, value)


rules.scalar_rule(weigh, lambda weight, value, y: value, lambda weight, value, y: weight)
