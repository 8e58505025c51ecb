"""Slopes of spreads whose squares underflow."""

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached


def spread(x):
    return x.std()


def spread_of_numbers(x):
    return np.nanstd(x)


@pytest.mark.parametrize("f", [spread, spread_of_numbers])
def test_the_slope_of_a_deviation_does_not_depend_on_the_scale(f):
    x, gradient = np.array([1.0, 2, 4]), ad.grad(f, backend=Cached(native=True))
    for scale in (1, 1e-170):
        np.testing.assert_allclose(gradient(scale * x), (x - x.mean()) / (3 * x.std()))
    np.testing.assert_array_equal(gradient(np.ones(3)), 0)
