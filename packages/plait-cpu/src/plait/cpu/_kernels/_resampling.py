"""Interpolation along one axis."""

import math
from typing import Any

from .._runtime._buffers import empty
from .._runtime._launch import routine
from ._operands import Floats, Integers, serves, shaped

_RESAMPLE = routine("resampling.resample")


@serves("resample")
def resample(x: Floats, axis: int, sources: Integers, weights: Floats | None) -> Any:
    if not 0 <= axis < x.ndim or sources.ndim != 2 or not shaped(sources.shape, weights):
        return NotImplemented
    if sources.min() < 0 or sources.max() >= x.shape[axis]:
        return NotImplemented
    (taps, new), width = sources.shape, math.prod(x.shape[axis + 1 :])
    y = empty((*x.shape[:axis], new, *x.shape[axis + 1 :]))
    sizes = x.shape[axis], new, width, taps
    _RESAMPLE(y.size // width, (taps + 1) * y.size, *sizes, sources, weights, x, y)
    return y
