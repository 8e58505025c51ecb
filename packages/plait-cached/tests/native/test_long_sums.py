"""A long sum of float32 keeps its digits, on every axis and in both passes."""

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached

from .comparing import natively

LONG = 1 << 18  # Adding 0.1 so often in float32 is off by a part in 400.
TENTH = np.float32(0.1)


def tenths(*shape):
    return np.full(shape, TENTH)


def assert_close(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=2e-5)


@pytest.mark.parametrize(
    "mean",
    [
        lambda x: x.mean(axis=0),
        lambda x: x.T.mean(axis=1),
        lambda x: x[::-1, ::2].mean(keepdims=True),
        lambda x: x.reshape(-1, 4, x.shape[1]).mean(axis=(0, 1)),
        lambda x: np.einsum("ij,ij->j", x, np.ones_like(x)) / len(x),
        lambda x: np.ones_like(x[:, 0]) @ x / len(x),
        lambda x: np.ones_like(x.T) @ x[:, 0] / len(x),
        lambda x: x.T[:, ::-1] @ np.ones_like(x) / len(x),
    ],
)
def test_a_mean_of_equal_numbers_is_that_number(mean):
    evaluate = ad.value_and_grad(lambda x: mean(x).mean(), backend=Cached(native=True))
    for shape in ((LONG, 1), (LONG, 3), (8, 3)):
        value, gradient = evaluate(tenths(*shape))
        assert_close(value, TENTH)
        assert gradient.sum(dtype=float) == pytest.approx(1, rel=2e-5)


def test_the_gradient_of_what_is_broadcast():
    gradient = ad.grad(lambda b, x: np.sum(b * x), backend=Cached(native=True))
    for small, large in (((3,), (LONG, 3)), ((1,), (LONG, 1)), ((1,), (2, LONG)), ((3,), (5, 3))):
        expected = 0.1 * np.prod(large) / small[0]
        assert_close(gradient(tenths(*small), tenths(*large)), expected)


def test_the_gradient_of_the_weights_of_a_tall_table():
    _, gradient = natively(lambda w, x: np.sum(x @ w), tenths(3), tenths(LONG, 3))
    assert_close(gradient, 0.1 * LONG)


def test_a_sum_in_a_loop_starts_afresh_at_each_step():
    def f(x):
        total = np.float32(0)
        for _ in range(len(x[0])):
            total += x.mean(axis=0)[0]
        return total

    assert_close(natively(f, tenths(LONG, 3))[0], 0.3)
