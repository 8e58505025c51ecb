"""A fallback that was written for other faults must not be differentiated in silence."""

import contextlib

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached
from plait.tracker import Tracker


@pytest.fixture(autouse=True, params=[Tracker(), Cached(native=False)], ids=["tracker", "cached"])
def engine(request):
    with ad.using(request.param):
        yield


@rules.primitive
def unknown(x):
    return x * x


def with_penalty(x):
    try:
        return x + unknown(x)
    except Exception:
        return x + 1e10


def suppressing(x):
    with contextlib.suppress(Exception):
        x = unknown(x)
    return x


def then_handling_another(x):
    return with_penalty(x) + knowingly(x)


def knowingly(x):
    try:
        return unknown(x)
    except rules.NoRuleError:
        return x * x


@pytest.mark.parametrize("f", [with_penalty, suppressing, then_handling_another])
def test_a_refusal_that_a_blanket_handler_catches_is_raised_again(f):
    message = r"unknown has no derivative rule.*hid this error, in \w+ \(test_swallowed_errors.py"
    with pytest.raises(rules.NoRuleError, match=message):
        ad.grad(f)(3.0)
    assert not rules.within_gradient()


def test_a_handler_that_names_the_error_may_take_another_way():
    assert ad.grad(knowingly)(3.0) == 6.0


def test_a_cache_that_cannot_hash_a_value_may_compute_it():
    def cached_square(x):
        try:
            return {}.setdefault(x, x * x)
        except TypeError:
            return x * x

    assert ad.grad(cached_square)(3.0) == 6.0


def test_a_blanket_handler_still_catches_other_errors():
    def f(x):
        try:
            return np.linalg.cholesky(-x * np.eye(2)).sum()
        except Exception:
            return 5 * x

    assert ad.grad(f)(3.0) == 5.0
