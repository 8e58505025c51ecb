import tracemalloc

import numpy as np
import pytest

from plait.cached import Cached

from ...checks import assert_gradient, gradient
from ...tables import MASK, after, assert_fails_as_numpy_does, cases, check, mistakes

UFUNCS = "add subtract multiply divide maximum minimum fmax fmin logaddexp logaddexp2 hypot fmod"


@pytest.mark.parametrize(
    "method",
    [
        lambda f, m: (f.reduce(m), f.reduce(m, -1, keepdims=True), f.reduce(m[0])),
        lambda f, m: f.reduce(m[:2], 1, initial=m[2, 0], where=MASK[:2]),
        lambda f, m: (f.accumulate(m), f.accumulate(m.ravel()[:7]), f.accumulate(m, -1)),
        lambda f, m: f.reduceat(m, [0, 2, 1, 1, 3], axis=1),
        lambda f, m: f.outer(m[0], m[1:]),
        lambda f, m: after(f.at, m[0], [0, 2, 0, 0], m[1]),
    ],
    ids=["reduce", "masked", "accumulate", "reduceat", "outer", "at"],
)
@pytest.mark.parametrize("name", UFUNCS.split())
def test_every_method(name, method):
    check(lambda m: method(getattr(np, name), m), np.float32)


@cases(
    lambda m, row: after(np.add.at, m, [0, -3, 2], row),
    lambda m, row: after(np.add.at, m, ([0, 0, 1, 0], [1, 1, 2, -3]), row),
    lambda m, column: after(np.add.at, m, (slice(None), [1, 1]), column),
    lambda m, s: after(np.subtract.at, m.T, MASK.T, s),
    lambda t, s: after(np.add.at, t, (..., None, np.array([[0, 0]])), s),
    lambda m, s: after(np.multiply.at, m, 1, s),
    lambda v, s: after(np.add.at, v, [], s),
    lambda s, k: after(np.add.at, np.copy(s), (), k),
    lambda v: after(np.sin.at, v, [0, 0, 3]),
    lambda m, row: np.add.reduce(m, out=row),
    lambda m, n: np.multiply.outer(m[:, 0], m[0], out=n),
    real=[
        lambda t: (np.logaddexp.reduce(t, None), np.hypot.reduce(t, (0, 2), keepdims=True)),
        lambda s, empty: np.hypot.reduce(empty) + np.hypot.reduce(s),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


def test_integers_do_not_round_an_initial_value():
    engine = Cached(native=False)  # NumPy does not show Tracker a call on a plain array.
    value, pullback = engine.vjp(lambda x: np.divide.reduce(np.array([2, 4]), initial=x), 0.5)
    assert (value, *pullback(1.0)) == (1 / 16, 1 / 8)


@pytest.mark.parametrize(
    "index", [[7, -5, 7], ([3, 3], [1, 1]), (slice(2), [1, 1]), np.arange(3000) < 2]
)
def test_adding_to_a_small_part_of_a_large_array(index):
    def scatter(s):
        return after(np.add.at, np.full_like(s, s, shape=(3000, 2)), index, s * s)[:8]

    check(scatter, np.float64)


def test_reductions_at_their_edges():
    assert_gradient(np.fmax.reduce, [2, np.nan, 2, 1], [0.5, 0, 0.5, 0])
    assert_gradient(np.hypot.reduce, [0, 0], [0, 0])
    assert_gradient(np.logaddexp.reduce, [-np.inf, -np.inf, 0], [0, 0, 1])


def test_at_costs_the_size_of_the_part():
    def scatter(total):
        np.add.at(total, [0, 1, 2], 2 * total[:3])  # The first write copies the array, once.
        tracemalloc.start()
        np.add.at(total, [5, 5, 7], 2 * total[:3])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return total[5]

    peaks = []
    gradient(scatter, np.zeros(1_000_000))
    assert peaks[0] < 100_000


@mistakes(
    lambda v: np.add.at(v, [5], 1.0),
    lambda m: np.subtract.reduce(m, None),
    lambda empty: np.subtract.reduce(empty),
    lambda v: np.add.reduceat(v, [0, 5]),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
