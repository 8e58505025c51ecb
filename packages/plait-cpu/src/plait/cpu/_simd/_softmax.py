"""The steps of a softmax along one row."""

import math

from ._language import LANES, Floats, inline
from ._maths import exp
from ._memory import first_lanes, load, store
from ._vectors import at_least, full, largest, total, where


@inline
def peak(row: Floats, count: int) -> float:
    """Find the greatest value that is not NaN."""
    best = full(-math.inf)
    for j in range(0, count, LANES):
        best = at_least(best, where(first_lanes(count - j), load(row + j, count - j), -math.inf))
    result: float = largest(best)
    return result


@inline
def exponentiate(row: Floats, count: int, top: float, result: Floats) -> float:
    """Write ``exp(row - top)``, which is 1 where they are equal, and give its sum."""
    summed = full(0.0)
    for j in range(0, count, LANES):
        values = load(row + j, count - j)
        powers = where(first_lanes(count - j), exp(where(values == top, 0.0, values - top)), 0.0)
        store(result + j, powers, count - j)
        summed += powers
    answer: float = total(summed)
    return answer


@inline
def scale(row: Floats, count: int, factor: float, result: Floats) -> None:
    for j in range(0, count, LANES):
        store(result + j, load(row + j, count - j) * factor, count - j)
