"""Checking a table of programs against plain Python and finite differences."""

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached

POINT = np.array([0.7, -1.3, 2.1, 0.4])


def gradient(f, x=POINT):
    return ad.grad(f, backend=Cached(native=False))(x)


def differences(f, x, step=1e-6):
    nudges = step * np.eye(x.size)
    return np.array([(f(x + nudge) - f(x - nudge)) / (2 * step) for nudge in nudges])


class Table(list):
    """Decorates programs: real functions of a vector like `POINT`."""

    def __call__(self, f):
        self.append(f)
        return f

    def test(self):
        @pytest.mark.parametrize("f", self, ids=lambda f: f.__name__)
        def test(f):
            x = POINT.copy()
            value, found = ad.value_and_grad(f, backend=Cached(native=False))(x)
            np.testing.assert_array_equal(x, POINT)
            assert value == pytest.approx(f(POINT.copy()), rel=1e-13)
            np.testing.assert_allclose(found, differences(f, POINT), rtol=1e-5, atol=1e-6)

            direction, step = np.array([0.3, 0.5, -0.2, 0.9]), 1e-6
            change = gradient(f, x + step * direction) - gradient(f, x - step * direction)
            product = ad.hvp(f, x, direction, backend=Cached())
            np.testing.assert_allclose(product, change / (2 * step), rtol=1e-4, atol=1e-5)

        return test
