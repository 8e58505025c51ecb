"""What SciPy's interpolators do with the points that they are given."""

import numpy as np

from ..._types import Array, Function, Shape


def clamped(points: Array, low: Array, high: Array) -> Array:
    """Like `np.clip`, but a point that is on an end keeps all of its gradient."""
    return np.where(points < low, low, np.where(points > high, high, points))


def in_first_period(points: Array, start: Array, end: Array) -> Array:
    return start + (points - start) % (end - start)


def arranged(values: Array, shape: Shape, axis: int) -> Array:
    """Turn the first axis into those of the points, and put them in place of ``axis``."""
    values = np.reshape(values, shape + values.shape[1:])
    if not axis:
        return values
    return np.moveaxis(values, range(len(shape)), range(axis, axis + len(shape)))


def periodic_integral(antiderivative: Function, limits: Array, start: Array, end: Array) -> Array:
    """Integrate a periodic function, given its antiderivative on the first period."""
    laps = np.floor((limits - start) / (end - start))
    rests = clamped(limits - laps * (end - start), start, end)
    first, last, lower, upper = antiderivative(np.stack([start, end, rests[0], rests[1]]))
    return (laps[1] - laps[0]) * (last - first) + upper - lower
