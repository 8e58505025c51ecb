"""Comparing the derivatives of a solution with differences of its closed form."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.optimize.elementwise
import scipy.sparse.linalg

import plait.rules.scipy.integrate
import plait.rules.scipy.linalg
import plait.rules.scipy.optimize
import plait.rules.scipy.sparse.linalg  # noqa: F401
from plait import ad, rules
from plait.cached import Cached
from plait.tracker import Tracker

CACHED = Cached(native=False)


def _functions(package):
    modules = [package.integrate, package.linalg, package.sparse.linalg, package.optimize]
    modules.append(package.optimize.elementwise)
    return SimpleNamespace(**{name: getattr(m, name) for m in modules for name in m.__all__})


# Each engine with the solvers that its users import.
SETUPS = {"cached": (CACHED, _functions(scipy)), "tracker": (Tracker(), _functions(rules.scipy))}


def differences(f, x, step=1e-3):
    """The derivative of a scalar or a vector, to fourth order in the step."""
    columns = []
    for unit in np.eye(len(x)):
        h = step * (abs(x @ unit) or 1)
        near, far = (f(x + k * h * unit) - f(x - k * h * unit) for k in (1, 2))
        columns.append((8 * near - far) / (12 * h))
    return np.stack(columns, axis=-1)


def assert_close(found, expected, rtol):
    """Element by element, though none counts as less than a hundredth of the largest."""
    floor = rtol * max(np.max(np.abs(expected)) / 100, 1e-4)
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=floor)


def gradient(f, x):
    return ad.grad(f, backend=CACHED)(np.array(x, float))


def refused(match):
    """The error must name the cause, and the line of the test that called the solver."""
    return pytest.raises(rules.GradientError, match=rf"called at test_\w+\.py:\d+,.*{match}")


class Table:
    """Programs ``f(x, sp)``, in which ``sp`` holds the solvers, each with its closed form."""

    def __init__(self):
        self._cases = []

    def __call__(self, x, exact, rtol=1e-6, *, order=2, tracker=True, over=(None,)):
        """``over`` gives settings, such as methods, which the program takes as a third argument."""

        def add(f):
            for setting in over:
                for engine in ("cached", "tracker")[: 1 + (tracker and setting is over[0])]:
                    # One setting is enough for the second derivative, which is slow.
                    orders = order if setting is over[0] else 1
                    case = f, setting, np.array(x, float), exact, rtol, orders, engine
                    name = "-".join(filter(None, [f.__name__, setting and str(setting), engine]))
                    self._cases.append(pytest.param(*case, id=name))
            return f

        return add

    def as_test(self):
        @pytest.mark.parametrize("f, setting, x, exact, rtol, order, engine", self._cases)
        def test(f, setting, x, exact, rtol, order, engine):
            backend, solvers = SETUPS[engine]

            def program(x):
                return f(x, solvers) if setting is None else f(x, solvers, setting)

            value, slope = ad.value_and_grad(program, backend=backend)(x)
            np.testing.assert_allclose(value, program(x), rtol=1e-13)
            assert_close(slope, differences(exact, x), rtol)
            if order > 1:
                direction = 1 + np.sin(np.arange(len(x))) / 2
                expected = differences(lambda x: differences(exact, x), x, 3e-3) @ direction
                assert_close(ad.hvp(program, x, direction, backend=backend), expected, 10 * rtol)

        return test
