"""A product by cuBLAS, followed by one pass for the bias and the activation."""

from typing import Any

import numpy as np

from plait.devices.extend import activations

from .._launch import Array
from ._activation import finish
from ._operands import are_served, empty, have_shape, matrix, serves


@serves("dense")
def dense(x: Array, weight: Array, bias: Array | None, activation: str, keep: bool) -> Any:
    if not (activation in activations and are_served(x, weight, bias)):
        return NotImplemented
    if not have_shape(weight.shape[1:], bias):
        return NotImplemented
    z = empty(x, (*x.shape[:-1], weight.shape[1]))
    np.dot(matrix(x), weight, matrix(z))
    return finish(z, bias, activation, keep)
