"""Evaluating the series of `numpy.polynomial`, each from its three-term recurrence."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from ..._define import composite
from ..._types import Array, Function
from .._arguments import arrays_in

# Gives (a, b) such that P[k + 1] = a P[k] - b P[k - 1], where P[0] is 1.
Recurrence = Callable[[int, Array], tuple[Array, float]]


def _powers(k: int, x: Array) -> tuple[Array, float]:
    return x, 0


def _chebyshev(k: int, x: Array) -> tuple[Array, float]:
    return 2 * x if k else x, 1


def _legendre(k: int, x: Array) -> tuple[Array, float]:
    return x * ((2 * k + 1) / (k + 1)), k / (k + 1)


def _laguerre(k: int, x: Array) -> tuple[Array, float]:
    return (2 * k + 1 - x) / (k + 1), k / (k + 1)


def _hermite(k: int, x: Array) -> tuple[Array, float]:
    return 2 * x, 2 * k


def _hermite_e(k: int, x: Array) -> tuple[Array, float]:
    return x, k


def _evaluate(recurrence: Recurrence, x: Array, c: Array, tensor: bool) -> Array:
    """Clenshaw's algorithm."""
    c = np.atleast_1d(c)
    if tensor:
        c = np.reshape(c, c.shape + (1,) * np.ndim(x))
    total, carried = c[-1] + 0.0 * x, None
    for k in range(len(c) - 2, -1, -1):
        a, b = recurrence(k, x)
        term = c[k] if carried is None else c[k] - carried
        total, carried = term + a * total, b * total if b else None
    return total


def _define_series(value: Function, vander: Function, recurrence: Recurrence) -> None:
    @composite(value)
    def evaluate(x: Array, c: Array, tensor: bool = True) -> Array:
        return _evaluate(recurrence, x, c, tensor)

    @composite(vander)
    def basis(x: Array, deg: int) -> Array:
        if deg < 0:
            raise ValueError("deg must be non-negative")
        x = np.atleast_1d(x) + 0.0
        terms = [np.zeros_like(x), np.ones_like(x)]
        for k in range(deg):
            a, b = recurrence(k, x)
            terms.append(a * terms[-1] - b * terms[-2])
        return np.stack(terms[1:], axis=-1)


_define_series(polynomial.polyval, polynomial.polyvander, _powers)
_define_series(chebyshev.chebval, chebyshev.chebvander, _chebyshev)
_define_series(legendre.legval, legendre.legvander, _legendre)
_define_series(laguerre.lagval, laguerre.lagvander, _laguerre)
_define_series(hermite.hermval, hermite.hermvander, _hermite)
_define_series(hermite_e.hermeval, hermite_e.hermevander, _hermite_e)


def polyvalnd(pts: Any, c: Array) -> Array:
    points = arrays_in(pts)
    if len({np.shape(x) for x in points}) != 1:
        raise ValueError("ordinates are incompatible")
    for at, x in enumerate(points):
        c = _evaluate(_powers, x, c, tensor=at == 0)
    return c


if hasattr(polynomial, "polyvalnd"):  # New in NumPy 2.5.
    composite(polynomial.polyvalnd)(polyvalnd)


@composite(polynomial.polyval2d)
def polyval2d(x: Array, y: Array, c: Array) -> Array:
    return polyvalnd((x, y), c)


@composite(polynomial.polygrid2d)
def polygrid2d(x: Array, y: Array, c: Array) -> Array:
    return _evaluate(_powers, y, _evaluate(_powers, x, c, True), True)
