"""A large matrix's cotangents from products with vectors are summed late, and all at once."""

import tracemalloc

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached
from plait.rules.engine import Slot, Totals
from plait.tracker import Tracker

RNG = np.random.default_rng(0)
W, V, U = RNG.normal(size=(40, 40)) / 6, RNG.normal(size=(40, 40)), RNG.normal(size=40)


@pytest.fixture(params=[Tracker(), Cached(native=False)], ids=["tracker", "cached"])
def engine(request):
    with ad.using(request.param):
        yield


def recurrence(w):
    h = U
    for _ in range(25):
        h = np.tanh(w @ h + h @ w + np.dot(w.T, h)) / 3
    return np.sum(h * U)


def state_written_in_place(w):
    h = np.zeros_like(w[0]) + U
    for _ in range(3):
        h[:] = np.tanh(w @ h)
    return np.sum(h * U)


def matrix_written_between_uses(w):
    w, h = w * 2, U
    for step in range(3):
        h = np.tanh(w @ h)
        w[step] = h
    return np.sum(h * U) + w[5, 5] + np.sum(w * w)


def complex_vector(w):
    return np.sum(np.abs(w @ (w @ (U + 1j * U[::-1]))))


def results_of_one_rule(w):
    q, r = np.linalg.qr(w)
    return (q @ U) @ (U @ r)


@pytest.mark.parametrize(
    "f",
    [
        recurrence,
        state_written_in_place,
        matrix_written_between_uses,
        complex_vector,
        results_of_one_rule,
    ],
)
def test_two_orders_match_differences(engine, f):
    gradient, step = ad.grad(f), 1e-6 * V
    slope = (f(W + step) - f(W - step)) / 2e-6
    assert np.vdot(gradient(W), V) == pytest.approx(slope, rel=1e-5)
    curvature = (gradient(W + step) - gradient(W - step)) / 2e-6
    np.testing.assert_allclose(ad.hvp(f, W, V), curvature, atol=1e-4 * np.abs(curvature).max())


def test_float32_stays_float32(engine):
    gradient = ad.grad(lambda w: np.sum(w @ U))(W.astype(np.float32))
    np.testing.assert_array_equal(gradient, np.tile(U.astype(np.float32), (40, 1)), strict=True)


def test_a_nan_in_the_product_is_traced(engine):
    def f(w):
        return np.sum((w @ np.maximum(U, 0)) * np.inf)

    with ad.detect_nans(), pytest.raises(FloatingPointError, match=r"matmul.*backward"):
        ad.grad(f)(np.abs(W))


def test_the_vectors_that_wait_take_no_more_memory_than_a_few_matrices():
    _, pullback = rules.rule_for(np.matmul)(W, U)
    slot, totals = Slot(W), Totals()
    tracemalloc.start()
    try:
        for _ in range(1000):
            totals.add(slot, pullback(U)[0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * W.nbytes
    np.testing.assert_allclose(totals.pop(slot), 1000 * np.outer(U, U))
