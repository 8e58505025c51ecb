"""Convolution and correlation of sequences. Each cotangent costs what the value did."""

from typing import Any

import numpy as np

from ..._define import rrule
from ..._types import Array, Cotangents, Pullback
from .._arguments import conj


@rrule(np.convolve, linear=2)
def convolve_rule(a: Array, v: Array, mode: Any = "full") -> tuple[Array, Pullback]:
    y = np.convolve(a, v, mode)
    start = (np.size(a) + np.size(v) - 1 - y.size) // 2

    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: _from_window(dy, start, np.size(a), np.ravel(v)),
            lambda: _from_window(dy, start, np.size(v), np.ravel(a)),
            None,
        )

    return y, pullback


@rrule(np.correlate, linear=2)
def correlate_rule(a: Array, v: Array, mode: Any = "valid") -> tuple[Array, Pullback]:
    y = np.correlate(a, v, mode)
    # NumPy swaps the operands to put the longer first, which moves an uneven window by one.
    start = (a.size + v.size - 1 - y.size + (v.size > a.size)) // 2

    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: _from_window(dy, start, a.size, conj(v[::-1])),
            lambda: conj(_from_window(dy, start, v.size, a)[::-1]),
            None,
        )

    return y, pullback


def _from_window(dy: Array, start: int, size: int, other: Array) -> Array:
    """Pull back to one operand, from the part of a full convolution that begins at ``start``."""
    if size >= other.size:
        first = other.size - 1 - start
        return np.convolve(dy, conj(other[::-1]))[first : first + size]
    padded = np.pad(other, (size - 1 - start, start + dy.size - other.size))
    return conj(np.correlate(padded, dy, "valid")[::-1])
