"""With no backend, Cached runs, and takes whatever Tracker takes."""

import asyncio
import collections
import dataclasses
import functools
import math
import pickle
import queue
import subprocess
import sys
import threading
import types
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest

from plait import ad, rules, tracker
from plait.ad import testing
from plait.ad.engine import resolve_backend
from plait.cached import Cached, SourceError, cache_info

X = np.array([0.3, 1.2, -0.7, 2.1])


def sourceless(text, **names):
    """The namespace that some text makes, when Python keeps no copy of it."""
    namespace = {"__name__": "typed", "np": np, **names}
    exec(text, namespace)
    return types.SimpleNamespace(**namespace, namespace=namespace)


def check(f, x=X):
    value, gradient = ad.value_and_grad(f)(x)
    assert value == pytest.approx(f(x.copy()), rel=1e-12)
    steps = 1e-6 * np.eye(len(x))
    np.testing.assert_allclose(gradient, [(f(x + h) - f(x - h)) / 2e-6 for h in steps], 1e-6, 1e-7)


def test_the_default_is_cached_and_can_be_pickled():
    engine = pickle.loads(pickle.dumps(resolve_backend(None)))
    assert isinstance(engine, Cached)
    assert ad.grad(lambda x: math.sin(x))(0.0) == 1.0
    assert ad.grad(eval("lambda x: x * x"), backend=engine)(3.0) == 6.0


def test_the_default_passes_the_suite():
    testing.check_backend(resolve_backend(None).steady(), "core", "nesting")


