"""Momentum whose steps are orthogonalised."""

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import zeros_like
from .._rule import Array, Memory
from .adam import Moments

_COEFFICIENTS = 3.4445, -4.7750, 2.0315  # Those of the method's authors.


@dataclass(frozen=True)
class Muon(Moments):
    """Nesterov momentum with its singular values pushed towards 1, and decoupled weight decay.

    A weight is taken as a matrix whose columns are its last axis, the outputs. Vectors and
    numbers, which have no singular values, follow `AdamW` with ``betas`` and ``eps``.

    >>> Muon(0.02).momentum
    0.95
    """

    weight_decay: float = 0.1
    momentum: float = 0.95
    iterations: int = 5

    def init(self, x: Array) -> Memory:
        return (zeros_like(x),) if _is_matrix(x) else super().init(x)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        if _is_matrix(x):
            memory = (self.momentum * memory[0] + (1 - self.momentum) * dx,)
            ahead = self.momentum * memory[0] + (1 - self.momentum) * dx
            matrix = _orthogonalise(ahead.reshape(-1, x.shape[-1]), self.iterations)
            inputs, outputs = matrix.shape
            direction = math.sqrt(max(1, outputs / inputs)) * matrix.reshape(x.shape)
        else:
            memory = self._moments(memory, dx)
            direction = self._direction(*memory, t)
        return memory, self.lr * (direction + self.weight_decay * x)


def _is_matrix(x: Array) -> bool:
    return bool(x.ndim >= 2 and x.size)


def _orthogonalise(matrix: Array, iterations: int) -> Array:
    """Run a quintic Newton-Schulz iteration, on whichever side makes the smaller Gram matrix."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T, iterations).T
    a, b, c = _COEFFICIENTS
    matrix = matrix / np.maximum(np.max(np.abs(matrix)), 1.0)  # Or its squares could overflow.
    matrix = matrix / np.maximum(np.linalg.norm(matrix), 1e-7)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
