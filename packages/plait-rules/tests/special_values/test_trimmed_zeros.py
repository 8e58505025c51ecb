"""NumPy trims coefficients that are zero, though a polynomial is smooth in them."""

import numpy as np
import pytest
from numpy import polynomial
from numpy.polynomial import Polynomial

from plait import ad
from plait.rules import GradientError

from .engines import CACHED, assert_matches_differences, named, on_each_engine

FUNCTIONS = {
    "polymul": (lambda p: np.polyval(np.polymul(p, [1, 3]), 2.0), [0, 0, 1]),
    "polydiv, exact": (lambda p: np.polyval(np.polydiv(p, [1, -2, 1])[1], 3.0), [1, -1, -1, 1]),
    "trim_zeros": (lambda p: np.sum(np.exp(np.trim_zeros(p)) - 1), [0, 1, 0]),
    "roots": (lambda p: np.min(np.abs(np.roots(p))), [0, 1, -3, 2]),
    "zeros that stay zero": (lambda p: np.mean(np.trim_zeros(p * [0, 1, 1])), [1, 2, 3]),
    "a leading term that stays zero": (lambda p: np.polymul(p * [0, 1], p)[0], [1, 2]),
}
CLASSES = {
    "poly1d": (lambda p: np.poly1d(p)(2.0), [0, 1.3, 1]),
    "poly1d of zeros": (lambda p: np.poly1d(p)(2.0), [0, 0, 0]),
    "poly1d of a list": (lambda p: np.poly1d([p[0], 1.0, p[1]])(2.0), [0, 3]),
    "poly1d far out": (lambda p: np.sin(np.poly1d(p)(3.0)), [0, 0, 1]),
    "poly1d, arithmetic": (lambda p: (np.poly1d(p) ** 2 - np.poly1d(p).deriv())(0.7), [0, 2, 1]),
    "poly1d, cancelling": (lambda p: (np.poly1d(p) - np.poly1d([1, 0]))(3.0), [1, 2]),
    "poly1d, a coefficient": (lambda p: np.poly1d(p)[2], [0, 2, 1]),
    "poly1d, roots": (lambda p: np.min(np.abs(np.poly1d(p).roots)), [0, 1, -3, 2]),
    "poly1d, remainder": (lambda p: (np.poly1d(p) / np.poly1d([1, -2, 1]))[1](3.0), [1, -1, -1, 1]),
    "product": (lambda c: (Polynomial(c) * Polynomial([1, 2]))(2.0), [1, 0, 0]),
    "sum": (lambda c: (polynomial.Chebyshev(c) + 1)(0.3), [0, 0, 0]),
    "remainder": (lambda c: (Polynomial(c) % Polynomial([1, -2, 1]))(3.0), [1, -1, -1, 1]),
    "conversion": (lambda c: polynomial.legendre.leg2poly(c).sum(), [1, 2, 0]),
    "integral of zero": (lambda c: polynomial.Hermite(c).integ()(2.0), [0]),
    "times x": (lambda c: Polynomial(polynomial.polynomial.polymulx(c))(2.0), [0]),
    "line": (lambda c: Polynomial(polynomial.polynomial.polyline(c[0], c[1]))(2.0), [1, 0]),
    "trim": (lambda c: Polynomial(c).trim()(2.0), [1, 2, 0]),
}


@on_each_engine
@named(FUNCTIONS)
def test_a_trimmed_coefficient_keeps_its_slope(f, x, engine):
    assert_matches_differences(f, x, engine, 1e-6)


@named(CLASSES)
def test_so_it_does_in_the_classes_of_polynomials(f, x):
    assert_matches_differences(f, x, CACHED, 1e-6)


def test_the_slope_of_a_trimmed_coefficient_is_exact():
    found = ad.grad(lambda p: np.poly1d(p)(2.0), backend=CACHED)(np.array([0, 1.3, 1]))
    assert found.tolist() == [4, 2, 1]


@on_each_engine
def test_second_derivatives_keep_it_too(engine):
    def f(p):
        return np.sum(np.polymul(p, p))

    p = np.array([0.0, 1.0])
    np.testing.assert_allclose(ad.hessian(f, backend=engine)(p), np.full((2, 2), 2))
    found = ad.value_and_grad(lambda p: np.sum(ad.grad(f)(p) ** 2), backend=engine)(p)
    np.testing.assert_allclose([found[0], *found[1]], [8, 16, 16])


@on_each_engine
def test_a_function_that_does_not_repeat_itself_is_an_error(engine):
    rng = np.random.default_rng(0)
    with pytest.raises(GradientError, match="NumPy trimmed a zero"):
        ad.grad(lambda p: np.sum(np.trim_zeros(p)) * rng.random(), backend=engine)(np.eye(2)[0])
