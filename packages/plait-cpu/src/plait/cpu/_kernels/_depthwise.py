"""Convolutions in which each channel has its own filter, so that there is no matrix product."""

from .._runtime._buffers import empty
from .._runtime._launch import routine
from ._operands import Array, Sizes
from ._sums import summed
from ._windows import Windows

_WEIGHTED = routine("windows.reduce", "weighted", False)
_CORRELATE = routine("windows.correlate")


def filtered(
    geometry: Windows, x: Array, weight: Array, bias: Array | None, shape: Sizes, *, backward: bool
) -> Array:
    """Give the convolution, or going backward the cotangent of its input."""
    lines, *tables = geometry.walk(backward=backward)
    y = empty(shape)
    _WEIGHTED(lines, geometry.taps * y.size, *tables, x, y, weight, None, bias, 1.0)
    return y


def weight_gradient(geometry: Windows, dz: Array, x: Array) -> Array:
    """Give the cotangent of the weight, flat."""
    lines, *tables = geometry.walk(backward=False)
    size, work = geometry.taps * geometry.channels, geometry.taps * dz.size
    result: Array = summed(_CORRELATE, lines, size, 1, work, *tables, x, dz)[0]
    return result
