import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import ad, rules


def peak_memory(f, *args):
    gc.collect()  # Empties the free lists, whose reuse tracemalloc would not count.
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def elements(x):
    y = np.zeros_like(x)
    for t in range(1, len(x)):
        y[t] = 0.9 * y[t - 1] + np.sin(x[t])
    return np.sum(y * y)


def rows(x):
    y = np.zeros_like(x, shape=(len(x), 3))
    for t in range(1, len(x)):
        y.T[:, t] += y[t - 1] * x[[t, t, 0]]
    return np.sum(y * y)


@pytest.mark.parametrize("f", [elements, rows])
def test_memory_grows_with_the_length_of_a_loop(f):
    ad.grad(f)(np.ones(3))
    short, long = (peak_memory(ad.grad(f), np.full(n, 0.5)) for n in (300, 3000))
    assert long < 15 * short


def test_a_large_constant_in_a_loop_is_held_once():
    matrix = np.eye(200)

    def f(u):
        for _ in range(100):
            u = np.tanh(matrix.T @ u)
        return np.sum(u)

    ad.grad(f)(np.ones(200))
    assert peak_memory(ad.grad(f), np.ones(200)) < 4 * matrix.nbytes


def test_a_large_constant_changed_in_a_loop_is_seen_at_each_use():
    def f(x):
        c, total = np.zeros(1000), 0.0
        for i in range(3):
            c[-1] = i
            total = total + np.sum(x * c)
        return total

    assert ad.grad(f)(np.ones(1000))[-1] == 3.0


def test_sums_and_scalings_keep_no_arrays():
    def f(x):
        for _ in range(50):
            x = 0.5 * x + x
        return np.sum(x)

    x = np.ones(20_000)
    assert peak_memory(ad.grad(f), x) < 10 * x.nbytes


def test_nothing_is_left_for_the_cycle_collector():
    def call():
        ad.grad(rows)(np.ones(4))
        ad.hvp(elements, np.ones(3), np.ones(3))
        ad.grad(lambda p: np.sum(np.concatenate(p["a"])))({"a": [np.ones(2), np.ones(3)]})

    call()
    gc.collect()
    gc.disable()
    try:
        for _ in range(20):
            call()
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_an_entry_is_freed_once_it_is_used():
    kept, alive = [], []

    @rules.primitive
    def step(x):
        return x + 1.0

    @rules.rrule(step)
    def step_rule(x):
        saved = np.ones(3)
        kept.append(weakref.ref(saved))

        def pullback(dy):
            alive.append(sum(ref() is not None for ref in kept))
            return (dy * saved[0],)

        return step(x), pullback

    ad.grad(lambda x: step(step(step(x))))(1.0)
    assert alive == [3, 2, 1]


def test_work_in_pool_threads_is_recorded():
    def f(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda k: np.sum(x**k), range(1, 4)))

    assert ad.grad(f)(np.array([2.0])).tolist() == [17.0]


def test_nests_to_any_order():
    f = np.tanh
    for _ in range(5):
        f = ad.grad(f)
    assert f(0.0) == pytest.approx(16.0)


def test_a_python_float_stays_weak():
    x = np.ones(2, np.float32)
    value, gradient = ad.value_and_grad(lambda s: np.sum(x * (s * s)))(3.0)
    assert value.dtype == np.float32
    assert (type(gradient), gradient) == (float, 12.0)


def test_a_python_float_has_an_infinite_slope_at_a_pole():
    assert ad.grad(lambda x: x**0.5)(0.0) == np.inf


def test_tracked_values_print_compare_and_convert_to_integers():
    def f(x):
        assert (f"{x[0]:.1f}", int(x[1]), bool(x[0]), len(x)) == ("1.5", 2, True, 2)
        assert (x > 2).tolist() == [False, True]
        assert repr(x) == "tracked(array([1.5, 2.5]))"
        return x.tolist()[0] * x[1:].item()

    assert ad.grad(f)(np.array([1.5, 2.5])).tolist() == [2.5, 1.5]
