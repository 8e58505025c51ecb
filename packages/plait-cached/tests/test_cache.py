"""What is built once, and what is read afresh."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached, build_rrule, cache_info

OFFSET = np.array([1.0, 2.0])


def helper(v):
    return v * v


def uses_globals(x):
    return np.sum(helper(x + OFFSET))


def squared_error(w, data):
    return np.sum((data - w) ** 2)


@dataclass
class Line:
    slope: np.ndarray
    offset: float


def test_sizes_values_and_branches_build_nothing_new():
    def f(x, data, steps):
        for _ in range(steps):
            x = x * 2 if x[0] > 0 else x * 3
        return np.sum(x) * sum(data)

    gradient = ad.grad(f, backend=Cached())
    gradient(np.ones(2), [1.0], 1)
    before = cache_info()
    np.testing.assert_array_equal(gradient(-np.ones(3), [1.0, 2.0], 2), [27, 27, 27])
    assert cache_info().builds == before.builds
    assert cache_info().functions == before.functions


def test_each_new_type_builds_one_rule():
    def f(x):
        return np.sum(x["a"] if isinstance(x, dict) else x)

    gradient, before = ad.grad(f, backend=Cached()), cache_info().builds
    kinds = [np.ones(2), np.ones(2, np.float32), np.ones((2, 2)), 1.0, {"a": 1.0}]
    for count, x in enumerate(kinds, 1):
        gradient(x)
        gradient(x)
        assert cache_info().builds == before + count


def test_a_closure_made_at_each_step_builds_once():
    before = cache_info().builds
    for size in range(1, 6):
        batch = np.arange(size, dtype=float)
        assert ad.grad(lambda w: np.sum(w * batch), backend=Cached())(1.0) == batch.sum()  # noqa: B023
    assert cache_info().builds == before + 1


def test_globals_and_helpers_are_seen_as_they_are_now(monkeypatch):
    rule, x = build_rrule(uses_globals, np.zeros(2)), np.zeros(2)
    np.testing.assert_array_equal(rule.value_and_grad(x)[1], [2, 4])
    monkeypatch.setitem(globals(), "OFFSET", np.array([3.0, 4.0]))
    np.testing.assert_array_equal(rule.value_and_grad(x)[1], [6, 8])
    monkeypatch.setitem(globals(), "helper", lambda v: v**3)
    np.testing.assert_array_equal(rule.value_and_grad(x)[1], [27, 48])


def test_a_rule_registered_later_takes_effect():
    def inner(v):
        return v * v

    gradient = ad.grad(lambda x: inner(x), backend=Cached())
    assert gradient(3.0) == 6.0
    with pytest.warns(UserWarning, match="not a primitive"):
        rules.rrule(inner)(lambda v: (v * v, lambda dy: (100 * dy,)))
    assert gradient(3.0) == 100.0


def test_a_class_made_in_a_step_does_not_keep_its_data_alive():
    def step():
        batch = np.ones(3)

        class Objective:
            def at(self, w):
                return np.sum(w * batch)

        ad.grad(lambda w: Objective().at(w), backend=Cached(native=False))(1.0)
        return weakref.ref(batch)

    reference = step()
    gc.collect()
    assert reference() is None


def test_an_argument_of_a_class_made_at_each_step_builds_once():
    def step(batch):
        @dataclass
        class Model:
            weight: float

            def loss(self):
                return np.sum(self.weight * batch)

        gradient = ad.grad(Model.loss, backend=Cached(native=False))(Model(1.0))
        assert (type(gradient), gradient.weight) == (Model, batch.sum())

    before = cache_info().builds
    for size in (1, 2, 3):
        step(np.ones(size))
    assert cache_info().builds == before + 1


def test_no_user_data_is_kept_alive():
    class Model:
        def loss(self, w, batch):
            return np.sum(w * batch * self.data)

    def run():
        model = Model()
        model.data, w, batch, captured = (np.ones(1000) for _ in range(4))

        def closure(w):
            return np.sum(w * captured)

        ad.grad(model.loss, backend=Cached())(w, batch)
        ad.vjp(closure, w, backend=Cached())[1](1.0)
        build_rrule(squared_error, w, batch, native=False).value_and_grad(w, batch)
        return [weakref.ref(item) for item in (model, model.data, w, batch, captured, closure)]

    gc.disable()  # Counting references must be enough.
    try:
        assert [reference() is None for reference in run()] == [True] * 6
    finally:
        gc.enable()


def test_threads_share_one_build_and_no_values():
    def f(x, k):
        barrier.wait()
        for _ in range(200):
            x = x * 1.0
        return x * k

    barrier, before = threading.Barrier(4), cache_info().builds
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: ad.grad(f, backend=Cached())(1.0, k), range(1, 5)))
    assert found == [1, 2, 3, 4]
    assert cache_info().builds == before + 1


def test_a_built_rule_serves_any_size_without_having_run():
    calls = []

    def f(w, data):
        calls.append(len(data))
        return squared_error(w, data)

    rule = build_rrule(f, 0.0, np.ones(3), native=False)
    assert rule.value_and_grad(1.0, np.array([2.0, 4.0])) == (10.0, -8.0)
    value, pullback = rule.vjp(0.0, np.ones(5))
    assert (value, pullback(2.0), pullback(1.0)) == (5.0, (-20.0,), (-10.0,))
    assert calls == [2, 5]
    assert rule.tier == "general"


def test_a_built_rule_takes_argnums_and_aux():
    rule = build_rrule(lambda a, b: (a * b, "note"), 1.0, 1.0, argnums=(1, 0), has_aux=True)
    assert rule.value_and_grad(2.0, 3.0) == ((6.0, "note"), (2.0, 3.0))


@pytest.mark.parametrize(
    ("args", "change"),
    [
        ((Line(np.ones(2, np.float32), 0.0), 1), "0 at slope was a float64 array.*now a float32"),
        ((Line(np.ones((2, 2)), 0.0), 1), "rank 1.*rank 2"),
        ((Line(np.ones(2), None), 1), "0 at offset was .*float, and is now None"),
        (({"slope": np.ones(2), "offset": 0.0}, 1), "argument 0 was .*Line, and is now .*dict"),
        ((Line(np.ones(2), 0.0), 1.5), "argument 1 was .*int, and is now .*float"),
        ((Line(np.ones(2), 0.0),), "argument 1 was .*, and is now absent"),
    ],
)
def test_a_built_rule_says_which_type_changed(args, change):
    rule = build_rrule(lambda line, n: line.slope.sum() * n, Line(np.ones(3), 0.0), 2)
    with pytest.raises(TypeError, match=change):
        rule.value_and_grad(*args)


@pytest.mark.parametrize("native", [False, True])
def test_a_built_rule_takes_numpys_numbers_and_keys_in_any_order(native):
    rule = build_rrule(lambda p, n: p["a"] * p["b"] ** n, {"a": 1.0, "b": 1.0}, 1, native=native)
    found = rule.value_and_grad({"b": np.float64(3.0), "a": 2.0}, np.int64(2))
    assert found == (18.0, {"a": 9.0, "b": 12.0})


def test_bind_gives_the_rule_for_another_closure():
    def scaled(k):
        return lambda x: k * x

    rule = build_rrule(scaled(2.0), 1.0)
    before = cache_info().builds
    assert rule.bind(scaled(5.0)).value_and_grad(1.0) == (5.0, 5.0)
    assert rule.value_and_grad(1.0) == (2.0, 2.0)
    assert cache_info().builds == before
    with pytest.raises(TypeError, match="other code"):
        rule.bind(helper)


def test_source_and_explanation_are_readable():
    rule = build_rrule(squared_error, 0.0, np.ones(3), native=False)
    assert rule.source() == (
        "def squared_error(w, data):\n"
        "    return ops.method(np, 'sum')(ops.pow(ops.sub(data, w), 2))"
    )
    assert "general tier" in rule.explain()
    assert "argument 1 is a float64 array of rank 1" in rule.explain()


def test_a_function_with_a_rule_of_its_own_can_be_built():
    rule = build_rrule(np.sum, np.ones(2), native=False)
    np.testing.assert_array_equal(rule.value_and_grad(np.ones(3))[1], np.ones(3))
    assert "numpy.sum" in rule.source()


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="native must be"):
        Cached(native="yes")
    with pytest.raises(TypeError, match="nothing to differentiate"):
        build_rrule(helper, 3)
    with pytest.raises(TypeError, match="built for a function"):
        build_rrule(3.0, 3.0)


def test_a_steady_engine_never_changes_tier():
    assert Cached().steady().native is False
    assert Cached(native=True).steady().native is True
