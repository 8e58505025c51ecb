"""FITPACK's splines in one variable: ``splrep``, ``splev`` and `UnivariateSpline`."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BSpline, InterpolatedUnivariateSpline, UnivariateSpline

from ..._define import composite
from ..._errors import unserved
from ..._internals.interpolate import inside, refit, tck_of
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._types import Array, Function
from .._offer import in_place_of, offer
from .._precision import doubles
from ._basis import antiderivative_at, curve_at, stencil
from ._fitting import knots_through, meeting, nearest_to, periodic, with_ends
from ._points import clamped

Tck = tuple[Array, Array, int]

_NO_BOX = (None, None)
_ZEROS, _CONSTANT = 1, 3  # Two of the choices of `ext`.


def check_interpolates(f: Function, s: Any) -> None:
    """Refuse a smoothing spline."""
    if s is None or s != 0:
        reason = "it smooths, with knots that jump as the data change"
        raise unserved(f, reason, "Pass s=0, or choose the knots and use make_lsq_spline")


def _varying(plain: Tck, t: Array, c: Array) -> Tck:
    """Give FITPACK's spline the derivatives of these arrays. It pads its coefficients."""
    padded = np.concatenate([c, np.zeros(len(plain[1]) - len(c))])
    return with_derivatives_of(t, plain[0]), with_derivatives_of(padded, plain[1]), plain[2]


def _through(k: int, x: Array, y: Array, start: Any, end: Any) -> tuple[Array, Array]:
    t = knots_through(x, k, start, end)
    return t, meeting([stencil(t, k, x)], y)


@offer(interpolate.splrep, composite)
def splrep(
    x: Array,
    y: Array,
    w: Any = None,
    xb: Any = None,
    xe: Any = None,
    k: int = 3,
    task: int = 0,
    s: Any = None,
    t: Any = None,
    full_output: int = 0,
    per: int = 0,
    quiet: int = 1,
) -> Tck:
    if full_output or (per and t is not None):
        reason = "it has full_output, or is periodic with knots of its own"
        raise unserved(splrep, reason, "Use make_interp_spline or make_lsq_spline")
    plain = evaluate(interpolate.splrep, x, y, w, xb, xe, k, task, s, t, 0, per, quiet)
    x, y = doubles(x), doubles(y)
    if t is not None:
        t = with_ends(doubles(t), k + 1, x, xb, xe)
        return _varying(plain, t, nearest_to(t, k, x, y, doubles(1.0 if w is None else w)))
    check_interpolates(splrep, 0 if s is None and w is None else s)
    return _varying(plain, *(periodic(k, x, y) if per else _through(k, x, y, xb, xe)))


@offer(interpolate.splprep, composite)
def splprep(
    x: Array,
    w: Any = None,
    u: Any = None,
    ub: Any = None,
    ue: Any = None,
    k: int = 3,
    task: int = 0,
    s: Any = None,
    t: Any = None,
    full_output: int = 0,
    nest: Any = None,
    per: int = 0,
    quiet: int = 1,
) -> tuple[list[Any], Array]:
    check_interpolates(splprep, s)
    if full_output or task:
        raise unserved(splprep, "it has full_output or a task", "Use make_splprep")
    plain, sites = evaluate(interpolate.splprep, x, w, u, ub, ue, k, 0, s, t, 0, nest, per, quiet)
    points = doubles(x).T
    if per:  # SciPy closes the curve, whatever its last point.
        points = np.concatenate([points[:-1], points[:1]])
    if u is None:
        lengths = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
        u, ub, ue = np.concatenate([np.zeros(1), lengths / lengths[-1]]), None, None
    u = with_derivatives_of(doubles(u), sites)
    t, c = periodic(k, u, points) if per else _through(k, u, points, ub, ue)
    return [with_derivatives_of(t, plain[0]), [*map(with_derivatives_of, c.T, plain[1])], k], u


def _has_several_curves(c: Any) -> bool:
    return bool(np.ndim(c[0]))


@offer(interpolate.splev, composite)
@in_place_of(inside("splev"))
def splev(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, BSpline):
        if ext or tck.c.ndim > 1:
            raise ValueError("splev takes a BSpline only with ext=0 and one curve.")
        return tck(x, der, extrapolate=True)
    t, c, k = tck
    if _has_several_curves(c):
        return [splev(x, (t, curve, k), der, ext) for curve in c]
    value = evaluate(interpolate.splev, x, tck, der, ext)
    t, points = doubles(t), np.ravel(doubles(x))
    # FITPACK holds the spline constant beyond its ends, but extrapolates its derivatives.
    if ext == _CONSTANT and not der:
        points = clamped(points, t[k], t[-k - 1])
    formula = curve_at(t, doubles(c), k, points, der)
    if ext == _ZEROS:
        formula = np.where((points < t[k]) | (points > t[-k - 1]), 0, formula)
    return with_derivatives_of(formula, value)


@offer(interpolate.splint, composite)
@in_place_of(inside("splint"))
def splint(a: Any, b: Any, tck: Any, full_output: int = 0) -> Any:
    if isinstance(tck, BSpline):
        return tck.integrate(a, b, extrapolate=False)
    if full_output:
        raise unserved(splint, "it has full_output", "Leave that out")
    t, c, k = tck
    if _has_several_curves(c):
        return [splint(a, b, (t, curve, k)) for curve in c]
    value, t = np.float64(evaluate(interpolate.splint, a, b, tck)), doubles(t)
    limits = clamped(np.ravel(doubles([a, b])), t[k], t[-k - 1])
    return with_derivatives_of(np.diff(antiderivative_at(t, doubles(c), k, limits)), value)


@in_place_of(InterpolatedUnivariateSpline.__init__)
def _initialise_interpolated(
    self: Any,
    x: Array,
    y: Array,
    w: Any = None,
    bbox: Any = _NO_BOX,
    k: int = 3,
    ext: Any = 0,
    check_finite: bool = False,
) -> None:
    plain = evaluate(InterpolatedUnivariateSpline, x, y, w, bbox, k, ext, check_finite)
    x, y = doubles(x).flatten(), doubles(y).flatten()
    refit(plain, x, y, _varying(tck_of(plain), *_through(k, x, y, *bbox)))
    vars(self).update(vars(plain))


@in_place_of(UnivariateSpline.__init__)
def _initialise(
    self: Any,
    x: Array,
    y: Array,
    w: Any = None,
    bbox: Any = _NO_BOX,
    k: int = 3,
    s: Any = None,
    ext: Any = 0,
    check_finite: bool = False,
) -> None:
    check_interpolates(UnivariateSpline, s)
    _initialise_interpolated(self, x, y, w, bbox, k, ext, check_finite)
