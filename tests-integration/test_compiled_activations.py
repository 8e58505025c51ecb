"""Every activation compiles, and machine code gives what the kernels and their rules give."""

import numpy as np
import pytest

from plait import ad, nn, rules
from plait.cached import Cached
from plait.tracker import Tracker

HOMES = "plait.nn._activations", "plait.nn._softmax"
NAMES = [
    name for name in nn.__all__ if getattr(getattr(nn, name), "__module__", "").startswith(HOMES)
]
POINTS = np.array([[-np.inf, -700, -30, -3], [-0.2, 0, 0.5, 1], [3, 30, 700, np.inf]])


def check(f, x, rtol=1e-9, atol=1e-300):
    with np.errstate(all="ignore"):
        expected, pullback = ad.vjp(f, x, backend=Tracker())
        found, compiled_pullback = ad.vjp(f, x, backend=Cached(native=True))
        dy = np.cos(np.arange(expected.size, dtype=x.dtype)).reshape(expected.shape)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, rtol=rtol)
        np.testing.assert_allclose(compiled_pullback(dy)[0], pullback(dy)[0], rtol=rtol, atol=atol)


@pytest.mark.parametrize("name", NAMES)
def test_an_activation_compiles_with_its_kinks_tails_and_limits(name):
    f = getattr(nn, name)
    check(lambda x: f(x), POINTS, atol=1e-15 if name == "softmax" else 1e-300)  # Its slope cancels.


def test_activations_compile_on_numbers_in_a_loop():
    def recurrence(w):
        h = 0.0
        for t in range(len(w)):
            h = nn.tanh(h) + nn.relu(h + w[t]) * nn.sigmoid(w[t]) + nn.elu(h) + nn.gelu(w[t])
        return h

    check(recurrence, np.linspace(-1, 1, 7))


def test_single_precision_is_kept():
    def layer(x):
        return nn.softmax(nn.gelu(x), axis=0) + nn.silu(x) + nn.relu(x) + nn.softplus(x)

    check(layer, np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3), rtol=1e-4)


def test_a_zero_result_stops_an_infinite_slope():
    check(lambda x: np.sqrt(nn.relu(x)) + np.sqrt(nn.softmax(x)), np.array([-np.inf, -1, 4]))


def test_the_rule_is_still_one_that_needs_no_engine():
    rules.check_rrule(nn.gelu, np.linspace(-2, 2, 5))
