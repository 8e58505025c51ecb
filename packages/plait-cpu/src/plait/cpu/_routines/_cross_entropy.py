"""Softmax cross-entropy against integer labels. A label out of range gives NaN."""

import math

from .._simd._language import LANES, Floats, Ints, inline
from .._simd._maths import exp
from .._simd._memory import first_lanes, load, store
from .._simd._parts import STRETCH, carry
from .._simd._vectors import at_least, full, largest, total, where


@inline
def _peak(row: Floats, count: int) -> float:
    """Find the greatest value that is not NaN."""
    best = full(-math.inf)
    for j in range(0, count, LANES):
        best = at_least(best, where(first_lanes(count - j), load(row + j, count - j), -math.inf))
    result: float = largest(best)
    return result


@inline
def _exponentiate(row: Floats, count: int, top: float, result: Floats) -> float:
    """Write ``exp(row - top)``, which is 1 where they are equal, and give its sum."""
    summed = recent = full(0.0)
    for first in range(0, count, STRETCH):
        for j in range(first, min(first + STRETCH, count), LANES):
            left = count - j
            values = load(row + j, left)
            powers = where(first_lanes(left), exp(where(values == top, 0.0, values - top)), 0.0)
            store(result + j, powers, left)
            recent += powers
        summed, recent = carry(summed, recent)
    answer: float = total(summed)
    return answer


@inline
def _scale(row: Floats, count: int, factor: float, result: Floats) -> None:
    for j in range(0, count, LANES):
        store(result + j, load(row + j, count - j) * factor, count - j)


def forward(
    start: int,
    stop: int,
    scratch: Floats,
    classes: int,
    logits: Floats,
    labels: Ints,
    losses: Floats,
    probabilities: Floats,
) -> None:
    for index in range(start, stop):
        row, result = logits + index * classes, probabilities + index * classes
        top = _peak(row, classes)
        summed = _exponentiate(row, classes, top, result)
        _scale(result, classes, 1 / summed, result)
        logit = row[labels[index]] if 0 <= labels[index] < classes else math.nan
        losses[index] = math.log(summed) + (0.0 if logit == top else top - logit)


def backward(
    start: int,
    stop: int,
    scratch: Floats,
    classes: int,
    dlosses: Floats,
    step: int,
    probabilities: Floats,
    labels: Ints,
    dlogits: Floats,
) -> None:
    for index in range(start, stop):
        row, result = probabilities + index * classes, dlogits + index * classes
        label, dloss = labels[index], dlosses[index * step]
        known = 0 <= label < classes
        if known and dloss == 0:  # The row is ignored, and may hold NaN.
            for j in range(0, classes, LANES):
                store(result + j, full(0.0), classes - j)
        else:
            _scale(row, classes, dloss if known else math.nan, result)
            if known:
                result[label] = (row[label] - 1) * dloss
