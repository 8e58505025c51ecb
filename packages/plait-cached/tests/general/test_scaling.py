"""How much memory and work a gradient takes."""

import functools
import math
import sys
import tracemalloc

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached


def peak(f, *args):
    gradient = ad.grad(f, backend=Cached(native=False))
    gradient(*args)
    tracemalloc.start()
    try:
        gradient(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def recurrence(x):
    y = np.zeros(len(x))
    for t in range(1, len(x)):
        y[t] = 0.9 * y[t - 1] + x[t]
    return y @ y


def recurrence_through_views(x):
    y = np.zeros((len(x), 2))
    column = y[:, 1]
    for t in range(1, len(x)):
        column[t] = 0.9 * column[t - 1] + x[t]
        y[t] += y[t - 1] / 10
    return np.sum(y)


@pytest.mark.parametrize("f", [recurrence, recurrence_through_views])
def test_memory_grows_linearly_with_the_loop(f):
    # Halfway, by ratio, between linear and quadratic: tables grow in steps.
    assert peak(f, np.ones(1000)) < 8 * peak(f, np.ones(250))


def calls_made(f, *args):
    """A measure of work that does not depend on the clock."""
    gradient, events = ad.grad(f, backend=Cached(native=False)), []
    gradient(*args)
    sys.setprofile(lambda frame, event, result: events.append(event))
    try:
        gradient(*args)
    finally:
        sys.setprofile(None)
    return len(events)


@functools.cache
def log_factorial(n):
    return log_factorial(n - 1) + math.log(n) if n else 0.0


class Data:
    def __init__(self, size):
        self.rows = [[float(at)] for at in range(size)]

    @functools.cache  # noqa: B019
    def count(self):
        return len(self.rows)


def with_a_recursive_cache(x, size):
    log_factorial.cache_clear()
    return sum(x * log_factorial(n) for n in range(size))


def with_a_cached_method(x, size):
    data = Data(size)
    return sum(x / data.count() for _ in range(size))


@pytest.mark.parametrize("f", [with_a_recursive_cache, with_a_cached_method])
def test_work_grows_linearly_with_calls_of_a_memoised_function(f):
    assert calls_made(f, 1.0, 400) < 5 * calls_made(f, 1.0, 100)


def test_arrays_that_no_pullback_needs_are_freed():
    def f(x):
        for _ in range(200):
            x = (x + 1.0)[::-1] * 0.5
        return np.sum(x)

    x = np.ones(100_000)
    assert peak(f, x) < 8 * x.nbytes


def test_a_constant_that_is_used_in_a_loop_is_held_once():
    def f(v, matrix):
        for _ in range(50):
            v = matrix @ v
        return np.sum(v)

    matrix = np.eye(300)
    assert peak(f, np.ones(300), matrix) < 3 * matrix.nbytes
