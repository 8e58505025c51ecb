"""The derivatives of a spline on the grid of an image, in its coefficients and its coordinates."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._define import rrule
from ..._numpy._arguments import lying_along, real
from ..._primitive import primitive
from ..._scalar import masked_product
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._stencils import gathered, scattered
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


def _located(coordinate: Array, size: int, order: int, mode: str) -> tuple[Array, Array]:
    """Give the places that each point reads along one axis, and its offset within its cell."""
    if not np.all(np.isfinite(coordinate)):
        coordinate = np.where(np.isfinite(coordinate), coordinate, 0)
    plain = stop_gradient(coordinate)
    if mode == "wrap" and size > 1:
        laps = np.where(plain < 0, np.ceil(plain / (size - 1)) - 1, np.floor(plain / (size - 1)))
        change = np.where((plain < 0) | (plain > size - 1), laps * (size - 1), 0)
        coordinate, plain = coordinate - change, plain - change
    centring = 0.0 if order % 2 else 0.5
    cell = np.floor(plain + centring)
    if order == 1 and mode in _BOUNDED:  # At an end, the slope is that of the inside.
        cell = np.clip(cell, 0, max(size - 2, 0))
    places = cell.astype(np.intp) + lying_along(np.arange(order + 1) - order // 2, 0, cell.ndim + 1)
    is_beyond = (places < 0) | (places >= size)
    places[is_beyond] = extended(places[is_beyond], size, "mirror" if mode in _BOUNDED else mode)
    return places, coordinate - (cell - centring)


def _weights(pieces: Array, offset: Array) -> list[Array]:
    """Evaluate each tap's polynomial."""
    weights = []
    for piece in pieces:
        weight = np.full(offset.shape, piece[-1]) if len(piece) == 1 else piece[-1]
        for coefficient in piece[-2::-1]:
            weight = weight * offset + coefficient
        weights.append(weight)
    return weights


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
        located = [
            _located(x, size - is_padded, order, mode)
            for x, size in zip(coordinates, table.shape, strict=True)
        ]
        stencils = [(places, _weights(_pieces(order), offset)) for places, offset in located]

        def of_coordinate(axis: int) -> Array:
            places, offset = located[axis]
            slopes = _weights(_pieces(order)[:, 1:] * np.arange(1, order + 1), offset)
            slope = gathered(table, [*stencils[:axis], (places, slopes), *stencils[axis + 1 :]])
            return real(masked_product(dy, slope))

        return (
            None,
            lambda: scattered(dy, stencils, table.shape),
            lambda: [of_coordinate(axis) for axis in range(table.ndim)],
            *[None] * 3,
        )

    is_padded = mode == "grid-constant"
    return sampled(value, table, coordinates, order, mode, is_inside), pullback
