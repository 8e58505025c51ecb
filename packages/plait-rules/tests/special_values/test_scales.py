"""Functions that are homogeneous, whose gradient at an extreme scale follows from that at 1."""

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy import linalg

from plait import ad
from plait.cached import Cached
from plait.rules import GradientError
from plait.rules.scipy import linalg as la
from plait.rules.scipy import stats

from .engines import assert_close, assert_matches_differences, on_each_engine

WEIGHTS = np.cos(np.arange(9.0) ** 1.5).reshape(3, 3)
A = WEIGHTS.T @ WEIGHTS + np.eye(3) + np.triu(WEIGHTS) / 4


def polar(a):
    u, _, vh = linalg.svd(a[:, :2], full_matrices=False)
    return u @ vh


# Each has its degree: f(c a) = c**degree f(a), apart from a constant.
HOMOGENEOUS = {
    "norm": (linalg.norm, 1),
    "norm of rows": (lambda a: linalg.norm(a, axis=1), 1),
    "norm of a stack": (lambda a: linalg.norm(np.stack([a, 2 * a]), axis=(1, 2)), 1),
    **{f"norm {p}": (lambda a, p=p: linalg.norm(a[0], p), 1) for p in (1, 3, 0.5, -3, np.inf)},
    **{f"matrix norm {p}": (lambda a, p=p: linalg.norm(a, p), 1) for p in (2, "nuc")},
    "scipy's norm": (lambda a: la.norm(a[0]), 1),
    "std": (lambda a: np.std(a, axis=0, ddof=1), 1),
    "nanstd": (np.nanstd, 1),
    "hypot.reduce": (np.hypot.reduce, 1),
    "abs": (lambda a: np.abs(a + 1j * a.T), 1),
    "angle": (lambda a: np.angle(a + 1j * a.T), 0),
    "average": (lambda a: np.average(WEIGHTS.astype(a.dtype), weights=a), 0),
    "interp": (lambda a: np.interp(a[0], np.sort(a[1]) * 3, a[2]), 1),
    "cond": (linalg.cond, 0),
    "inv": (linalg.inv, -1),
    "pinv": (lambda a: linalg.pinv(a[:2]), -1),
    "solve": (lambda a: linalg.solve(a, a.T), 0),
    "lstsq": (lambda a: linalg.lstsq(a[:, :2], a[:, 2])[0], 0),
    "slogdet": (lambda a: linalg.slogdet(a)[1], 0),
    "cholesky": (linalg.cholesky, 0.5),
    "cho_solve": (lambda a: la.cho_solve(la.cho_factor(a), a), 0),
    "lu_solve": (lambda a: la.lu_solve(la.lu_factor(a), a.T), 0),
    "qr": (lambda a: linalg.qr(a)[0], 0),
    "eigh": (lambda a: linalg.eigh(a)[1] ** 2, 0),
    "eig": (lambda a: np.sum(np.abs(linalg.eig(a)[1]), axis=1), 0),
    "eigvals": (lambda a: np.max(np.abs(linalg.eigvals(a))), 1),
    "svd": (polar, 0),
    "roots": (lambda a: np.max(np.abs(np.roots(a[0]))), 0),
    "sqrtm": (la.sqrtm, 0.5),
    "logm": (la.logm, 0),
}
SCALES = [np.float64(2.0**660), np.float64(2.0**-660), np.float32(2.0**80), np.float32(2.0**-80)]


@on_each_engine
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:The logm input")
@pytest.mark.parametrize(("f", "degree"), HOMOGENEOUS.values(), ids=HOMOGENEOUS)
def test_the_gradient_scales_as_the_function_does(f, degree, engine):
    value, pullback = ad.vjp(f, A, backend=engine)
    seed = np.resize(WEIGHTS, np.shape(value))
    (expected,) = pullback(seed)
    for scale in SCALES:
        weight = float(scale) if degree < 0 else 1.0  # Which keeps the gradient in range.
        (found,) = ad.vjp(f, A.astype(scale.dtype) * scale, backend=engine)[1](seed * weight)
        unscaled = found.astype(float) * float(scale) / weight * float(scale) ** -degree
        assert_close(unscaled, expected, np.finfo(scale.dtype).eps ** 0.55)


@on_each_engine
def test_scipys_norm_keeps_its_value(engine):
    value, gradient = ad.value_and_grad(la.norm, backend=engine)(np.array([3e200, 4e200]))
    np.testing.assert_allclose([value, *gradient], [5e200, 0.6, 0.8])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", [1e-200, 1e-160, 1e200])
def test_machine_code_has_the_slope_of_a_norm_too(scale):
    gradient = ad.grad(lambda x: linalg.norm(x), backend=Cached(native=True))
    np.testing.assert_allclose(gradient(np.array([3.0, 4.0])), [0.6, 0.8])
    np.testing.assert_allclose(gradient(np.array([3.0, 4.0]) * scale), [0.6, 0.8])


def test_a_determinant_that_nearly_underflows():
    found = ad.grad(linalg.det)(A * 1e-107)
    assert_close(found * 1e214, linalg.det(A) * linalg.inv(A).T, 1e-13)


@on_each_engine
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("a", [np.diag([1.0, 0.0]), np.zeros((2, 2))])
@pytest.mark.parametrize("f", [la.sqrtm, la.logm])
def test_the_infinite_slope_at_a_singular_matrix_is_an_error(f, a, engine):
    with pytest.raises(GradientError, match="singular matrix"):
        ad.grad(lambda a: np.trace(f(a)), backend=engine)(a)


@on_each_engine
@pytest.mark.parametrize("f", [la.sqrtm, la.logm, la.expm, linalg.pinv])
def test_a_function_of_the_whole_matrix_needs_no_distinct_values(f, engine):
    assert_matches_differences(lambda a: np.sum(f(a) * WEIGHTS), np.eye(3), engine)


@on_each_engine
@pytest.mark.parametrize("x", [WEIGHTS[:, :2], np.eye(4, 2)])
def test_densities_on_a_plane(x, engine):
    def density(stats, x):
        points, cov = np.array([[0.4, -1.0], [1.0, 2.0]]) @ x.T, x @ x.T
        normal = stats.multivariate_normal(cov=cov, allow_singular=True).logpdf(points)
        return np.sum(normal + stats.multivariate_t.logpdf(points, shape=cov, df=3))

    assert_matches_differences(lambda x: density(stats, x), x, engine)
    value, _ = ad.value_and_grad(lambda x: density(stats, x), backend=engine)(x)
    assert value == pytest.approx(density(scipy.stats, x))


def test_a_point_off_the_plane_has_no_density():
    def density(x):
        return stats.multivariate_normal.pdf(np.ones(3), cov=x @ x.T, allow_singular=True)

    value, gradient = ad.value_and_grad(density)(np.eye(3, 2))
    assert value == 0 and not gradient.any()


@on_each_engine
@pytest.mark.parametrize("df", [2e4, 1e8, 1e14])
def test_a_multivariate_t_that_is_nearly_normal(df, engine):
    def exact(df):
        half = (df + 3) / 2
        return mp.loggamma(half) - mp.loggamma(df / 2) - 1.5 * mp.log(df) - half * mp.log1p(9 / df)

    def density(df):
        return stats.multivariate_t.logpdf([1, 2, 2], shape=np.eye(3), df=df)

    with mp.workdps(60):
        assert_close(ad.grad(density, backend=engine)(df), float(mp.diff(exact, df)), 1e-9)
