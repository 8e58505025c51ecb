"""Interpolators, in their values, their sites and the points at which they are read."""

import numpy as np
import pytest
from scipy import interpolate as ip
from scipy.sparse.linalg import spsolve

from plait import ad
from plait.rules import GradientError, NoRuleError
from plait.rules._internals import interpolate as internals
from plait.rules.scipy import interpolate as stand_ins

from ..checks import ENGINE
from .directions import GENERAL, check_along, random

X = np.array([0.0, 0.4, 1.1, 1.5, 2.3, 2.6, 3.4, 4.0])
Y, COLUMNS, TABLE = random(8), random(2, 8), random(8, 6)
INSIDE, AROUND = np.array([[0.2, 1.35], [2.9, 3.8]]), np.array([-0.7, 0.9, 2.5, 4.6, 9.1])
PAIRS = np.array([[0.25, 1.35], [2.9, 0.1], [3.8, 2.4]])
KNOTS = np.array([-0.9, -0.6, -0.3, -0.1, 1.2, 2.2, 4.1, 4.3, 4.6, 5.0])


def closed(y):
    return np.append(y[:-1], y[0])


def everything(spline, p):
    """A spline's values, derivatives and integrals."""
    parts = spline(p), spline(p, 1), spline.derivative(2)(p), spline.antiderivative(2)(p[1])
    return *parts, spline.integrate(p[3], p[0]), spline.integrate(p[1], p[2], False)


def over_periods(make, x, y, p, **options):
    spline = make(x, closed(y), bc_type="periodic", **options)
    return spline(p), spline.integrate(p[4], p[0])


def everything_in_fitpack(spline, p):
    parts = spline(p), spline(p, 1), spline.derivative()(p), spline.antiderivative()(p[1])
    return *parts, np.float64(spline.integral(p[3], p[0])), spline.get_coeffs(), spline.get_knots()


CURVES = {
    "cubic": lambda x, y, p: everything(ip.CubicSpline(x, y), p),
    "natural": lambda x, y, p: ip.CubicSpline(x, y, bc_type=("natural", (1, y[0] * 2)))(p),
    "periodic": lambda x, y, p: over_periods(ip.CubicSpline, x, y, p),
    "parabola": lambda x, y, p: ip.CubicSpline(x[:3], y[:3])(p),
    "hermite": lambda x, y, p: ip.CubicHermiteSpline(x, y, y**2)(p),
    "pchip": lambda x, y, p: ip.pchip_interpolate(x, y, p, der=[0, 1]),
    "akima": lambda x, y, p: np.nan_to_num(ip.Akima1DInterpolator(x, y)(p)),
    "makima": lambda x, y, p: ip.Akima1DInterpolator(x, y, method="makima")(p[1:3]),
    "descending": lambda x, y, p: ip.PPoly(np.stack([y[1:], y[:-1]]), x[::-1])(p),
    "bernstein": lambda x, y, p: ip.BPoly(np.stack([y[1:], y[:-1], x[1:]]), x)(p, 1),
    "roots": lambda x, y, p: (
        ip.CubicSpline(x, y).solve(p[1] / 9),
        ip.CubicSpline(x, y).derivative().roots(),
    ),
    "B-spline": lambda x, y, p: everything(ip.make_interp_spline(x, y), p),
    "quartic": lambda x, y, p: ip.make_interp_spline(x, y, 4)(p),
    "ends": lambda x, y, p: ip.make_interp_spline(x, y, bc_type=([(1, y[2])], "natural"))(p),
    "own knots": lambda x, y, p: ip.make_interp_spline(x[1:-1], y[1:-1], t=KNOTS + p[0] / 99)(p),
    "periodic B-spline": lambda x, y, p: over_periods(ip.make_interp_spline, x, y, p),
    "periodic quadratic": lambda x, y, p: over_periods(ip.make_interp_spline, x, y, p, k=2),
    "periodic of three": lambda x, y, p: over_periods(ip.make_interp_spline, x[:3], y[:3], p),
    "coefficients": lambda x, y, p: ip.BSpline(KNOTS + x[1] / 99, y, 3)(p),
    "least squares": lambda x, y, p: ip.make_lsq_spline(x, y, KNOTS + p[0] / 99, w=1 + x)(p),
    "pieces": lambda _, y, p: ip.PPoly.from_spline(ip.splrep(X, y))(p[1:3]),
    "splev": lambda x, y, p: [
        ip.splev(p, ip.splrep(x, y, k=2), der, ext) for der in (0, 1) for ext in (0, 1, 3)
    ],
    "splrep with knots": lambda x, y, p: ip.splev(p, ip.splrep(x, y, 1 + x, t=p[1:3])),
    "periodic splrep": lambda x, y, p: [
        ip.splev(p, ip.splrep(x, closed(y), k=k, per=1)) for k in (1, 2, 3)
    ],
    "path": lambda x, y, p: ip.splev(p / 9, ip.splprep([x, y], s=0)[0], 1),
    "closed path": lambda x, y, p: ip.splprep([closed(x), closed(y)], s=0, per=1)[0][:2],
    "make_splrep": lambda x, y, p: ip.make_splrep(x, y)(p),
    "univariate": lambda x, y, p: everything_in_fitpack(ip.InterpolatedUnivariateSpline(x, y), p),
    "not smoothed": lambda x, y, p: ip.UnivariateSpline(x, y, bbox=[-1, 5], k=4, s=0, ext="const")(
        p
    ),
    "barycentric": lambda _, y, p: ip.BarycentricInterpolator(X, y, rng=0)(p[1:3]),
}


