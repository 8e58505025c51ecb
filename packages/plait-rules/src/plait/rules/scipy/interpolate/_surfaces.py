"""FITPACK's splines in two variables."""

from typing import Any

import numpy as np
from scipy.interpolate import BivariateSpline, RectBivariateSpline

from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._stop_gradient import stop_gradient
from ..._types import Array
from .._offer import in_place_of
from .._precision import doubles
from ._basis import antiderivative_at, spline_at
from ._fitpack import check_interpolates
from ._fitting import knots_through, through_grid
from ._points import clamped


@in_place_of(RectBivariateSpline.__init__)
def _initialise(
    self: Any,
    x: Array,
    y: Array,
    z: Array,
    bbox: Any = (None,) * 4,
    kx: int = 3,
    ky: int = 3,
    s: Any = 0,
    *options: Any,
    **named: Any,
) -> None:
    check_interpolates(RectBivariateSpline, s)
    plain = evaluate(RectBivariateSpline, x, y, z, bbox, kx, ky, s, *options, **named)
    x, y = np.ravel(doubles(x)), np.ravel(doubles(y))
    knots = knots_through(x, kx, *bbox[:2]), knots_through(y, ky, *bbox[2:])
    c = through_grid(knots, (kx, ky), (x, y), doubles(z))
    vars(self).update(vars(plain), tck=tuple(map(with_derivatives_of, (*knots, c), plain.tck)))


def _constant(spline: Any) -> Any:
    plain = BivariateSpline()
    plain.tck, plain.degrees = stop_gradient(spline.tck), spline.degrees
    return plain


def _table(spline: Any) -> Array:
    """Give the coefficients, with an axis for each variable."""
    (tx, ty, c), (kx, ky) = spline.tck, spline.degrees
    rows, columns = len(tx) - kx - 1, len(ty) - ky - 1
    return np.reshape(c[: rows * columns], (rows, columns))


def _in_domain(spline: Any, *points: Array) -> list[Array]:
    """FITPACK moves each point to the nearest that the spline covers."""
    axes = zip(points, spline.tck[:2], spline.degrees, strict=True)
    return [clamped(x, t[k], t[-k - 1]) for x, t, k in axes]


@in_place_of(BivariateSpline.__call__)
def _call(self: Any, x: Array, y: Array, dx: int = 0, dy: int = 0, grid: bool = True) -> Array:
    value = evaluate(_constant(self), x, y, dx, dy, grid)
    x, y = doubles(x), doubles(y)
    x, y = (np.reshape(x, (-1, 1)), np.reshape(y, (1, -1))) if grid else np.broadcast_arrays(x, y)
    formula = spline_at(self.tck[:2], _table(self), self.degrees, _in_domain(self, x, y), (dx, dy))
    return with_derivatives_of(formula, value)


@in_place_of(BivariateSpline.integral)
def _integral(self: Any, xa: Any, xb: Any, ya: Any, yb: Any) -> Array:
    value = np.float64(evaluate(_constant(self).integral, xa, xb, ya, yb))
    limits, total = _in_domain(self, doubles([xa, xb]), doubles([ya, yb])), _table(self)
    for t, k, ends in zip(self.tck[:2], self.degrees, limits, strict=True):
        lower, upper = antiderivative_at(t, total, k, ends)
        total = upper - lower
    return with_derivatives_of(total, value)
