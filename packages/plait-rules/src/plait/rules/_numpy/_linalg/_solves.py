"""Linear systems, inverses and powers."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from ..._define import composite, non_differentiable, rrule
from ..._types import Array, Cotangents, Pullback
from .._arguments import beside
from .._matrices import adjoint

non_differentiable(np.linalg.matrix_rank)


@rrule(np.linalg.solve)
def solve_rule(a: Array, b: Array) -> tuple[Array, Pullback]:
    x, is_vector = np.linalg.solve(a, b), b.ndim == 1

    def pullback(dx: Array) -> Cotangents:
        columns, dx = (x[..., None], dx[..., None]) if is_vector else (x, dx)
        db = np.linalg.solve(adjoint(a), dx)
        return lambda: -db @ adjoint(columns), db[..., 0] if is_vector else db

    return x, pullback


@rrule(np.linalg.inv)
def inv_rule(a: Array) -> tuple[Array, Pullback]:
    y = np.linalg.inv(a)
    return y, lambda dy: (-adjoint(y) @ dy @ adjoint(y),)


@composite(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    if axes is not None:
        a = np.moveaxis(a, axes, range(a.ndim - len(axes), a.ndim))
    shape = a.shape[b.ndim :]
    if math.prod(shape) ** 2 != a.size:
        raise np.linalg.LinAlgError(f"tensorsolve cannot make a square matrix of shape {a.shape}.")
    return np.reshape(np.linalg.solve(np.reshape(a, (-1, math.prod(shape))), np.ravel(b)), shape)


@composite(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    inverse = np.linalg.inv(np.reshape(a, (math.prod(a.shape[ind:]), -1)))
    return np.reshape(inverse, a.shape[ind:] + a.shape[:ind])


@composite(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    n = operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if n == 0:
        return np.zeros_like(a) + beside(a, np.eye(a.shape[-1], dtype=a.dtype))
    if n < 0:
        a, n = np.linalg.inv(a), -n
    power = a
    for bit in format(n, "b")[1:]:
        power = power @ power @ a if bit == "1" else power @ power
    return power