@pytest.mark.parametrize("name", CURVES)
def test_curves(name):
    order = 2 if name in ("natural", "roots", "quartic") else 1
    check_along(CURVES[name], X, Y, AROUND, order=order, rtol=1e-5)


@pytest.mark.parametrize("make", [ip.CubicSpline, ip.make_interp_spline, ip.interp1d])
def test_several_complex_curves_along_an_axis(make):
    check_along(lambda y, p: make(X, y, axis=1)(p), COLUMNS + 1j * COLUMNS**2, INSIDE, order=1)


@pytest.mark.parametrize(
    "kind",
    [
        "linear",
        "nearest",
        "nearest-up",
        "previous",
        "next",
        "zero",
        "slinear",
        "quadratic",
        "cubic",
    ],
)
def test_interp1d(kind):
    def f(x, y, p):
        filled = ip.interp1d(x[::-1], y, kind, bounds_error=False, fill_value=(y[2], 3.0))
        return filled(p), ip.interp1d(x, y, kind, fill_value="extrapolate")(p[1:3])

    check_along(f, X, Y, AROUND, order=1)


@pytest.mark.parametrize("method", ["linear", "nearest", "slinear", "cubic", "quintic", "pchip"])
def test_regular_grids(method):
    # The default solver is iterative, and too rough for differences.
    options = {"solver": spsolve} if method in ("slinear", "cubic", "quintic") else {}

    def f(x, values, points):
        return ip.RegularGridInterpolator((x, X[5::-1]), values, method, **options)(points)

    check_along(f, X, TABLE, PAIRS, order=1 + (method == "linear"), rtol=1e-5)