def test_a_gradient_that_is_taken_once_does_not_load_the_compiler():
    program = """
import math, sys, time
from plait import ad
def f(x):
    start = time.perf_counter()
    for _ in range(2000):
        x = x + 1e-9 * math.sin(x)
    while time.perf_counter() < start + 0.3:
        x = x + 1e-9 * math.sin(x)
    return x
assert 1 < ad.grad(f)(1.0) < 1.01
assert not {"plait.compiler", "llvmlite"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


# What Tracker's users wrote


def test_data_is_a_constant_at_every_depth():
    def f(x):
        parts = tracker.data({"x": x, "first": x[0]})
        parts["x"][1] = 0.0
        return np.sum(x**2 * parts["x"]) * math.exp(0 * parts["first"])

    np.testing.assert_allclose(ad.grad(f)(X), 2 * X**2 * [1, 0, 1, 1])
    np.testing.assert_allclose(ad.hessian(f)(X), np.diag(2 * X * [1, 0, 1, 1]))


WITH_PARAMETERS = [
    lambda w, x: np.sum(w @ x * x),
    lambda w, x: np.sum(x @ w.T + w[0] * x - x / (w[1] + 9)),
    lambda w, x: np.dot(w, x).sum() + w.mean(axis=0) @ x,
    lambda w, x: np.einsum("ij,i,j", w, x, x) * w.sum() * len(w) * w.shape[0],
    lambda w, x: sum(np.sum(row * x) for row in w) + np.where(w > 5, w, x).sum(),
    lambda w, x: np.concatenate([w[0], x]) @ np.stack([x, w[1]]).ravel(),
    lambda w, x: np.linalg.solve(w + 9 * np.eye(4), x).sum() + np.sum(w.reshape(-1)[:4] ** x),
    lambda w, x: np.sum(tracker.data(w) * x) + np.maximum(w, x).sum() + (-w).clip(x, 9).sum(),
]


@pytest.mark.parametrize("f", WITH_PARAMETERS)
@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_a_parameter_serves_as_an_argument_and_as_a_constant(f, argnums):
    w = np.arange(1.0, 17).reshape(4, 4)
    expected = ad.grad(f, argnums, backend="tracker")(w, X)
    found = ad.grad(f, argnums)(tracker.param(w), X)
    for one, other in zip(found, expected, strict=True):
        assert type(one) is type(other)
        np.testing.assert_allclose(one, other, 1e-12)


def in_a_thread(x):
    results = []
    worker = threading.Thread(target=lambda: results.append(np.sin(x)))
    worker.start()
    worker.join()
    return np.sum(results[0])


def through_a_queue(x):
    waiting = queue.Queue()
    waiting.put(x * x)
    return waiting.get().sum()


def in_a_pool(x):
    with ThreadPool(2) as pool:
        return sum(pool.map(np.sin, x))


async def _squared(x):
    return x @ x


def reshaped(x):
    y = x * x
    y.shape = (2, 2)
    return np.sum(y @ y)


class Worker:
    def __call__(self, x):
        return self.elsewhere(x)

    def elsewhere(self, x):
        return in_a_thread(x)


def implicit_inside(x):
    w = tracker.param(2.0)
    return tracker.gradient(lambda: np.sum(np.sin(w * x)), w)[w]


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
@pytest.mark.parametrize(
    "f",
    [
        *(in_a_thread, through_a_queue, in_a_pool, reshaped, Worker(), implicit_inside),
        lambda x: asyncio.run(_squared(x)),
        lambda x: ad.grad(lambda y: np.sum(y**3), backend=tracker.Tracker())(x).sum(),
        lambda x: ad.grad(lambda y: np.sum(y**3), backend="tracker")(x).sum(),
    ],
)
def test_what_only_tracker_follows_goes_to_it(f):
    check(f)
    np.testing.assert_allclose(ad.hvp(f, X, X), ad.hvp(f, X, X, backend="tracker"))


def test_a_pool_that_an_object_holds_goes_to_tracker():
    with ThreadPool(2) as pool:
        settings = types.SimpleNamespace(workers=pool)
        check(lambda x: sum(settings.workers.map(np.sin, x)))


class Agent:
    def __init__(self, wealth):
        self.wealth = wealth

    def __mul__(self, rate):
        return Agent(self.wealth**2 * rate)


def agents_in_a_grid(x):
    grid = np.empty((2, 2), object)
    for at, wealth in zip(np.ndindex(2, 2), x, strict=True):
        grid[at] = Agent(wealth)
    return np.roll(grid, 1)[0, 0].wealth * grid[0, 1].wealth


def cells_of(*values):
    cells = np.empty(len(values), object)
    for at, value in enumerate(values):
        cells[at] = value
    return cells


def ragged(x):
    cells = cells_of(x[:2] * x[2], np.sin(x), x[3] ** 2)
    cells[1] *= cells[2]
    return np.sum(cells.tolist()[0] * 2) * cells.item(1).sum() + (cells * 2)[2]


@pytest.mark.parametrize(
    "f",
    [
        agents_in_a_grid,
        ragged,
        lambda x: np.concatenate(cells_of(x[:1] * x[3], x**2))[:3].sum(),
        lambda x: np.stack(cells_of(x[0] * x[3], x[1] ** 2)).prod(),
        lambda x: sum(agent.wealth for agent in np.array([*map(Agent, x)]) * 3),
        lambda x: np.random.default_rng(0).choice([*map(Agent, x)]).wealth,
    ],
)
def test_numpy_may_hold_objects_that_hold_values(f):
    check(lambda x: math.sin(f(x)))


def test_a_large_library_is_derived_only_for_a_value_that_needs_it(monkeypatch):
    library = types.ModuleType("matplotlib.fake")
    monkeypatch.setitem(sys.modules, library.__name__, library)
    largest = types.FunctionType((lambda values: max(values) * 2).__code__, vars(library))
    ad.grad(lambda x: x)(1.0)
    before = cache_info().functions
    assert ad.grad(lambda x: x * largest([1.0] * 1000))(1.0) == 2.0
    assert cache_info().functions == before + 1
    assert ad.grad(lambda x: largest([1.0] * 1000 + [x]))(3.0) == 2.0


def test_what_is_named_but_never_called_keeps_nothing_from_cached():
    class Model:
        def __init__(self):
            self.shape = 4

        def __call__(self, x):
            return math.sin(x[0]) * self.shape

        def serve(self):
            threading.Thread().start()

    check(Model())


def test_a_refusal_says_why_tracker_ran():
    with pytest.raises(rules.GradientError) as caught:
        ad.grad(sourceless("def f(x): return math.sin(x)", math=math).f)(1.0)
    assert "because typed.f has no source" in caught.value.__notes__[0]


def test_a_write_to_an_array_that_was_left_behind_does_not_spoil_the_pullback():
    holder = types.SimpleNamespace()

    def f(x):
        holder.state = np.exp(x)
        return holder.state.sum()

    _, pullback = ad.vjp(f, np.zeros(2))
    holder.state[0] = 7.0
    assert pullback(1.0)[0].tolist() == [1.0, 1.0]
    assert holder.state.tolist() == [7.0, 1.0]


def test_reading_little_of_a_view_makes_no_cotangent_of_its_size(monkeypatch):
    made, zeros_like = [], np.zeros_like
    _, pullback = ad.vjp(lambda x: sum(x.T[i, -i] for i in range(100)), np.ones((100, 100)))
    monkeypatch.setattr(np, "zeros_like", lambda *a, **k: made.append(k) or zeros_like(*a, **k))
    np.testing.assert_array_equal(pullback(1.0)[0], np.eye(100)[-np.arange(100)])
    assert len(made) == 1


def test_a_nan_made_by_adding_infinite_cotangents_is_traced():
    with ad.detect_nans(), pytest.raises(FloatingPointError, match="indexed array"):
        ad.grad(lambda x: np.sqrt(x[0] - x[0]))(X)


# Functions with no source


def test_a_function_without_source_runs_once_and_may_call_one_with_source(capsys):
    def cube(x):
        print("inner")
        return x**3

    f = sourceless("def f(x):\n print('outer')\n return cube(x) * x", cube=cube).f
    assert ad.grad(f)(2.0) == 32.0
    assert ad.hessian(f)(2.0) == 48.0
    assert ad.hvp(f, 2.0, 1.0) == 48.0
    assert ad.jvp(f, (2.0,), (1.0,)) == (16.0, 32.0)
    assert capsys.readouterr().out == "outer\ninner\n" * 4


HELPERS = sourceless(
    """
