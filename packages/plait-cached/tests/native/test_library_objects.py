"""Interpolators, sparse matrices and other objects of NumPy and SciPy, in machine code."""

import numpy as np
import pytest
from scipy import interpolate, sparse

from plait import ad
from plait.cached import Cached

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, normal, settled

DAYS = np.array([0, 1, 3, 4, 6, 7])
LEVELS, SEVERAL = normal(6), normal(2, 6)
INSIDE, AROUND = np.array([0.0, 0.4, 3.0, 7.0]), np.array([-0.5, 0.0, 3.0, 4.6, 7.0, 8.0])

CURVES = {
    "filled": (interpolate.interp1d(DAYS, LEVELS, bounds_error=False, fill_value=(1, 2.0)), AROUND),
    "rows": (interpolate.interp1d(DAYS, SEVERAL, fill_value="extrapolate"), AROUND),
    "quadratic": (interpolate.interp1d(DAYS, SEVERAL, "quadratic", -1, True, False, 0.0), AROUND),
    "pchip": (interpolate.PchipInterpolator(DAYS, SEVERAL, axis=1), AROUND),
    "periodic": (interpolate.CubicSpline(DAYS, LEVELS, extrapolate="periodic"), AROUND),
    "basis": (interpolate.make_interp_spline(DAYS, SEVERAL.T, k=1), AROUND),
    "clamped": (interpolate.UnivariateSpline(DAYS, LEVELS, k=2, s=0, ext=3), AROUND),
    "poly1d": (np.poly1d(LEVELS[:3]), AROUND),
}


def looks_up(x, curve):
    values = curve(x)
    return np.sum(np.sin(values)), values


@pytest.mark.parametrize(("curve", "points"), CURVES.values(), ids=CURVES)
def test_a_curve_at_an_array(curve, points):
    assert_tiers_agree(looks_up, points, curve, has_aux=True)


@pytest.mark.parametrize("name", ["periodic", "clamped"])
def test_the_slope_of_a_curve_at_a_number(name):
    curve, _ = CURVES[name]
    assert_tiers_agree(lambda x: curve(x, nu=1) ** 2, 7.5)


def test_a_part_gives_the_gradient_of_what_the_objects_hold(runs):
    def f(p):
        table = interpolate.interp1d(DAYS, p, bounds_error=False, fill_value=p[0])
        matrix, u = sparse.diags_array(p), np.ones(6)
        for step in range(40):
            u = np.sin(matrix @ u + table(step / 5))
        return u @ u

    settled(f, runs)


def test_a_curve_is_read_at_each_call():
    curve = interpolate.interp1d(DAYS, LEVELS)
    compiled = ad.value_and_grad(looks_up, has_aux=True, backend=Cached(native=True))
    assert_tiers_agree(looks_up, INSIDE, curve, has_aux=True)
    compiled(INSIDE, curve)
    curve.y[:2] *= 3
    expected = ad.value_and_grad(looks_up, has_aux=True, backend=GENERAL)(INSIDE, curve)
    assert_trees_close(compiled(INSIDE, curve), expected)
    with pytest.raises(ValueError, match="above the interpolation range"):
        compiled(INSIDE + 1, curve)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia"])
def test_a_sparse_product(form):
    matrix = sparse.coo_matrix(np.round(normal(5, 3))).asformat(form)

    def f(x):
        return np.sum(np.sin(matrix @ x if form in ("csr", "dia") else matrix * x[:, 0]))

    assert_tiers_agree(f, normal(3, 2))


def test_np_vectorize_calls_its_function_as_numpy_does():
    doubled = np.vectorize(lambda a: 2 * a, otypes=[float])

    def f(x):
        rng = np.random.default_rng(0)
        y = np.vectorize(lambda a, b: a * b if a > 0 else a + rng.normal())(x, x[0])
        return np.sum(doubled(y) ** 2), y

    x = normal(2, 3).astype(np.float32)
    found, _ = assert_tiers_agree(f, x, has_aux=True, tolerance=1e-6)
    assert_trees_close(found, f(x), 1e-6)
