"""The derivatives of a spline on the grid of an image, in its coefficients and its coordinates."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._define import rrule
from ..._numpy._arguments import real
from ..._primitive import primitive
from ..._scalar import masked_product
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._stencils import Stencil, gathered, scattered
from ._conventions import extended

# These modes sample only between the first element and the last, and mirror the coefficients.
_BOUNDED = ("constant", "wrap")


@functools.cache
def _pieces(order: int) -> Array:
    """Give the weight of each tap as a polynomial in the offset, with the lowest power first."""
    table = np.zeros((order + 1, order + 1))
    for tap, power in np.ndindex(table.shape):
        for knot in range(order - tap + 1):
            jump = (-1) ** knot * math.comb(order + 1, knot)
            distance = order - tap - knot
            table[tap, power] += jump * math.comb(order, power) * distance ** (order - power)
    return table / math.factorial(order)


def _stencils(coordinate: Array, size: int, order: int, mode: str) -> tuple[Stencil, Stencil]:
    """Give the stencils of the spline along one axis, and of its slope."""
    plain = stop_gradient(coordinate)
    if mode == "wrap" and size > 1:
        laps = np.where(plain < 0, np.ceil(plain / (size - 1)) - 1, np.floor(plain / (size - 1)))
        change = np.where((plain < 0) | (plain > size - 1), laps * (size - 1), 0)
        coordinate, plain = coordinate - change, plain - change
    centring = 0.0 if order % 2 else 0.5
    cell = np.floor(plain + centring)
    if order == 1 and mode in _BOUNDED:  # At an end, the slope is that of the inside.
        cell = np.clip(cell, 0, max(size - 2, 0))
    taps = np.reshape(np.arange(order + 1) - order // 2, (-1, *[1] * cell.ndim))
    places = extended(cell.astype(np.intp) + taps, size, "mirror" if mode in _BOUNDED else mode)

    offset, powers = coordinate - (cell - centring), [np.ones(cell.shape)]
    for _ in range(order):
        powers.append(powers[-1] * offset)
    stacked, pieces = np.stack(powers), _pieces(order)
    weights = np.tensordot(pieces, stacked, 1)
    slopes = np.tensordot(pieces[:, 1:] * np.arange(1, order + 1), stacked[:-1], 1)
    return (places, weights), (places, slopes)


@primitive
def sampled(
    value: Array, table: Array, coordinates: Sequence[Array], order: int, mode: str, is_inside: Any
) -> Array:
    """Give ``value``, which is the spline with a table of coefficients, wherever ``is_inside``.

    Under "grid-constant", each axis of the table ends with the value that lies beyond the image.
    """
    return value.copy()


@rrule(sampled)
def sampled_rule(
    value: Array, table: Array, coordinates: Sequence[Array], order: int, mode: str, is_inside: Any
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        dy = dy if is_inside is None else np.where(is_inside, dy, 0)
        pairs = [
            _stencils(np.nan_to_num(x, posinf=0, neginf=0), size - is_padded, order, mode)
            for x, size in zip(coordinates, table.shape, strict=True)
        ]
        stencils = [stencil for stencil, _ in pairs]

        def of_coordinate(axis: int) -> Array:
            slope = gathered(table, [*stencils[:axis], pairs[axis][1], *stencils[axis + 1 :]])
            return real(masked_product(dy, slope))

        return (
            None,
            lambda: scattered(dy, stencils, table.shape),
            lambda: [of_coordinate(axis) for axis in range(table.ndim)],
            *[None] * 3,
        )

    is_padded = mode == "grid-constant"
    return sampled(value, table, coordinates, order, mode, is_inside), pullback
