"""Softmax cross-entropy against integer labels. A label out of range gives NaN."""

import math

from .._simd._language import Floats, Ints
from .._simd._softmax import exponentiate, peak, scale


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
        top = peak(row, classes)
        summed = exponentiate(row, classes, top, result)
        scale(result, classes, 1 / summed, result)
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
        scale(row, classes, dloss if known else math.nan, result)
        if known:
            result[label] = (row[label] - 1) * dloss
