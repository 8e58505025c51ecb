"""Piecewise polynomials. SciPy builds its cubic splines on these, in Python."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import BPoly, PPoly

from ..._cotangents import Scattered
from ..._define import rrule
from ..._errors import unserved
from ..._numpy._arguments import lying_along, real
from ..._numpy._arrays._scattering import added_at
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._primitive import primitive
from ..._scalar import masked_product
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._offer import in_place_of
from .._precision import doubles
from ._points import arranged, in_first_period, periodic_integral


@primitive
def _values(c: Array, breaks: Array, points: Array, nu: int, extrapolate: bool) -> Array:
    return PPoly.construct_fast(c, breaks)(points, nu, extrapolate)


@rrule(_values)
def _values_rule(
    c: Array, breaks: Array, points: Array, nu: int, extrapolate: bool
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return (*_cotangents(dy, c, breaks, points, nu, extrapolate), None, None)

    return _values(c, breaks, points, nu, extrapolate), pullback


def _cotangents(
    dy: Array, c: Array, breaks: Array, points: Array, nu: int, extrapolate: bool
) -> Cotangents:
    direction = 1 if breaks[-1] >= breaks[0] else -1
    piece = np.searchsorted(direction * breaks[1:-1], direction * points, "right")
    if not extrapolate:
        is_inside = (points - breaks[0]) * (points - breaks[-1]) <= 0
        dy = np.where(lying_along(is_inside, 0, dy.ndim), dy, 0)

    def of_coefficients() -> Array:
        offset = lying_along(points - breaks[piece], 0, dy.ndim)
        terms, term = [np.zeros_like(dy)] * min(nu, len(c)), dy
        for power in range(nu, len(c)):
            terms.append(math.perm(power, nu) * term)
            term = masked_product(term, offset)
        return np.stack([added_at(np.zeros(c.shape[1:], dy.dtype), piece, x) for x in terms[::-1]])

    def of_points() -> Array:
        terms = real(masked_product(dy, _values(c, breaks, points, nu + 1, True)))
        return np.sum(terms, axis=tuple(range(1, dy.ndim)))

    return of_coefficients, lambda: Scattered(piece, -of_points()), of_points


def _constant(spline: Any) -> Any:
    """Copy a piecewise polynomial, with arrays that need no gradient."""
    return evaluate(PPoly.construct_fast, spline.c, spline.x, spline.extrapolate, spline.axis)


@in_place_of(PPoly.__call__, BPoly.__call__)
def _call(self: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    if isinstance(self, BPoly):
        plain = evaluate(BPoly, self.c, self.x, self.extrapolate)
        plain.axis = self.axis
        formula = PPoly.from_bernstein_basis(self)(x, nu, extrapolate)
        return with_derivatives_of(formula, evaluate(plain, x, nu, extrapolate))
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    breaks, points = self.x, doubles(x)
    flat = np.ravel(points)
    if extrapolate == "periodic":
        flat, extrapolate = in_first_period(flat, breaks[0], breaks[-1]), False
    return arranged(_values(self.c, breaks, flat, nu, bool(extrapolate)), points.shape, self.axis)


def _integrated(c: Array, breaks: Array) -> Array:
    """Give the coefficients of the antiderivative that is zero at the first break."""
    c = c / lying_along(np.arange(len(c), 0, -1), 0, c.ndim)
    widths = lying_along(np.diff(breaks), 0, c.ndim - 1)
    areas = c[0] * widths
    for row in c[1:]:
        areas = (areas + row) * widths
    starts = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas[:-1], axis=0)])
    return np.concatenate([c, starts[None]])


@in_place_of(PPoly.antiderivative)
def _antiderivative(self: Any, nu: int = 1) -> Any:
    if nu <= 0:
        return self.derivative(-nu)
    plain, c = _constant(self).antiderivative(nu), self.c
    for _ in range(nu):
        c = _integrated(c, self.x)
    return self.construct_fast(
        with_derivatives_of(c, plain.c), self.x, plain.extrapolate, self.axis
    )


@in_place_of(PPoly.integrate)
def _integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    value = evaluate(_constant(self).integrate, a, b, extrapolate)
    breaks, limits = self.x, np.ravel(doubles([a, b]))
    c = _integrated(self.c, breaks)

    def antiderivative(points: Array) -> Array:
        return _values(c, breaks, points, 0, True)

    if (self.extrapolate if extrapolate is None else extrapolate) == "periodic":
        formula = periodic_integral(antiderivative, limits, breaks[0], breaks[-1])
    else:
        formula = np.diff(antiderivative(limits), axis=0)
    return with_derivatives_of(formula, value)


@primitive
def _crossings(roots: Array, c: Array, breaks: Array, level: Any) -> Array:
    """Give ``roots``, which are where a piecewise polynomial has some level."""
    return roots.copy()


@rrule(_crossings)
def _crossings_rule(roots: Array, c: Array, breaks: Array, level: Any) -> tuple[Array, Pullback]:
    roots = _crossings(roots, c, breaks, level)

    def pullback(droots: Array) -> Cotangents:
        slopes = _values(c, breaks, roots, 1, True)
        misses = np.abs(_values(c, breaks, roots, 0, True) - level)
        is_simple = misses < 1e-6 * np.abs(slopes) * np.abs(breaks[-1] - breaks[0])
        if np.any((droots != 0) & ~is_simple):
            reason = "a root is at a jump, or where the spline is flat"
            raise unserved(PPoly.solve, reason, "Use only the roots where it crosses the level")
        dlevel = droots / np.where(is_simple, slopes, 1)
        dc, dbreaks, _ = _cotangents(-dlevel, c, breaks, roots, 0, True)
        return None, dc, dbreaks, np.sum(dlevel)

    return roots, pullback


@in_place_of(PPoly.solve)
def _solve(self: Any, y: Any = 0.0, discontinuity: bool = True, extrapolate: Any = None) -> Array:
    if self.c.ndim > 2:
        raise unserved(PPoly.solve, "the spline has several columns", "Make a spline for each")
    roots = _constant(self).solve(stop_gradient(y), discontinuity, extrapolate)
    return _crossings(roots, self.c, self.x, y)
