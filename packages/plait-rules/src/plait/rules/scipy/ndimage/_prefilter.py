"""The filter that turns an image into the coefficients of the spline through it."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..._define import composite
from ..._numpy._arguments import lying_along
from ..._types import Array, Cotangents, Pullback
from .._offer import offer
from ._conventions import delivered, inexact, is_buffer, rrule_with_output

_MIRRORED = ("mirror", "constant", "grid-constant", "wrap")
_SHORT = 32  # On so short an axis, SciPy's filter is only nearly symmetric.


def _transposed(dy: Array, order: int, axis: int, mode: str) -> Array:
    size = dy.shape[axis]
    if size <= _SHORT:
        matrix = ndimage.spline_filter1d(np.eye(size), order, 0, mode=mode)
        return np.moveaxis(np.moveaxis(dy, axis, -1) @ matrix, -1, axis)
    # A mirror repeats each element but the two ends. The filter is symmetric, given those counts.
    counts = np.ones(size)
    counts[1:-1] = 2 if mode in _MIRRORED else 1
    counts = lying_along(counts, axis, dy.ndim)
    return counts * spline_filter1d(dy / counts, order, axis, None, mode)


@offer(ndimage.spline_filter1d, rrule_with_output)
def spline_filter1d(
    input: Array, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return _transposed(dy, order, axis, mode) if order > 1 else dy, None, None, None, None

    return inexact(spline_filter1d, spline_filter1d(input, order, axis, output, mode)), pullback


@offer(ndimage.spline_filter, composite)
def spline_filter(
    input: Array, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    if order < 2:
        raise RuntimeError("spline order not supported")
    dtype = output.dtype if is_buffer(output) else output
    for axis in range(input.ndim):
        input = spline_filter1d(input, order, axis, dtype, mode)
        dtype = input.dtype
    return delivered(input, output)
