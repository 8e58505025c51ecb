"""Under "auto", a function moves to machine code only if that gives the general tier's answer."""

import warnings
from unittest import mock

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, _tiers, build_rrule
from plait.cached._native import _rule
from plait.compiler._frontend._numpy import elementwise, values

from .comparing import GENERAL, assert_trees_close, normal


@pytest.fixture(autouse=True)
def always_hot(monkeypatch):
    monkeypatch.setattr(_tiers, "_HOT_CALLS", 0)
    monkeypatch.setattr(_tiers, "_HOT_SECONDS", 0)


@pytest.fixture
def with_fault(monkeypatch):
    """Give the compiler a wrong lowering of `np.real`, which should change nothing."""
    return lambda lowering: monkeypatch.setitem(values.LOWERINGS, np.real, lowering)


FAULTS = {"the value": lambda x: x * 1.00001, "the gradient": elementwise.detached}


@pytest.mark.parametrize("part", FAULTS)
def test_a_fault_in_the_compiler_never_reaches_the_caller(with_fault, part):
    def f(x, _):
        return np.sum(np.real(x) * x)

    with_fault(FAULTS[part])
    x, key = normal(3), {part: None}  # A rule of its own for each fault.
    rule, evaluate = build_rrule(f, x, key), ad.value_and_grad(f, backend=Cached())
    for _ in range(2):
        assert_trees_close(evaluate(x, key), (x @ x, 2 * x))
        assert_trees_close(rule.value_and_grad(x, key), (x @ x, 2 * x))
    assert rule.tier == "general"
    assert f"in {part}, which is more than rounding explains" in rule.explain()


def test_a_pullback_is_compared_too(with_fault):
    def f(x):
        return np.real(x) / np.sum(np.real(x)), len(x)

    with_fault(elementwise.detached)
    x, seed = normal(3), (normal(3, seed=1), None)
    rule = build_rrule(f, x)
    for _ in range(2):
        assert_trees_close(rule.vjp(x)[1](seed), ad.vjp(f, x, backend=GENERAL)[1](seed))
    assert "in the gradient" in rule.explain()


def test_what_is_written_is_compared_too(with_fault):
    def f(x, last):
        last[:] = np.real(last) + 1
        return x @ x

    with_fault(FAULTS["the value"])
    last = np.ones(2)
    rule = build_rrule(f, normal(3), last)
    for _ in range(2):
        rule.value_and_grad(normal(3), last)
    np.testing.assert_array_equal(last, [3, 3])
    assert "in what is written" in rule.explain()


@pytest.mark.parametrize("method", ["value_and_grad", "vjp"])
def test_writes_happen_once_on_the_call_that_moves(method):
    def f(x, count):
        count += 1
        x *= count[0]
        return x @ x

    x, count = normal(3), np.zeros(1)
    rule = build_rrule(f, x, count)
    for call in (1, 2, 3):
        assert getattr(rule, method)(x, count)[0] == pytest.approx(call**2 * x @ x)
        assert (count[0], rule.tier) == (call, "native")
    np.testing.assert_array_equal(x, normal(3))


def test_a_call_that_cannot_be_compared_settles_nothing():
    def f(x, out, seen, at):
        out[:] = x
        return np.sum(seen * x) + x[at]

    x, shared = normal(2), np.zeros(2)
    rule = build_rrule(f, x, shared, shared, 0)
    assert_trees_close(rule.value_and_grad(x, shared, shared, 0)[1], 2 * x + [1, 0])
    with pytest.raises(IndexError):
        rule.value_and_grad(x, shared, np.ones(2), 2)
    assert rule.tier == "general"
    rule.value_and_grad(x, shared, np.ones(2), 1)
    assert rule.tier == "native"


def chaotic(x):
    for _ in range(200):
        x = 3.9 * x * (1 - x) + 1e-3 * np.mean(np.sin(x))
    return np.sum(x)


def at_its_minimum(mean):
    return np.sum((normal_data - mean[0]) ** 2)


def partly_float32(x):
    return np.sum(np.sin(x.astype(np.float32)) * x.astype(np.float32)) * x[0]


normal_data = normal(1001)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (chaotic, np.linspace(0.2, 0.8, 50)),
        (at_its_minimum, normal_data.mean(keepdims=True)),
        (partly_float32, normal(1001)),
    ],
)
def test_what_rounding_explains_does_not_keep_a_function_slow(f, x):
    rule = build_rrule(f, x)
    rule.value_and_grad(x)
    assert rule.tier == "native"


def test_a_constant_function_is_warned_of_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        ad.grad(lambda x: 1.0, backend=Cached())(1.0)
        ad.vjp(lambda x: 1.0, 1.0, backend=Cached())[1](1.0)
    assert len(caught) == 2


def test_what_is_declined_after_a_callback_is_not_compiled_at_every_call():
    def f(x):
        return np.sum(np.linalg.eigvalsh(np.diag(x))) + eval("0")

    gradient = ad.grad(f, backend=Cached())
    gradient(normal(3))
    with mock.patch.object(_rule, "build_program", wraps=_rule.build_program) as build:
        assert_trees_close(gradient(normal(3)), np.ones(3))
    assert not build.called
