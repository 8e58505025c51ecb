"""The B-spline basis, and the splines that are sums of it. All of it may need a gradient."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline

from ..._context import is_active
from ..._define import rrule
from ..._numpy._arguments import lying_along, real
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._primitive import primitive
from ..._scalar import masked_product
from ..._types import Array, Cotangents, Pullback
from .._stencils import Stencil, gathered, scattered


def stencil(t: Array, k: int, points: Array, nu: int = 0) -> Stencil:
    """Give the ``k + 1`` basis functions that reach each point, or their derivatives."""
    # Beyond the ends, the outermost interval that is not empty goes on.
    first = np.searchsorted(t, t[k], "right") - 1
    last = np.searchsorted(t, t[-k - 1], "left") - 1
    interval = np.clip(np.searchsorted(t, points, "right") - 1, first, last)
    places = interval + lying_along(np.arange(-k, 1), 0, points.ndim + 1)
    weights = _recurrence if is_active(t) else _on_fixed_knots
    return places, weights(t, k, points, interval, nu)


def _recurrence(t: Array, k: int, points: Array, interval: Array, nu: int) -> Array:
    """Raise the degree a step at a time, after Cox and de Boor. The last steps differentiate."""
    if nu > k:
        return np.zeros((k + 1, *points.shape))
    near = t[interval + lying_along(np.arange(1 - k, k + 1), 0, points.ndim + 1)]
    zero = np.zeros((1, *points.shape))
    weights = zero + 1
    for degree in range(1, k + 1):
        before, after = near[k - degree : k], near[k : k + degree]
        shares = weights / (after - before)
        if degree > k - nu:
            falling, rising = -degree * shares, degree * shares
        else:
            falling, rising = (after - points) * shares, (points - before) * shares
        weights = np.concatenate([falling, zero]) + np.concatenate([zero, rising])
    return weights


@primitive
def _on_fixed_knots(t: Array, k: int, points: Array, interval: Array, nu: int) -> Array:
    return _recurrence(t, k, points, interval, nu)


@rrule(_on_fixed_knots)
def _on_fixed_knots_rule(
    t: Array, k: int, points: Array, interval: Array, nu: int
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        slopes = _on_fixed_knots(t, k, points, interval, nu + 1)
        return None, None, np.sum(masked_product(dy, slopes), axis=0), None, None

    return _on_fixed_knots(t, k, points, interval, nu), pullback


def _finite(points: Array) -> Array:
    """A point that is not a number gives none, and must not spoil the gradient of the others."""
    return np.where(np.isfinite(points), points, 0)


def spline_at(
    knots: Sequence[Array],
    c: Array,
    degrees: Sequence[int],
    points: Sequence[Array],
    orders: Sequence[int],
) -> Array:
    """Give a derivative of a spline in some variables. Each sequence has an item for each."""
    axes = zip(knots, degrees, map(_finite, points), orders, strict=True)
    return gathered(c, [stencil(t, int(k), x, int(nu)) for t, k, x, nu in axes])


def curve_at(t: Array, c: Array, k: int, points: Array, nu: int, extrapolate: bool = True) -> Array:
    """Give what `BSpline` does at a vector of points. On fixed knots, it gives the slopes too."""
    if not is_active(t):
        return _curve(t, c, k, points, nu, extrapolate)
    formula = spline_at([t], c, [k], [points], [nu])
    return with_derivatives_of(formula, evaluate(_curve, t, c, k, points, nu, extrapolate))


@primitive
def _curve(t: Array, c: Array, k: int, points: Array, nu: int, extrapolate: bool) -> Array:
    return BSpline.construct_fast(t, c, k)(points, nu, extrapolate)


@rrule(_curve)
def _curve_rule(
    t: Array, c: Array, k: int, points: Array, nu: int, extrapolate: bool
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        def of_coefficients() -> Array:
            return scattered(dy, [stencil(t, k, _finite(points), nu)], (len(c),))

        def of_points() -> Array:
            slopes = _curve(t, c, k, points, nu + 1, True) if nu < k else np.zeros(dy.shape)
            return np.sum(real(masked_product(dy, slopes)), axis=tuple(range(1, dy.ndim)))

        return None, of_coefficients, None, of_points, None, None

    return _curve(t, c, k, points, nu, extrapolate), pullback


def antiderivative_at(t: Array, c: Array, k: int, points: Array) -> Array:
    """Give an antiderivative of a spline along the first axis of ``c``."""
    areas = c[: len(t) - k - 1] * lying_along((t[k + 1 :] - t[: -k - 1]) / (k + 1), 0, c.ndim)
    totals = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas, axis=0)])
    return curve_at(np.concatenate([t[:1], t, t[-1:]]), totals, k + 1, points, 0)
