"""A compiled rule over many calls: what it reads afresh, and when it is replaced."""

import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

from plait import ad, jit, rules
from plait.ad import testing
from plait.cached import Cached, Declined, _backend, _tiers, build_rrule, cache_info
from plait.cached._native import compile_rule

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, natively, normal

NATIVE = Cached(native=True)
SCALE, DATA = 2.0, np.array([1.0, 2.0])


def activation(x):
    return np.sin(x)


def reads_globals(x):
    return SCALE * np.sum(activation(x) * DATA)


@pytest.fixture
def always_hot(monkeypatch):
    monkeypatch.setattr(_tiers, "_HOT_CALLS", 0)
    monkeypatch.setattr(_tiers, "_HOT_SECONDS", 0)


@pytest.fixture
def no_compiling(monkeypatch):
    return lambda: monkeypatch.setattr(jit, "load_module", lambda *_: pytest.fail("compiled"))


@pytest.mark.parametrize("check", testing.checks(), ids=lambda check: check.__name__)
def test_passes_the_engine_suite_when_all_that_can_be_is_compiled(check, always_hot):
    check(Cached())


@pytest.mark.parametrize(
    ("name", "value"),
    [("SCALE", 5.0), ("SCALE", 3), ("DATA", np.ones((3, 2))), ("activation", np.tanh)],
)
def test_globals_are_read_at_each_call(monkeypatch, name, value):
    evaluate, x = ad.value_and_grad(reads_globals, backend=NATIVE), normal(2)
    evaluate(x)
    monkeypatch.setitem(globals(), name, value)
    assert_trees_close(evaluate(x), ad.value_and_grad(reads_globals, backend=GENERAL)(x))


def test_new_sizes_values_and_closures_compile_nothing(no_compiling):
    def loss_for(target, steps):
        return lambda x: sum(np.sum((x - target) ** 2) * k for k in range(steps))

    ad.grad(loss_for(np.zeros(3), 2), backend=NATIVE)(np.ones(3))
    builds = cache_info().builds
    no_compiling()
    for size, steps in ((1, 3), (0, 4), (50, 5)):
        gradient = ad.grad(loss_for(np.full(size, 3.0), steps), backend=NATIVE)(np.ones(size))
        np.testing.assert_allclose(gradient, np.full(size, -4.0 * sum(range(steps))))
    assert cache_info().builds == builds


def test_a_size_of_one_may_come_to_be_broadcast():
    def f(x, y):
        return np.sum(np.exp(x * y) + x)

    rule = compile_rule(f, (normal(3, 9), normal(3, 9)), {}, (0,), False)
    for shapes in (((3, 9), (3, 9)), ((3, 1), (1, 9)), ((1, 9), (3, 9)), ((3, 9), (3, 9))):
        args = [normal(*shape, seed=at) for at, shape in enumerate(shapes)]
        expected = ad.value_and_grad(f, (0,), backend=GENERAL)(*args)
        assert_trees_close(rule.value_and_grad(f, args, {}), expected)


def test_an_axis_that_is_an_argument_may_change():
    gradient = ad.grad(lambda x, axis: np.sum(x.max(axis)), backend=NATIVE)
    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert [gradient(x, axis).tolist() for axis in (0, 1)] == [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]


def test_arrays_that_come_to_be_tied_are_noticed():
    gradient, w = ad.grad(lambda p: p[0] @ p[1], backend=NATIVE), np.ones(2)
    assert gradient((w, w.copy()))[1] is not None
    assert_trees_close(gradient((w, w)), (2 * w, None))


def test_a_written_constant_that_overlaps_another_is_still_right():
    def f(x, out, seen):
        out[:] = x
        return np.sum(seen * x)

    gradient, x = ad.grad(f, backend=NATIVE), np.array([1.0, 2.0])
    np.testing.assert_array_equal(gradient(x, np.zeros(2), np.ones(2)), [1, 1])
    shared = np.zeros(2)
    np.testing.assert_array_equal(gradient(x, shared, shared), 2 * x)


def test_a_pullback_can_be_called_often_after_the_inputs_change():
    def f(x, scale):
        y = np.sin(x) * scale
        return {"y": y, "pair": (y.sum(), 3), "again": y}

    x, seed = normal(4), {"y": normal(4, seed=1), "pair": (2.0, None), "again": np.ones(4)}
    value, expected = ad.vjp(f, x, 1.5, backend=GENERAL)
    found, pullback = ad.vjp(f, x, 1.5, backend=NATIVE)
    x += 1
    assert_trees_close(found, value)
    for _ in range(2):
        assert_trees_close(pullback(seed), expected(seed))


