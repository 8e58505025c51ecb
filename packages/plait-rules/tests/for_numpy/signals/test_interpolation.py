import numpy as np
import pytest

from plait.rules import GradientError

from ...cases import REAL, R, case, table
from ...checks import gradient

POINTS = R(2, 4, real=True, then=lambda x: 0.1 * x + np.linspace(-3, 3, 8).reshape(2, 4))
KNOTS = R(4, real=True, then=lambda x: 0.1 * x + np.array([-1.7, -0.8, 0.9, 1.7]))

test_interpolation = table(
    case(np.interp, POINTS, KNOTS, R(4)),
    case(np.interp, POINTS, KNOTS, R(4), 0.5, -1.5),
    case(np.interp, POINTS, KNOTS, R(4), right=2.0),
    case(np.interp, POINTS, KNOTS, R(4), None, None, 2.9),
    case(np.interp, 0.3, [0.0, 1.0, 2.0], R(3)),
    case(np.interp, POINTS, np.arange(3), [1, 5, 2], dtypes=REAL),
    case(np.interp, POINTS, KNOTS, np.array([9, 2, 200, 7], np.uint8), dtypes=REAL),
    case(np.interp, POINTS, np.array([-100, 100], np.int8), R(2)),
    case(np.interp, POINTS, R(1, real=True), R(1)),
)


def test_points_on_the_knots_take_their_values():
    knots = np.array([0.0, 1.0, 3.0])
    found = gradient(lambda fp: np.interp(knots, knots, fp) @ [1, 2, 3], np.ones(3))
    np.testing.assert_array_equal(found, [1, 2, 3])
    slopes = gradient(lambda x: np.interp(x, knots, [0, 2, 3]).sum(), knots)
    np.testing.assert_array_equal(slopes, [2, 0.5, 0.5])


def test_infinite_points_have_no_slope():
    x = np.array([-np.inf, 0.5, np.inf])
    np.testing.assert_array_equal(
        gradient(lambda x: np.interp(x, [0, 1], [0, 2]).sum(), x), [0, 2, 0]
    )


def test_a_missing_point_that_is_left_out_does_not_poison_the_values():
    x = np.array([np.nan, 0.25])
    found = gradient(lambda fp: np.nansum(np.interp(x, [0, 1], fp)), [1.0, 3.0])
    np.testing.assert_array_equal(found, [0.75, 0.25])


def test_knots_that_do_not_increase_are_refused():
    with pytest.raises(GradientError, match=r"test_interpolation\.py.*do not increase"):
        gradient(lambda x: np.interp(x, [2, 1, 0], [0, 1, 4]), 0.5)