def pure(x, scale=2.0, *, shift=0.0):
    return {"y": np.sin(x) * scale + shift, "n": len(x), "same": x}

def writes(x, a):
    x[0] = x[1] * a
    x *= a

def view(x):
    return x[1:]

def flat(x):
    return x.reshape(-1)

def with_view(x):
    y = x * x
    return y[::2], y

def scaled_by(a):
    b = a * a
    return lambda x: b * x

def remembers(x):
    global last
    last = last * x

def fails(x, log):
    log.append(x * x)
    raise KeyError("late")

def applies(g, x):
    return g(x) * x

def rows(x):
    for v in x:
        yield v * v

def lazily(x):
    return map(np.sin, list(x * 2))

def fills(out, x):
    out[1:] = x[:-1] ** 2

class Tank:
    __slots__ = ("level", "__dict__")
    def __init__(self, level):
        self.level, self.past = level, []
    def drain(self, rate):
        self.past.append(self.level)
        self.level = self.level * np.exp(-rate)
"""
)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


def by_keyword(x):
    found = HELPERS.pure(x, x[0], shift=x[1])
    assert found["same"] is x
    return found["y"].sum() * found["n"]


def written_in_place(x):
    before = x[:2]
    HELPERS.writes(x, x[2] / x[2])
    HELPERS.writes(x, x[3])
    return before @ before + x[3]


def through_views(x):
    tail = HELPERS.view(x[::-1])
    x[0] = x[1] * x[2]
    tail[0] *= tail[2]
    return x @ x + tail @ tail


def a_reshape_that_copies(x):
    wide = np.outer(x, x)
    copy, view = HELPERS.flat(wide[:, :3]), HELPERS.flat(wide[:2])
    wide[0, 0] = x[3]
    return copy[0] + view[0] ** 2


def results_that_share_memory(x):
    half, whole = HELPERS.with_view(x)
    whole[2] = x[0]
    return half @ half


def through_a_global(x):
    HELPERS.namespace["last"] = x[0]
    HELPERS.remembers(x[1])
    return HELPERS.namespace["last"] * x[2]


def after_an_error(x):
    log = []
    try:
        HELPERS.fails(x, log)
    except KeyError:
        return log[0].sum() * len(log)


def in_an_object(x):
    tank = HELPERS.Tank(x[0])
    past = tank.past
    for rate in x[1:]:
        tank.drain(rate)
    return tank.level + sum(past) * len(past)


def in_what_cannot_change(x):
    pair, frozen = Pair(x[0], (x[1],)), Frozen(x[2])
    g = functools.partial(lambda a, v: a * v * pair.first * pair.second[0] * frozen.value, x[3])
    return HELPERS.applies(g, 2.0) + g(1.0)


CALLERS = [
    *(by_keyword, written_in_place, through_views, a_reshape_that_copies),
    *(results_that_share_memory, through_a_global, after_an_error, in_an_object),
    in_what_cannot_change,
    lambda x: HELPERS.scaled_by(x[0])(x).sum(),
    lambda x: ad.checkpoint(HELPERS.applies)(np.sin, x).sum(),
]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_helper_without_source_is_handed_over_alone(caller):
    def f(x):
        return math.sin(caller(x))  # Which Tracker would refuse.

    check(f)
    assert ad.jvp(f, (X,), (X,))[1] == pytest.approx(ad.grad(f)(X) @ X)


def test_such_a_helper_has_its_side_effects_once_and_in_order(capsys):
    helper = sourceless("def helper(x):\n print(2)\n return x * x").helper

    def f(x):
        print(1)
        y = math.exp(helper(x))
        print(3)
        return y

    assert ad.grad(f)(1.0) == pytest.approx(2 * math.e)
    assert capsys.readouterr().out.split() == ["1", "2", "3"]


def test_such_a_helper_leaves_plain_values_behind():
    tank = HELPERS.Tank(1.0)
    ad.grad(lambda rate: (tank.drain(rate), tank.drain(rate), tank.level)[2])(0.5)
    assert {type(tank.level), type(tank.past[1])} == {np.float64}


ROWS, FILLS, PURE = HELPERS.rows, HELPERS.fills, HELPERS.pure


def with_a_buffer(x):
    out = np.zeros_like(x)
    FILLS(out, x)
    return out @ out


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum(ROWS(x)),
        with_a_buffer,
        lambda x: np.sum(ad.grad(lambda y: PURE(y)["y"].sum())(x) ** 2),
    ],
)
def test_where_the_helper_alone_would_not_do_the_whole_call_is_handed_over(f):
    check(f)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: sum(HELPERS.lazily(x)), "in an iterator"),
        (lambda x: HELPERS.fills(x[:3], x[1:]), "another view"),
        (lambda x: HELPERS.applies(next, iter([x[0]])), "library's object"),
    ],
)
def test_what_cannot_be_handed_back_is_refused(f, message):
    with pytest.raises(SourceError, match=rf"test_default.py:\d+, has no source.*{message}"):
        ad.grad(f)(X)


class Position:
    def __init__(self, x):
        self.x = x

    def __index__(self):
        self.doubled = 2 * self.x
        return 1


@pytest.mark.parametrize("use", [lambda at: [1, 2][at], lambda at: np.ones((2, 2))[0, :at], range])
def test_a_value_that_index_stores_keeps_its_gradient(use):
    def f(x):
        use(at := Position(x))
        return x + at.doubled

    assert ad.grad(f)(1.0) == 3.0