def test_auto_moves_only_a_function_that_proves_hot(monkeypatch):
    monkeypatch.setattr(_tiers, "_HOT_SECONDS", 0)
    rule, tiers = build_rrule(lambda x: x**3, 2.0), []
    for _ in range(5):
        assert rule.value_and_grad(2.0) == (8.0, 12.0)
        tiers.append(rule.tier)
    assert tiers == ["general"] * 3 + ["native"] * 2
    compile(rule.source(), "the listing", "exec")


def test_second_derivatives_use_the_general_tier():
    hessian = ad.hessian(lambda x: np.sum(x**3), backend=NATIVE)(np.array([1.0, 2.0]))
    np.testing.assert_allclose(hessian, np.diag([6.0, 12.0]))


def test_a_third_partys_scalar_rule_compiles_and_a_new_one_is_noticed():
    @rules.primitive
    def softplus(x):
        return np.logaddexp(0, x)

    def f(x):
        return np.sum(softplus(x)) + softplus(x[0])

    x, slope = normal(3), 1.0
    rules.scalar_rule(softplus, lambda x, y: slope * (1 - np.exp(-y)))
    assert_tiers_agree(f, x)
    gradient = ad.grad(f, backend=NATIVE)
    before, slope = gradient(x), 2.0
    np.testing.assert_allclose(gradient(x), 2 * before)
    rules.scalar_rule(softplus, 7)
    np.testing.assert_allclose(gradient(x), [14, 7, 7])
    rules.rrule(softplus)(lambda x: (softplus(x), lambda dy: (dy,)))
    np.testing.assert_allclose(gradient(x), [2, 1, 1])


def test_a_function_whose_rule_was_replaced_is_not_lowered(monkeypatch):
    monkeypatch.setattr(rules.rule_for(np.sum), "is_builtin", False)
    assert "python(numpy.sum" in build_rrule(lambda x: np.sum(x), normal(3), native=True).source()
    with pytest.raises(Declined, match=r"numpy\.sum has been replaced"):
        build_rrule(lambda x: x.sum(), normal(3), native=True)


def test_a_rule_keeps_no_data_alive():
    data = normal(3)
    ad.grad(lambda x, y: x @ y, backend=NATIVE)(data, data)
    reference = weakref.ref(data)
    del data
    gc.collect()
    assert reference() is None


def test_threads_do_not_share_a_workspace():
    def f(x):
        for _ in range(3000):
            x = np.sin(x)
        return x.sum()

    gradient, found = ad.grad(f, backend=NATIVE), {}
    expected = [gradient(normal(30, seed=seed)) for seed in range(4)]

    def work(seed):
        found[seed] = [gradient(normal(30, seed=seed)) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for seed in range(4):
        np.testing.assert_array_equal(found[seed], [expected[seed]] * 20)


@pytest.mark.parametrize("transform", [ad.grad, ad.jacobian])
def test_another_call_drops_the_rule_that_this_one_is_about_to_use(monkeypatch, runs, transform):
    """The inner call stands for another thread's."""

    def interrupted():
        monkeypatch.setattr(_backend, "can_run_natively", _tiers.can_run_natively)
        return derivative(np.ones(2, "f4")).dtype == "f4"

    derivative = transform(lambda x: x @ x)
    for _ in range(4):
        derivative(np.ones(2))
    monkeypatch.setattr(_backend, "can_run_natively", interrupted)
    assert derivative(np.ones(2)).tolist() == [2, 2]
    assert _backend.can_run_natively is not interrupted


def test_a_million_steps_need_little_memory():
    def f(rate, steps):
        y = 0.5
        for _ in range(steps):
            y = y + 1e-6 * rate * y * (1 - y) + 1e-12 * np.sin(y)
        return y

    natively(f, 1.0, 1)
    tracemalloc.start()
    value, gradient = natively(f, 1.0, 1_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert gradient == pytest.approx(value * (1 - value), rel=1e-4)
    assert peak < 100e6


def test_a_loop_reuses_the_arrays_that_the_backward_pass_does_not_need():
    def f(u):
        for _ in range(2000):
            u = 0.5 * u + 0.5 * np.roll(u, 1)
        return u.sum()

    natively(f, normal(3))
    tracemalloc.start()
    _, gradient = natively(f, normal(10_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(gradient, 1)
    assert peak < 20e6


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (lambda x: max(*x[1:], -9.0) * x[0], [(3,), (5,), (3,)]),
        (lambda x: x[0] * 2 ** (3 - len(x)), [(5,), (2,), (6,)]),
        (lambda x: np.sum(x.squeeze()[0] ** 2), [(4, 1), (4, 2), (1, 3), (6, 1)]),
    ],
)
def test_a_size_that_decides_a_type_gets_its_own_machine_code(monkeypatch, f, shapes):
    points = [normal(*shape) for shape in shapes]
    expected = [ad.grad(f, backend=GENERAL)(x) for x in points]
    monkeypatch.delattr(_tiers, "Recording")
    gradient = ad.grad(f, backend=Cached(native=True))
    assert_trees_close([gradient(x) for x in points], expected)
