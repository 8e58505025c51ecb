"""`BSpline`, and the functions that make one. SciPy gives each value, and a formula its slopes."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BSpline

from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._types import Array
from .._offer import in_place_of
from .._precision import doubles
from ._basis import antiderivative_at, curve_at, stencil
from ._fitting import knots_through, meeting, nearest_to, periodic, with_ends
from ._points import arranged, clamped, in_first_period, periodic_integral

_NAMED_CONDITIONS = {"clamped": [(1, 0.0)], "natural": [(2, 0.0)], "not-a-knot": []}


def _constant(spline: Any) -> Any:
    return evaluate(BSpline.construct_fast, *spline.tck, spline.extrapolate, spline.axis)


@in_place_of(BSpline.__call__)
def _call(self: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    (t, c, k), points = self.tck, doubles(x)
    flat = np.ravel(points)
    if extrapolate == "periodic":
        flat, extrapolate = in_first_period(flat, t[k], t[-k - 1]), False
    return arranged(curve_at(t, c, k, flat, nu, bool(extrapolate)), points.shape, self.axis)


@in_place_of(BSpline.integrate)
def _integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    value = evaluate(_constant(self).integrate, a, b, extrapolate)
    (t, c, k), limits = self.tck, np.ravel(doubles([a, b]))
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    if extrapolate == "periodic":
        formula = periodic_integral(
            lambda x: antiderivative_at(t, c, k, x), limits, t[k], t[-k - 1]
        )
    else:
        limits = limits if extrapolate else clamped(limits, t[k], t[-k - 1])
        formula = np.diff(antiderivative_at(t, c, k, limits), axis=0)
    return with_derivatives_of(formula, value)


def _varying(plain: Any, t: Array, c: Array) -> Any:
    """Give a spline that SciPy made the derivatives of these knots and coefficients."""
    t, c = with_derivatives_of(t, plain.t), with_derivatives_of(c, plain.c)
    return BSpline.construct_fast(t, c, plain.k, plain.extrapolate, plain.axis)


def _end_conditions(bc_type: Any) -> list[list[tuple[int, Any]]]:
    """Give the orders and values of the derivatives that are set at each end."""
    ends = (bc_type, bc_type) if bc_type is None or isinstance(bc_type, str) else bc_type
    return [_NAMED_CONDITIONS[end] if isinstance(end, str) else [*(end or ())] for end in ends]


@in_place_of(interpolate.make_interp_spline)
def _make_interp_spline(
    x: Array,
    y: Array,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Any:
    plain = evaluate(interpolate.make_interp_spline, x, y, k, t, bc_type, axis, check_finite)
    x, y = doubles(x), np.moveaxis(doubles(y), axis, 0)
    if k < 2 and t is None:
        return _varying(plain, np.concatenate([x[:k], x, x[-1:]]), y)
    if isinstance(bc_type, str) and bc_type == "periodic":
        return _varying(plain, *periodic(k, x, y))
    first, last = _end_conditions(bc_type)
    if t is None:
        t = with_ends(x, k, x) if first or last else knots_through(x, k)
    t = doubles(t)
    conditions = [stencil(t, k, x[:1], order) for order, _ in first]
    conditions += [stencil(t, k, x), *[stencil(t, k, x[-1:], order) for order, _ in last]]
    rows = [np.ones((1, *y.shape[1:])) * doubles(value) for _, value in (*first, *last)]
    values = np.concatenate([*rows[: len(first)], y, *rows[len(first) :]])
    return _varying(plain, t, meeting(conditions, values))


@in_place_of(interpolate.make_lsq_spline)
def _make_lsq_spline(
    x: Array,
    y: Array,
    t: Array,
    k: int = 3,
    w: Any = None,
    axis: int = 0,
    check_finite: bool = True,
    *,
    method: str = "qr",
) -> Any:
    plain = evaluate(interpolate.make_lsq_spline, x, y, t, k, w, axis, check_finite, method=method)
    t, y, w = doubles(t), np.moveaxis(doubles(y), axis, 0), doubles(1.0 if w is None else w)
    return _varying(plain, t, nearest_to(t, k, doubles(x), y, w))
