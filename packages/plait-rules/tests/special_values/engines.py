"""Running a test on each engine, and comparing with differences of the plain function."""

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached
from plait.tracker import Tracker

CACHED = Cached(native=False)
on_each_engine = pytest.mark.parametrize("engine", [Tracker(), CACHED], ids=["tracker", "cached"])


def named(table):
    """Run a test on each ``name: (f, x)`` of a table."""
    return pytest.mark.parametrize(("f", "x"), table.values(), ids=table)


def assert_close(found, expected, tolerance):
    """Each element is within the tolerance, relative to the largest."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.max(np.abs(expected)))


def assert_matches_differences(f, x, engine, tolerance=1e-7):
    x = np.array(x) * 1.0
    value, gradient = ad.value_and_grad(f, backend=engine)(x)
    np.testing.assert_allclose(value, f(x), rtol=1e-13, atol=1e-15)
    assert_close(gradient, ad.grad(f, backend=ad.FiniteDiff(2.0**-12))(x), tolerance)
