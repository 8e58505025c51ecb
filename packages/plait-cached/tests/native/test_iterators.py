"""An iterator reads each item when Python's does, which shows where the loop writes."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, build_rrule

from .comparing import assert_tiers_agree, normal


def bumped(vector, at):
    vector[at] += 1.5
    return vector[0]


def neighbours(x):
    for i, (a, b) in enumerate(pairwise(x)):
        x[i + 1] = np.sin(a) + b
    return np.sum(x**2)


def neighbouring_rows(x):
    rows = np.outer(x, x)
    for above, below in pairwise(rows):
        below += np.sin(above)
    return np.sum(rows**2)


def all_pairs(x):
    for a, b in combinations(x, 2):
        x[-1] = np.sin(a * b + x[-1])
    return np.sum(x**2)


def plain_iterators(x):
    for a, b, ((i,), c), d in zip(x, reversed(x), np.ndenumerate(x), map(np.sin, x), strict=True):
        x[(i + 1) % len(x)] = np.sin(a + b * c + d)
    return np.sum(x**2)


def generator_over_what_is_written(x):
    for i, twice in enumerate(2 * item for item in x):
        x[(i + 1) % len(x)] += np.sin(twice)
    return np.sum(x**2)


def generator_that_reads_a_variable(x):
    scale = 1.0
    for _, scaled in enumerate(scale * item for item in x):
        scale = np.cos(scaled)
    return scale


def generator_in_a_generator(x):
    item = x[1]
    return sum(bumped(x, -1) * item for item in (item * other for other in x))


def generator_that_is_left_early(x):
    for i, _ in enumerate(bumped(x, at) for at in range(len(x))):
        if i == 1:
            break
    return np.sum(x**2)


def search_that_stops_early(x):
    found = any(map(lambda at: bumped(x, at) > -9, range(len(x))))  # noqa: C417
    return found * np.sum(x**2)


def values_already_passed(x):
    named = {"a": x[0], "b": x[1]}
    for key, value in named.items():
        named[key] = value * x[2]
    return sum(named.values())


@pytest.mark.parametrize(
    "f",
    [
        neighbours,
        neighbouring_rows,
        all_pairs,
        plain_iterators,
        generator_over_what_is_written,
        generator_that_reads_a_variable,
        generator_in_a_generator,
        generator_that_is_left_early,
        search_that_stops_early,
        values_already_passed,
    ],
)
def test_gives_what_python_does(f):
    x = normal(12)
    value, _ = assert_tiers_agree(f, x)
    assert value == pytest.approx(f(x.copy()))


def test_zip_makes_one_item_too_many():
    def f(x):
        for _ in zip((bumped(x, at) for at in range(len(x))), range(2), strict=False):
            pass
        return np.sum(x**2)

    for x in (normal(2), normal(4)):
        assert ad.value_and_grad(f, backend=Cached(native=True))(x)[0] == pytest.approx(f(x.copy()))


def test_neighbours_that_nothing_writes_still_run_on_vectors():
    def f(x):
        return sum(np.exp(a * b) for a, b in pairwise(x))

    assert "simd" in build_rrule(f, normal(20), native=True).source()


def values_still_to_come(x):
    named, total = {"a": x[0], "b": x[1]}, 0.0
    for value in named.values():
        named["b"] = value * x[2]
        total += value
    return total


def values_kept_for_later(x):
    named = {"a": x[0]}
    values = named.values()
    named["a"] = x[1]
    return sum(values)


def filtered_generator(x):
    for i, item in enumerate(item for item in x if item > 0):
        x[(i + 1) % len(x)] = item / 2
    return x.sum()


@pytest.mark.parametrize("f", [values_still_to_come, values_kept_for_later, filtered_generator])
def test_nothing_is_read_too_soon(f):
    x = np.array([0.5, -2.0, 3.0, -1.0])
    assert assert_tiers_agree(f, x)[0] == pytest.approx(f(x.copy()))
