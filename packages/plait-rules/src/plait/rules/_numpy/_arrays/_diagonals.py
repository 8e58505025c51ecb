"""Diagonals and triangles."""

import numpy as np

from ..._define import composite, rrule
from ..._types import Array, Pullback
from .._arguments import beside
from ._scattering import written


@composite(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if np.ndim(v) not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(v, k) if v.ndim == 1 else np.diagonal(v, k)


@composite(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    v = np.ravel(v)
    steps = beside(v, np.arange(v.size))
    zeros = np.zeros_like(v, shape=(v.size + abs(k),) * 2)
    return written(zeros, (steps + max(-k, 0), steps + max(k, 0)), v)


@rrule(np.tril, linear=1)
def tril_rule(m: Array, k: int = 0) -> tuple[Array, Pullback]:
    return np.tril(m, k), lambda dy: (np.tril(dy, k), None)


@rrule(np.triu, linear=1)
def triu_rule(m: Array, k: int = 0) -> tuple[Array, Pullback]:
    return np.triu(m, k), lambda dy: (np.triu(dy, k), None)