SURFACES = {
    "three axes": lambda _, z, p: ip.interpn(
        (X[:4], X[:3], X[::7]), z.reshape(4, 3, 2, 2), p.T / 4
    ),
    "a tuple of points": lambda x, z, p: ip.interpn((x, X[:6]), z, (p[:, :1], p[:, 1])),
    "outside": lambda x, z, p: ip.interpn((x, X[:6]), z, p * 1.2, "linear", False, z[0, 0]),
    "extrapolated": lambda x, z, p: ip.interpn((x, X[:6]), z, p * 1.2, "linear", False, None),
    "one row": lambda _, z, p: ip.interpn(([1.0], X[:6]), z[:1], (1.0, p[:, 1])),
    "splinef2d": lambda x, z, p: ip.interpn((x, X[:6]), z, p, "splinef2d"),
    "grid": lambda x, z, p: ip.RectBivariateSpline(x, X[:6], z, ky=2)(
        AROUND + p[0, 0] / 9, p[:, 0]
    ),
    "slope": lambda x, z, p: ip.RectBivariateSpline(x, X[:6], z).ev(*p.T * 1.2, dx=1),
    "one point": lambda x, z, p: ip.RectBivariateSpline(x, X[:6], z).ev(*p[0]),
    "integral": lambda x, z, p: np.float64(
        ip.RectBivariateSpline(x, X[:6], z).integral(*p[:2].flat)
    ),
    "NdBSpline": lambda _, z, p: ip.NdBSpline((KNOTS, KNOTS), z[:6], 3)(p, nu=(0, 1)),
}


@pytest.mark.parametrize("name", SURFACES)
def test_surfaces(name):
    check_along(SURFACES[name], X, TABLE, PAIRS, order=1, rtol=1e-5)


def test_the_stand_ins_serve_tracker():
    def f(x, y, p):
        tck = stand_ins.splrep(x, y)
        return stand_ins.splev(p, tck) * stand_ins.splint(p[0], p[2], tck)

    check_along(f, X, Y, AROUND, backend=ENGINE, rtol=1e-5)


@pytest.mark.parametrize("make", [ip.CubicSpline, ip.make_interp_spline, ip.PchipInterpolator])
def test_a_spline_made_beforehand_has_its_slope_at_its_sites_and_ends(make):
    spline = make(X, Y)
    gradient = ad.grad(lambda p: spline(p).sum(), backend=GENERAL)(X.astype("f4"))
    np.testing.assert_allclose(gradient, spline(X, 1).astype("f4"), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda y, p: ip.CubicSpline(X, y, extrapolate=False)(p),
        lambda y, p: ip.make_interp_spline(X, y)(p, extrapolate=False),
        lambda y, p: ip.interpn((X, X[:2]), np.outer(y, [1, 1]), (p, 0.1), bounds_error=False),
    ],
)
def test_points_that_are_masked_out_do_not_spoil_the_gradient(f):
    def gradient(p):
        return ad.grad(lambda both: np.nansum(f(*both)), backend=GENERAL)((Y, np.array(p)))

    (dy, dp), (expected_dy, expected_dp) = gradient([1.3, 7.0, np.nan]), gradient([1.3])
    np.testing.assert_allclose(dy, expected_dy)
    np.testing.assert_allclose(dp, [*expected_dp, 0, 0])


def smoothed_afterwards(y):
    spline = ip.InterpolatedUnivariateSpline(X, y)
    spline.set_smoothing_factor(1.0)
    return spline(1.0)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda y: ip.UnivariateSpline(X, y)(1.0), "smooths.*s=0"),
        (lambda y: ip.splrep(X, y, np.ones(8))[1][0], "smooths"),
        (lambda y: ip.RectBivariateSpline(X, X, np.outer(y, y), s=1).ev(1, 1), "smooths"),
        (lambda y: ip.make_splrep(X, y, s=1)(1.0), "make_splrep has no derivative rule"),
        (lambda y: ip.PPoly([[y[0] ** 2, -1.0]], X[:3]).roots()[0], "at a jump"),
        (lambda y: ip.griddata(random(8, 2), y, (0, 0)), "griddata has no derivative rule"),
        (smoothed_afterwards, "set_smoothing_factor has no derivative rule"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(NoRuleError, match=message):
        ad.grad(f, backend=GENERAL)(Y)


def test_tracker_refuses_scipys_classes():
    with pytest.raises(GradientError, match=r"test_interpolate\.py"):
        ad.grad(lambda y: ip.CubicSpline(X, y)(1.0), backend=ENGINE)(Y)


@pytest.mark.parametrize("name", internals._ROUTINES)
def test_the_private_routines_are_found(name):
    assert internals.inside(name) is not None
