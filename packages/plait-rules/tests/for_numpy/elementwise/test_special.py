import numpy as np
import pytest
import scipy.special

from ...checks import check_at, gradient
from ...tables import cases, check


@cases(
    lambda m, x: (np.sinc(m * 3), np.sinc(m / 5), np.sinc(x)),
    real=[lambda m, x: (np.i0(m * 9), np.i0(x))],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.parametrize("f", [np.sinc, np.i0])
def test_zero_is_right_to_second_order(f):
    check_at(f, np.array([0.0, 1e-3]))


def test_slopes_are_accurate_over_the_whole_range():
    x = np.array([1e-12, 1e-4, 0.149, 0.151, 3.3, -40.5, 700.25])
    np.testing.assert_allclose(gradient(np.i0, x), scipy.special.i1(x), rtol=1e-13)
    slope = -np.pi * scipy.special.spherical_jn(1, np.pi * np.abs(x)) * np.sign(x)
    np.testing.assert_allclose(gradient(np.sinc, x), slope, rtol=1e-11)
