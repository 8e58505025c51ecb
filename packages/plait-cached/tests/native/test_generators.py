"""Generators, iterators that variables hold, and recursion."""

import itertools

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined

from .comparing import assert_tiers_agree, natively, normal

PROGRAMS = []
TREE = (0, ((1, 2), (3, (0, 1))))


def program(f):
    PROGRAMS.append(f)
    return f


def trajectory(state, rate):
    while True:
        yield state
        state = state + rate * np.sin(state)


def smoothed(values, share=0.5):
    level = 0
    for value in values:
        if value > 1.5:
            return
        level = share * level + value
        if level > 0:
            yield level
        else:
            yield from (-level, value)


class Series:
    def __init__(self, values):
        self.values, self.reads = values, 0

    def __iter__(self):
        for value in self.values:
            self.reads += 1
            yield value * self.reads


@program
def a_pipeline_of_generators(x):
    inner = smoothed(item * item - 0.3 for item in x if item > -1)
    total = 0
    for at, level in enumerate(smoothed(inner, x[0]), start=1):
        if at % 3 == 0:
            continue
        if at > 9:
            break
        total += level / at
    else:
        total *= 2
    return total + max(smoothed(x / 9)) + len(list(smoothed((0.5,))))


@program
def an_endless_generator(x):
    first = sum(state @ x for state in itertools.islice(trajectory(x, 0.1), len(x)))
    for step, state in zip(itertools.count(), trajectory(x[:2], np.tanh(x[2]) ** 2), strict=False):
        if np.abs(np.sin(state)).max() < 0.1 or step == 50:
            return first * state.sum()
    raise AssertionError


@program
def generators_are_resumed_only_when_python_does(x):
    series = [Series(x) for _ in range(5)]
    total = sum(a * b for a, b in zip(x[:2], series[0], strict=False))
    total += sum(a * b for a, b in zip(series[1], x[:2], strict=False))
    total += sum(a * b * c for a, b, c in zip(x, series[2], x, strict=True))
    total += any(item > 0 for item in series[3]) * next(map(np.sin, filter(None, series[4])))
    return total * sum((at + 1) * one.reads for at, one in enumerate(series))


@program
def iterators_that_wait_in_variables(x):
    y, scale = x.copy(), 1.0
    pairs, scaled = zip(y, x[1:], strict=False), (scale * item for item in y)
    y[0], scale, y = 3.0, x[1], None
    total = sum(a * b for a, b in pairs) * next((item for item in x if item > 9), x[2])
    return total + sum(item**2 for item in itertools.chain(scaled, [x[0]]))


def legendre(n, x):
    if n < 2:
        return x if n else 1.0
    return ((2 * n - 1) * x * legendre(n - 1, x) - (n - 1) * legendre(n - 2, x)) / n


def leaves(tree):
    if isinstance(tree, tuple):
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


def nest(x, depth):
    return x if depth == 0 else np.sin(nest(x, depth - 1)) + x


@program
def recursion_of_a_known_depth(x):
    return legendre(7, x).sum() + nest(x[0], 30) + sum(x[at] ** 2 for at in leaves(TREE))


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_agrees_with_python_and_the_general_tier(f):
    for size in (4, 11):
        assert assert_tiers_agree(f, normal(size))[0] == pytest.approx(f(normal(size)))


def test_a_recursion_is_compiled_for_each_depth():
    slope = ad.grad(nest, backend=Cached(native=True))
    assert [slope(0.0, depth) for depth in (9, 0, 20)] == [10, 1, 21]


def twice(x):
    squares = (item * item for item in x)
    return sum(squares) + sum(squares)


def in_each_step(x):
    squares = (item * item for item in x)
    return sum(item * sum(squares) for item in x)


def halved(x):
    return x if x < 1 else halved(x / 2)


def endless(x):
    yield x
    yield from endless(x)


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (twice, "gone through twice"),
        (in_each_step, "gone through twice"),
        (lambda x: halved(x[0]), "depth of a recursion"),
        (lambda x: sum(endless(x[0])), "too deep"),
    ],
)
def test_what_cannot_be_written_out_is_declined(f, reason):
    with pytest.raises(Declined, match=reason):
        natively(f, normal(4))


@pytest.mark.parametrize("size", [0, 2, 4])
def test_a_strict_zip_of_other_lengths_raises(size):
    def f(x, weights):
        return sum(a * b for a, b in zip(weights, Series(x), strict=True))

    with pytest.raises(ValueError, match="zip"):
        ad.grad(f, backend=Cached(native=True))(normal(3), np.ones(size))
