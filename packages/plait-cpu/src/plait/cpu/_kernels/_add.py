"""The sum of two large arrays, as a residual connection and its cotangents need."""

from typing import Any

from .._runtime._buffers import empty
from .._runtime._launch import routine
from ._operands import Floats, serves

_ADD = routine("copying.add")


@serves("add")
def add(x: Floats, y: Floats) -> Any:
    if x.shape != y.shape or not x.ndim:
        return NotImplemented
    result = empty(x.shape)
    _ADD(x.size, 3 * x.size, x, y, result)
    return result
