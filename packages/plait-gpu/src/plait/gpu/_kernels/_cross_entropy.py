"""Softmax with the cross-entropy against integer labels."""

from typing import Any

import numpy as np

from plait.devices import implements

from .._launch import Array, launch, over_rows
from ._operands import are_served, empty, have_shape, packed


def _as_indices(labels: Array) -> Array:
    return labels.astype(np.int64, order="C", copy=False)


@implements("cross_entropy", device="gpu")
def cross_entropy(logits: Array, labels: Array) -> Any:
    if not (are_served(logits) and have_shape(logits.shape[:-1], labels)):
        return NotImplemented
    results = empty(logits, labels.shape), empty(logits)
    arguments = *results, packed(logits), _as_indices(labels), *logits.shape
    launch("cross_entropy.cross_entropy", logits.dtype, over_rows(len(labels)), *arguments)
    return results


@implements("cross_entropy_gradient", device="gpu")
def cross_entropy_gradient(dlosses: Array, probabilities: Array, labels: Array) -> Any:
    if not (are_served(probabilities, dlosses) and have_shape(probabilities.shape[:-1], labels)):
        return NotImplemented
    if dlosses.shape not in ((), labels.shape):
        return NotImplemented
    dlogits, grid = empty(probabilities), over_rows(len(labels))
    inputs = packed(dlosses), dlosses.ndim, packed(probabilities), _as_indices(labels)
    arguments = dlogits, *inputs, *dlogits.shape
    launch("cross_entropy.cross_entropy_gradient", dlogits.dtype, grid, *arguments)
    return dlogits
