"""What Python or NumPy would raise is raised, and what cannot be done exactly is declined."""

import math
import os
from dataclasses import dataclass

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined, build_rrule

from .comparing import GENERAL, normal


@dataclass
class Box:
    content: float


def unbound_if_short(x, n):
    for at in range(n - 5):
        last = x[at % 3]
    return last


def guarded(x, n):
    if n < 5:
        raise OverflowError("too few")
    return x.sum()


def stores(x, n):
    y = np.zeros(n)
    y[3:6] = x
    return y.sum()


# Each works for n = 6, and fails for the n beside it.
FAILURES = {
    "index": (lambda x, n: x[n - 4], 7, IndexError),
    "negative index": (lambda x, n: x[n - 9], 5, IndexError),
    "index array": (lambda x, n: x[np.arange(n) - 3].sum(), 7, IndexError),
    "mask": (lambda x, n: x[np.ones(n - 3) > 0].sum(), 5, IndexError),
    "broadcast": (lambda x, n: np.sum(x * np.ones(n - 3)), 5, ValueError),
    "store": (stores, 5, ValueError),
    "product": (lambda x, n: x @ np.ones(n - 3), 4, ValueError),
    "reshape": (lambda x, n: x.reshape(n - 5, -1).sum(), 7, ValueError),
    "empty maximum": (lambda x, n: x[: n - 5].max(), 5, ValueError),
    "negative size": (lambda x, n: x.sum() + np.zeros(n).sum(), -1, ValueError),
    "domain": (lambda x, n: x[0] * math.sqrt(n), -1, ValueError),
    "range": (lambda x, n: x[0] * math.exp(n), 1000, OverflowError),
    "division": (lambda x, n: float(x[0]) / n, 0, ZeroDivisionError),
    "singular": (lambda x, n: np.linalg.solve(np.eye(3) * n, x)[0], 0, np.linalg.LinAlgError),
    "indefinite": (
        lambda x, n: np.linalg.cholesky(np.diag(x * x) * n).sum(),
        -1,
        np.linalg.LinAlgError,
    ),
    "narrow list": (lambda x, n: x[0] * np.array([1, n], np.int8).sum(), 128, OverflowError),
    "narrow long list": (lambda x, n: x[0] * np.asarray([n] * n, "i1").sum(), 128, OverflowError),
    "unbound": (unbound_if_short, 5, UnboundLocalError),
    "raise": (guarded, 4, OverflowError),
}


@pytest.mark.parametrize(("f", "n", "error"), FAILURES.values(), ids=FAILURES)
def test_raises_as_numpy_does_and_stays_compiled(f, n, error):
    x = normal(3)
    rule = build_rrule(f, x, 6, native=True)
    with pytest.raises(error) as plain:
        f(x, n)
    with pytest.raises(error) as compiled:
        rule.value_and_grad(x, n)
    assert str(compiled.value) == str(plain.value)
    assert rule.value_and_grad(x, 6)[0] == pytest.approx(f(x, 6))
    assert rule.tier == "native"


def test_python_integers_do_not_wrap():
    def f(x, n):
        product = 1
        for k in range(1, n):
            product *= k
        return x * product

    gradient = ad.grad(f, backend=Cached(native=True))
    assert [gradient(1.0, n) for n in (10, 30)] == [math.factorial(9), float(math.factorial(29))]


def test_numpy_division_gives_infinity_unless_told_to_raise():
    evaluate = ad.value_and_grad(lambda x: 1 / x[0], backend=Cached(native=True))
    assert evaluate(np.zeros(1))[0] == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        evaluate(np.zeros(1))


def writes_after_a_reshape_that_may_copy(x):
    doubled = np.outer(x, x).T * 2
    flat = doubled.reshape(-1)
    flat[0] = 0
    return doubled.sum()


def changes_what_a_list_holds(x):
    history, y = [], x.copy()
    for _ in x:
        history.append(y)
        y *= 2
    return np.array(history).sum()


def changes_an_array_of_rank_zero(x):
    total = np.zeros(())
    alias = total
    total += x[0]
    return alias * 1


def changes_what_may_be_another_object(x):
    first, second = Box(x[0]), Box(x[1])
    larger = first if x[0] > x[1] else second
    larger.content = 0.0
    return first.content


def changes_rank(x):
    y = x if x[0] > 0 else x[0]
    return np.sum(y)


def calls_a_library(x):
    return x.sum() * len(os.getenv("HOME", ""))


def calls_a_function_that_has_no_rule(x):
    return x @ np.bartlett(len(x))


@pytest.mark.parametrize(
    ("f", "offset", "reason"),
    [
        (writes_after_a_reshape_that_may_copy, 2, "depends on the layout"),
        (changes_what_a_list_holds, 3, "copied into a list"),
        (changes_an_array_of_rank_zero, 3, "rank 0"),
        (changes_what_may_be_another_object, 4, "the same object as another"),
        (changes_rank, 1, "no one type"),
        (calls_a_function_that_has_no_rule, 1, "bartlett is outside the native subset"),
        (calls_a_library, 1, ""),
    ],
)
def test_a_refusal_names_the_line_and_the_reason(f, offset, reason):
    x, place = normal(3), f"test_errors.py:{f.__code__.co_firstlineno + offset}"
    with pytest.raises(Declined, match=f"{place}: .*{reason}"):
        build_rrule(f, x, native=True)
    rule = build_rrule(f, x)
    assert rule.tier == "general"
    assert place in rule.explain()
    np.testing.assert_allclose(rule.value_and_grad(x)[1], ad.grad(f, backend=GENERAL)(x))
