"""The polynomial functions, old and new."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from plait.rules import GradientError, rule_for

from ...cases import REAL, R, case, table
from ...checks import check_at, gradient

test_polynomials = table(
    case(np.polyval, R(4), R(2, 2)),
    case(np.polyval, R(3, 2), R(2)),
    case(np.polyval, [1.0, 2.0, 3.0], 0.5),
    case(np.polyval, np.poly1d([1, 2, 3]), R(2)),
    case(np.polyval, R(3), np.arange(3)),
    case(np.vander, R(3)),
    case(np.vander, R(2), 4, increasing=True),
    case(np.polyadd, R(2), R(4)),
    case(np.polysub, R(3), R(1)),
    case(np.polysub, R(3), np.array([1, 2], np.uint8)),
    case(np.polymul, R(2), R(3)),
    case(np.polymul, R(2), [0, 1, 2]),
    case(np.polydiv, R(5), R(3)),
    case(np.polydiv, R(2), R(3)),
    case(np.polydiv, R(3), R(1)),
    case(np.polyder, R(4), 2),
    case(np.polyint, R(3)),
    case(np.polyint, R(2), 2, R(2)),
    case(np.polyint, R(2), 2, 1.5),
    case(np.poly, R(3)),
    case(np.poly, R(3, 3)),
    case(np.roots, R(4)),
    case(np.roots, np.array([1.0, -6, 11, -6.5]), dtypes=["float64"]),
    case(np.polyfit, R(6), R(6), 2, dtypes=REAL),
    case(np.polyfit, R(6), R(6, 2), 1, w=R(6), cov=True, dtypes=REAL),
    case(np.polyfit, R(5), R(5), 1, cov="unscaled", dtypes=REAL),
    case(np.polyfit, R(5), R(5), 2, rcond=1e-7, full=True, dtypes=REAL),
)

SERIES = [
    (polynomial.polyval, polynomial.polyvander),
    (chebyshev.chebval, chebyshev.chebvander),
    (legendre.legval, legendre.legvander),
    (laguerre.lagval, laguerre.lagvander),
    (hermite.hermval, hermite.hermvander),
    (hermite_e.hermeval, hermite_e.hermevander),
]


@pytest.mark.parametrize(("value", "vander"), SERIES)
def test_each_series_is_built_as_numpy_evaluates_it(value, vander):
    normal = np.random.default_rng(0).standard_normal
    x = normal(3)
    for c, tensor in [(normal(1), True), (normal((5, 2)), True), (normal((4, 3)), False)]:
        np.testing.assert_allclose(rule_for(value).body(x, c, tensor), value(x, c, tensor))
    np.testing.assert_allclose(rule_for(vander).body(x, 4), vander(x, 4))
    check_at(rule_for(value).body, x, normal(4))
    check_at(lambda x: value(x, [1, 2, 3, 4]), x)


@pytest.mark.parametrize("tensor", [True, False])
@pytest.mark.parametrize("value", [value for value, _ in SERIES])
def test_columns_of_constant_coefficients_broadcast_as_in_numpy(value, tensor):
    normal = np.random.default_rng(0).standard_normal
    x, c = normal(3), normal((4, 3))
    check_at(lambda x: value(x, c, tensor), x)
    check_at(lambda x: value(x[0], c, tensor), x)


def test_a_polynomial_given_by_its_roots_is_evaluated_at_each_point():
    x = np.array([0.5, 1.5, 4.0])
    check_at(lambda x: polynomial.polyvalfromroots(x, [1.0, 2.0, 3.0]), x)


@pytest.mark.parametrize("f", [polynomial.polyval2d, polynomial.polygrid2d])
def test_series_in_two_variables(f):
    normal = np.random.default_rng(0).standard_normal
    args = normal(3), normal(3), normal((2, 3))
    np.testing.assert_allclose(rule_for(f).body(*args), f(*args))
    check_at(rule_for(f).body, *args)  # Older NumPy does not show the function itself to Tracker.


def test_a_root_at_zero_has_a_gradient():
    found = gradient(lambda p: np.roots(p).min(), np.array([1.0, -2.0, 0.0]))
    np.testing.assert_allclose(found, [0, 0, 0.5])


def test_a_repeated_root_is_an_error():
    with pytest.raises(GradientError, match="repeated root"):
        gradient(lambda p: np.roots(p)[0].real, np.array([1.0, -2.0, 1.0]))
