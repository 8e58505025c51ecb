"""Dense layers."""

import functools
from typing import Any

from .._runtime._buffers import empty
from ._activation import NAMES, finish, floor_of
from ._contraction import Axis, Contraction
from ._operands import Floats, Matrix, serves, shaped


@functools.lru_cache(maxsize=512)
def times(height: int, depth: int, width: int, transposed: bool, c_step: int) -> Contraction:
    """Describe a row-major matrix times one that is row-major or transposed."""
    down, across = (1, depth) if transposed else (width, 1)
    rows = Axis(height, a=depth, c=c_step)
    return Contraction((rows,), (Axis(depth, a=1, b=down),), Axis(width, b=across))


@functools.lru_cache(maxsize=512)
def _transposed_times(height: int, depth: int, width: int) -> Contraction:
    rows = Axis(height, a=1, c=width)
    return Contraction((rows,), (Axis(depth, a=height, b=width),), Axis(width, b=1))


@serves("dense")
def dense(x: Floats, weight: Matrix, bias: Floats | None, activation: str, keep: bool) -> Any:
    if weight.ndim != 2:
        return NotImplemented
    depth, width = weight.shape
    if x.shape[-1:] != (depth,) or not shaped((width,), bias) or activation not in NAMES:
        return NotImplemented
    product = times(x.size // depth, depth, width, weight.flags.fnc, width)
    z = product.run(x, weight, empty((*x.shape[:-1], width)), bias, floor_of(activation))
    return finish(z, activation, keep)


@serves("dense_input_gradient")
def dense_input_gradient(dz: Floats, weight: Matrix) -> Any:
    if weight.ndim != 2 or dz.shape[-1:] != weight.shape[1:]:
        return NotImplemented
    width, depth = weight.shape
    product = times(dz.size // depth, depth, width, not weight.flags.fnc, width)
    return product.run(dz, weight, empty((*dz.shape[:-1], width)))


@serves("dense_weight_gradient")
def dense_weight_gradient(dz: Floats, x: Floats) -> Any:
    if not x.ndim or not dz.ndim or x.shape[:-1] != dz.shape[:-1]:
        return NotImplemented
    height, width = x.shape[-1], dz.shape[-1]
    return _transposed_times(height, x.size // height, width).run(x, dz, empty((height, width)))
