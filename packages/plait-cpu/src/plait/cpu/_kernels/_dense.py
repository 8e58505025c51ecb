"""Dense layers."""

import functools
import math
from typing import Any

from plait.devices.extend import activations
from plait.jit import threads

from .._runtime._buffers import empty
from .._runtime._launch import Launcher, routine
from .._runtime._plans import planned
from ._activation import finish, floor_of
from ._contraction import NO_FLOOR, Axis, Contraction, Product
from ._operands import Array, Floats, Matrix, Sizes, serves

_TIMES_MATRIX = routine("one_row.times_matrix")
_TIMES_TRANSPOSED = routine("one_row.times_transposed")
_OUTER = routine("one_row.outer")


@planned
def times(height: int, depth: int, width: int, transposed: bool, c_step: int) -> Contraction:
    """Describe a row-major matrix times one that is row-major or transposed."""
    down, across = (1, depth) if transposed else (width, 1)
    rows = Axis(height, a=depth, c=c_step)
    return Contraction((rows,), (Axis(depth, a=1, b=down),), Axis(width, b=across))


@serves("dense")
def dense(x: Floats, weight: Matrix, bias: Floats | None, activation: str, keep: bool) -> Any:
    product = _forward(x.shape, weight.shape, weight.flags.fnc)
    if product is None or activation not in activations:
        return NotImplemented
    if bias is not None and bias.shape != weight.shape[1:]:
        return NotImplemented
    return finish(product(x, weight, bias, floor_of(activation)), activation, keep)


@serves("dense_input_gradient")
def dense_input_gradient(dz: Floats, weight: Matrix) -> Any:
    product = _forward(dz.shape, weight.shape[::-1], not weight.flags.fnc)
    return NotImplemented if product is None else product(dz, weight)


@serves("dense_weight_gradient")
def dense_weight_gradient(dz: Floats, x: Floats) -> Any:
    product = _outer(x.shape, dz.shape)
    return NotImplemented if product is None else product(x, dz)


@planned
def _forward(x: Sizes, matrix: Sizes, transposed: bool) -> Product | None:
    """Prepare ``x @ matrix`` for these shapes, or give None if they do not fit."""
    if len(matrix) != 2 or x[-1:] != matrix[:1]:
        return None
    depth, width = matrix
    if math.prod(x) == depth:
        return functools.partial(
            _row_times, _TIMES_TRANSPOSED if transposed else _TIMES_MATRIX, width
        )
    product = times(math.prod(x[:-1]), depth, width, transposed, width)
    return product.prepared(x, matrix, (*x[:-1], width))


@planned
def _outer(x: Sizes, dz: Sizes) -> Product | None:
    """Likewise for ``x.T @ dz``, summed over all the leading axes."""
    if not x or not dz or x[:-1] != dz[:-1]:
        return None
    height, width = x[-1], dz[-1]
    if math.prod(x) == height:
        return _outer_of_rows
    rows, depth = Axis(height, a=1, c=width), Axis(math.prod(x[:-1]), a=height, b=width)
    return Contraction((rows,), (depth,), Axis(width, b=1)).prepared(x, dz, (height, width))


def _row_times(
    launch: Launcher,
    width: int,
    x: Array,
    matrix: Array,
    bias: Array | None = None,
    floor: float = NO_FLOOR,
) -> Array:
    y, parts = empty((*x.shape[:-1], width)), threads()
    launch(parts, matrix.size, parts, x.size, width, x, matrix, bias, floor, y)
    return y


def _outer_of_rows(x: Array, dz: Array) -> Array:
    result = empty((x.size, dz.size))
    _OUTER(x.size, result.size, dz.size, x, dz, result)
    return result
