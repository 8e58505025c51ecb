"""Checking a function's derivatives through an engine."""

import numpy as np

from plait import rules
from plait.tracker import Tracker

ENGINE = Tracker()


def check_at(f, *args, **kwargs):
    """Compare the value with NumPy's, and two derivatives with finite differences."""
    rules.check_rrule(f, *args, vjp=ENGINE.vjp, **kwargs)


def gradient(f, x):
    """The gradient of the sum of the real parts of ``f(x)``."""
    _, pullback = ENGINE.vjp(lambda x: np.sum(f(x)).real, np.array(x) * 1.0)
    return pullback(1.0)[0]


def assert_gradient(f, x, expected):
    np.testing.assert_allclose(gradient(f, x), expected, rtol=1e-12)
