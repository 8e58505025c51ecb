"""Control flow, containers and calls."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from plait.rules import stop_gradient

from .comparing import assert_tiers_agree, natively, normal

PROGRAMS = []
DEPTH, HAS_BIAS = 2, False
DATA = normal(4, 3)
WEIGHTS = {"low": 0.5, "high": [1.5, 2.5, 3.5]}


def program(f):
    PROGRAMS.append(f)
    return f


class State(NamedTuple):
    position: np.ndarray
    time: float = 0.0


@dataclass(frozen=True)
class Spring:
    stiffness: float
    rest: np.ndarray

    @property
    def compliance(self):
        return 1 / self.stiffness

    def energy(self, x):
        return self.stiffness * np.sum((x - self.rest) ** 2) + self.compliance


@program
def newton_until_converged(x):
    root = x * x + 1
    while True:
        step = (root * root - (x * x + 1)) / (2 * root)
        root = root - step
        if np.max(np.abs(step)) < 1e-14:
            return root.sum()


@program
def state_that_starts_as_a_row_of_constant_data(x):
    best = DATA[0]
    for row in DATA[1:]:
        best = np.max(best[:, None] * x[:3], axis=0) + row
    return best.sum()


@program
def array_that_truncates_in_the_first_step(x):
    state = np.array([3, 2])
    for rate in x:
        change = np.zeros_like(state)
        change[0] = 1.5
        state = state + rate * change
    return state.sum()


@program
def integers_that_make_an_array_in_the_first_step(x):
    position, speed = 1, 0
    for rate in x:
        state = np.array([position + 1, speed]) / 2
        state[1] = 0.5
        position, speed = state * rate
    return position + speed


@program
def lists_that_began_with_integers_and_are_floats_when_written_to(x):
    history, filled = [0], [0] * len(x)
    for at, rate in enumerate(x):
        history.extend([history[-1] * rate + 1, rate])
        filled[at] = rate * rate
    later, whole = np.array(history[1:]), np.array(filled)
    later -= whole[0]
    whole /= later[-1]
    return np.sum(whole)


@program
def pairs_and_folds(x):
    total = functools.reduce(lambda so_far, value: np.tanh(so_far + value), x, 0)
    for before, after in itertools.pairwise(x):
        total += before * after**2
    for i, j in itertools.combinations(range(len(x)), 2):
        total = 0.9 * total + x[i] * x[j] ** 2
    return total


@program
def history_that_starts_with_integers(x):
    history = [np.array([1, 2])]
    for rate in x:
        history.append(np.sin(history[-1] * rate))
    return np.sum(np.array(history))


@dataclass
class Ball:
    height: float
    speed: float


@program
def fields_of_a_local_dataclass(x):
    ball = Ball(x[0], 0.0)
    for kick in x:
        ball.speed += kick
        if ball.height < 0:
            ball.height, ball.speed = -ball.height, ball.speed / 2
        ball.height += ball.speed
    return ball.height


@program
def grids_maps_and_negative_powers(x):
    total = sum(map(math.sin, x))
    for i, j in np.ndindex(DATA.shape):
        total += DATA[i, j] * x[j] * 2**-i
    for i, j in itertools.product(range(1, len(x)), range(2)):
        total += x[i] * x[j] * 10 ** (-j - 1)
    return total


@program
def integers_shapes_and_slices_of_ranges(x):
    assert x.shape == (len(x),) != (*x.shape, 1)
    total, n = 0.0, len(x)
    while n > 1:
        n >>= 1
        total += x[n] * (3 << n) / math.factorial(n)
    for at in range(1, len(x))[::-2]:
        total = total * x[at] + (x[:at].shape == (3,))
    return total


@program
def local_imports_and_replaced_fields(x):
    from math import tanh as squash

    import numpy.linalg

    spring = Spring(1.0, x.copy())
    for item in x:
        spring = replace(spring, stiffness=squash(spring.stiffness + item))
        np.copyto(spring.rest, spring.rest[::-1] * item)
    return spring.stiffness * numpy.linalg.norm(spring.rest)


@program
def variable_that_only_later_steps_read(x):
    total = 0.0
    for at, item in enumerate(x):
        if at > 0:
            total += previous * item  # noqa: F821
        previous = np.sin(item)
    return total + previous


@program
def jumps_in_nested_loops(x):
    total = 0
    for i, a in enumerate(x, start=1):
        if i % 3 == 0:
            continue
        for b in reversed(x[:i]):
            if a * b < -0.3:
                break
            total += a * math.sin(b)
            if total > 3:
                return total * a
    return total


@program
def a_total_that_becomes_an_array(x):
    total, previous = 0, None
    for k in range(1, len(x)):
        if previous is not None:
            total += previous * x / k
        previous = np.sin(x * k)
    return np.sum(total**2) + k


@program
def the_best_so_far(x):
    best = x * 1
    for k in range(len(x)):
        candidate = np.cos(x * k)
        if candidate[0] < best[0]:
            best = candidate
    return best @ x


@program
def three_generations_of_a_wave(x):
    older, old, now = x, x * 2, np.cos(x)
    for _ in range(7):
        older, old, now = old, now, 2 * now - old + 0.1 * np.roll(older, 1)
    return np.sum(now**2)


@program
def swapped_buffers(x):
    u, v = x.copy(), np.empty_like(x)
    for _ in range(5):
        v[0], v[-1] = 0, u[-1]
        v[1:-1] = np.tanh(u[2:] * u[:-2])
        u, v = v, u
    return u @ v


@program
def windows_that_grow(x):
    total, seen = 0.0, x[:2]
    for t in range(2, len(x)):
        seen = np.append(seen, np.mean(np.sin(x[:t]) * seen))
        total += np.var(seen)
    return total


@program
def lists_that_grow(x):
    path, heights = [x], []
    for t in range(20):
        path.append(np.sin(path[-1]) + x)
        if path[-1][0] > x[0] - 0.1 * t:
            heights.append(path[-1][1])
    return np.sum(np.array(path) ** 2) + sum(heights) + np.stack(path, axis=1)[0] @ np.ones(21)


@program
def comprehensions(x):
    table = np.array([[a * b for a in x if a > -1] for b in x[:3]])
    named = {name: value * x[0] for name, value in zip("ab", (1, 2.5), strict=True)}
    return np.sum(np.cos(table)) + named["b"] + max(a * a for a in x)


@program
def records_carried_round_a_loop(x):
    state, spring, counts = State(x), Spring(2.0, x[::-1]), {"steps": 0}
    while state.time < 1:
        moved = state.position - 0.01 * spring.energy(state.position)
        state = state._replace(position=moved, time=state.time + 0.3)
        counts["steps"] += 1
    return np.sum(state.position**2) * counts["steps"]


@program
def closures_and_keywords(x):
    def step(f, y, *more, h=0.1, **options):
        return y + h * f(y) * options.get("gain", 1) + sum(more)

    rate = x[0]
    decay = lambda y: -rate * y  # noqa: E731
    y = step(decay, x, 1.0, x[1], gain=2)
    rate = x[1]
    first, *_, last = y[0], y[1], step(decay, y, h=WEIGHTS["low"])
    return first * last.sum() + sum(w * item for w, item in zip(WEIGHTS["high"], x, strict=False))


@program
def layers_picked_by_index(x):
    layers = [np.outer(x, x[:3]), np.outer(x[:3], x[:2])]
    for i in range(len(layers)):
        x = np.tanh(x @ layers[i])
    return x.sum()


@program
def stopped(x):
    held = stop_gradient({"x": x, "first": x[0]})
    for k in range(3):
        buffer = stop_gradient(x)
        buffer[k] = x[k] ** 2
        x = np.sin(buffer * x)
    return np.sum(held["x"] * x) * held["first"]


@program
def short_circuits(x):
    at = 0
    while at < len(x) and not 1 < x[at] < 1.01:
        at += 1
    return (at and x[0]) * (x[at] if at in (0, 1) else x[-1]) * ((-1) ** at + 2 ** (at // 2) % 5)


@program
def a_list_used_as_an_array(x):
    y = [0.0] * len(x)
    for t in range(1, len(x)):
        y[t] = 0.5 * y[t - 1] + math.sin(x[t])
    return sum(v * v for v in y) + np.finfo(float).eps


@program
def loops_with_else(x):
    for item in x:
        if (square := item * item) > 2:
            break
    else:
        return x.sum()
    return square


@program
def types_that_depend_on_settings(x):
    layers = (np.outer(x, x), np.outer(x, x[:2]), None)
    for i in range(DEPTH):
        x = np.tanh(x @ layers[i])
    return x.sum() + (layers[2].sum() if HAS_BIAS else 0)


@program
def rarer_changes_in_place(x):
    total, seen, square = 0.0, [], np.outer(x, x) / 9
    square @= square
    for item in x:
        with np.errstate(invalid="ignore"):
            total = np.where(item > 0, total + np.sqrt(item), total * item)
        total += 1
        seen += [total * 1, item]
        del item
    return math.prod(seen) + square.sum()


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_agrees_with_the_general_tier(f):
    for size in (4, 11):
        assert_tiers_agree(f, normal(size))


def test_gradients_are_trees_of_the_arguments_own_types():
    def f(p, x):
        total = p["spring"].energy(x) * p["state"].time * p["scale"] * p["count"]
        return total + sum(np.sum(np.sin(w) * b) for w, b in p["layers"]) + p["boxed"] ** 2

    parameters = {
        "spring": Spring(2.0, normal(3)),
        "state": State(normal(2), 0.5),
        "layers": [(normal(2, 2), 0.3), (normal(4), np.float64(2))],
        "scale": np.float32(1.5),
        "boxed": np.array(0.7),
        "count": 3,
        "name": "model",
    }
    _, gradient = assert_tiers_agree(f, parameters, normal(3, seed=1), tolerance=1e-6)
    assert gradient["count"] is None
    assert type(gradient["spring"].stiffness) is float


def test_a_tied_array_has_its_total_at_its_first_place():
    w = normal(3)
    tree = SimpleNamespace(first=w, second=w, unused=1.0)
    _, gradient = assert_tiers_agree(lambda p: p.first @ np.sin(p.second), tree)
    np.testing.assert_allclose(gradient.first, np.sin(w) + w * np.cos(w))
    assert (gradient.second, gradient.unused) == (None, 0.0)


def test_methods_partials_and_callable_objects_compile():
    class Model:
        def __init__(self):
            self.data = normal(3)

        def __call__(self, x, *, power=2):
            return np.sum((x - self.data) ** power)

    for f in (Model(), Model().__call__, functools.partial(Model(), power=4)):
        assert_tiers_agree(f, normal(3, seed=1))


def test_aux_is_as_the_function_left_it():
    def f(x):
        y = np.sin(x)
        loss = y @ y
        y[0] = 5.0
        return loss, {"y": y, "again": y, "rows": [v * 2 for v in x], "n": len(x), "ok": loss > 0}

    (_, aux), _ = assert_tiers_agree(f, normal(12), has_aux=True)
    assert aux["y"][0] == 5.0
    assert aux["again"] is aux["y"]


def test_a_trainable_argument_is_left_as_it_was_and_a_constant_is_written_to():
    def f(x, scratch):
        x *= x
        scratch[::2] += x
        return np.sum(scratch**2)

    x, whole = np.array([1.0, 2.0]), np.ones((4, 2))
    assert_tiers_agree(f, x, whole[:, 0])
    np.testing.assert_array_equal(x, [1, 2])
    np.testing.assert_array_equal(whole.T, [[2, 1, 5, 1], [1, 1, 1, 1]])


@pytest.mark.parametrize("arrange", [np.asfortranarray, lambda x: x[::-1, ::2], lambda x: x[:0]])
def test_arguments_may_have_any_strides(arrange):
    x = arrange(normal(5, 6))
    value, gradient = natively(lambda x, y: np.sum(x * np.sin(y)), x, x)
    assert value == pytest.approx(np.sum(x * np.sin(x)))
    np.testing.assert_allclose(gradient, np.sin(x))
