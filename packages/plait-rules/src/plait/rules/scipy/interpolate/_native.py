"""Calling a curve in machine code. A point at which it is not finite is left to the rules."""

from typing import Any

import numpy as np
from scipy import interpolate

from ..._internals.interpolate import evaluated_tck, interp1d_parts
from ..._types import Array
from ...native import as_now, decline, native_method

_PIECEWISE = (
    interpolate.PPoly,
    interpolate.CubicSpline,
    interpolate.CubicHermiteSpline,
    interpolate.PchipInterpolator,
    interpolate.Akima1DInterpolator,
)
_FITPACK = (
    interpolate.UnivariateSpline,
    interpolate.InterpolatedUnivariateSpline,
    interpolate.LSQUnivariateSpline,
)
_FITPACK_ENDS = {0: "extrapolate", 3: "clamp"}  # By `ext`.


def _ends_of(spline: Any) -> str:
    if isinstance(spline.extrapolate, str):
        return spline.extrapolate
    return "extrapolate" if spline.extrapolate else "stop"


def _pieces_of(spline: Any) -> Any:
    is_served = spline.c.dtype == float and spline.x[0] < spline.x[-1]
    return (spline.x, spline.c, _ends_of(spline), spline.axis) if is_served else None


def _basis_of(spline: Any) -> Any:
    t, c, k = spline.tck
    return (t, c, int(k), _ends_of(spline), spline.axis) if c.dtype == float else None


def _fitpack_basis_of(spline: Any) -> Any:
    tck = evaluated_tck(spline)
    return tck and (*tck, _FITPACK_ENDS.get(spline.ext, "stop"), 0)


@native_method(_PIECEWISE, "__call__", _pieces_of)
def _piecewise(spline: Any, x: Array, nu: int = 0) -> Array:
    breaks, c, ends, axis = spline
    x, nu = _within(_points(x), breaks[0], breaks[-1], ends), as_now(nu)
    piece = _piece_at(breaks, x, "right", 0, len(breaks) - 2)
    offset = _beside(x - breaks[piece], c.ndim - 2)
    if not 0 <= nu < len(c):
        raise ValueError
    value = np.zeros_like(c[0][piece])[()]
    for row in range(len(c) - nu):
        factor = 1.0
        for order in range(nu):
            factor = factor * (len(c) - 1 - row - order)
        value = value * offset + factor * c[row][piece]
    return _arranged(value, np.ndim(x), axis)


@native_method([interpolate.BSpline], "__call__", _basis_of)
@native_method(_FITPACK, "__call__", _fitpack_basis_of)
def _bspline(spline: Any, x: Array, nu: int = 0) -> Array:
    t, c, k, ends, axis = spline
    if ends == "clamp" and as_now(nu):  # FITPACK extrapolates the derivatives.
        ends = "extrapolate"
    x = _within(_points(x), t[k], t[-k - 1], ends)
    return _arranged(_de_boor(t, c, as_now(k), x, as_now(nu)), np.ndim(x), axis)


def _de_boor(t: Array, c: Array, k: int, x: Array, nu: int) -> Array:
    """Blend neighbouring coefficients until one is left. The first rounds differentiate."""
    if not 0 <= nu <= k:
        decline("the order of a spline's derivative is above its degree")
    at = _piece_at(t, x, "right", k, len(t) - k - 2)
    terms = [c[at - k + j] for j in range(k + 1)]
    for degree in range(k, 0, -1):
        for j in range(degree):
            start = t[at + j + 1 - degree]
            width, rise = t[at + j + 1] - start, terms[j + 1] - terms[j]
            if k - degree < nu:
                terms[j] = rise * _beside(degree / width, c.ndim - 1)
            else:
                terms[j] = terms[j] + rise * _beside((x - start) / width, c.ndim - 1)
    return terms[0]


@native_method([interpolate.interp1d], "__call__", interp1d_parts)
def _interp1d(table: Any, x: Array) -> Array:
    kind, curve, knots, fills, is_strict, axis = table
    x = _within(_points(x), knots[0], knots[-1], "stop" if as_now(is_strict) else "extrapolate")
    if kind == "spline":
        value = _de_boor(curve[0], curve[1], as_now(curve[2]), x, 0)
    else:
        at = _piece_at(knots, x, kind, 0, len(knots) - 2)
        share = _beside((x - knots[at]) / (knots[at + 1] - knots[at]), curve.ndim - 1)
        value = curve[at] + share * (curve[at + 1] - curve[at])
    _require_finite(value)
    if fills is not None:
        beside = _beside(x, np.ndim(value) - np.ndim(x))
        value = np.where(beside > knots[-1], fills[1], value)
        value = np.where(beside < knots[0], fills[0], value)
    return _arranged(value, np.ndim(x), axis)


def _points(x: Array) -> Array:
    return np.asarray(x, np.float64)[()]


def _within(x: Array, start: Array, end: Array, ends: str) -> Array:
    if ends == "periodic":
        return start + (x - start) % (end - start)
    if ends == "clamp":
        return np.where(x < start, start, np.where(x > end, end, x))[()]
    if ends == "stop" and np.any((x < start) | (x > end)):
        raise ValueError
    return x


def _piece_at(knots: Array, x: Array, side: Any, first: int, last: int) -> Array:
    return np.minimum(np.maximum(np.searchsorted(knots, x, side) - 1, first), last)


def _beside(x: Array, count: int) -> Array:
    """Give the points an axis of length one for each axis of a value."""
    return np.reshape(x, np.shape(x) + (1,) * count) if count else x


def _require_finite(value: Array) -> None:
    if not np.all(np.isfinite(value)):
        raise ValueError


def _arranged(value: Array, rank: int, axis: int) -> Array:
    """Put the points' axes, which are the first, in place of ``axis``."""
    _require_finite(value)
    if rank and as_now(axis):
        value = np.moveaxis(value, range(rank), range(as_now(axis), as_now(axis) + rank))
    return np.asarray(value)
