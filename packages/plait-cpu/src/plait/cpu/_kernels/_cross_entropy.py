"""Softmax cross-entropy."""

import math
from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import routine
from ._operands import Floats, Integers, serves

_FORWARD = routine("cross_entropy.forward")
_BACKWARD = routine("cross_entropy.backward")
_FEW_ROWS = 256  # Up to here, starting NumPy's reductions takes longer than summing in Python.


@serves("cross_entropy")
def cross_entropy(logits: Floats, labels: Integers) -> Any:
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        return NotImplemented
    rows, classes = logits.shape
    losses, probabilities = empty((rows,)), empty(logits.shape)
    _FORWARD(rows, 4 * logits.size, classes, logits, labels, losses, probabilities)
    return losses, probabilities


@serves("mean_cross_entropy")
def mean_cross_entropy(logits: Floats, labels: Integers) -> Any:
    if logits.ndim != 2 or len(logits) > _FEW_ROWS or labels.shape != logits.shape[:1]:
        return NotImplemented
    losses, probabilities = cross_entropy(logits, labels)
    total = sum(losses.tolist())
    if not math.isfinite(total):  # Perhaps from a label out of range, for the twin to report.
        return NotImplemented
    return np.float32(total / len(losses)), probabilities


@serves("cross_entropy_gradient")
def cross_entropy_gradient(dlosses: Any, probabilities: Floats, labels: Integers) -> Any:
    if probabilities.ndim != 2 or labels.shape != probabilities.shape[:1]:
        return NotImplemented
    if type(dlosses) is not float and getattr(dlosses, "dtype", None) is not FLOAT:
        return NotImplemented
    dlosses = np.array(dlosses, FLOAT)
    if dlosses.shape not in ((), labels.shape):
        return NotImplemented
    rows, classes = probabilities.shape
    dlogits = empty(probabilities.shape)
    operands = dlosses, dlosses.ndim, probabilities, labels, dlogits
    _BACKWARD(rows, 2 * dlogits.size, classes, *operands)
    return dlogits
