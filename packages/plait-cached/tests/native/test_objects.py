"""Objects, lists and dicts that the function makes and changes."""

import itertools
import subprocess
import sys
from dataclasses import InitVar, dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

from plait import ad
from plait.cached import Cached, Declined
from plait.rules import stop_gradient

from .comparing import GENERAL, assert_tiers_agree, natively, normal

PROGRAMS, INEXACT = [], []
SHARED = [1.0, "one"]


def program(f):
    PROGRAMS.append(f)
    return f


def inexact(f):
    INEXACT.append(f)
    return f


class Store:
    leak = 0.1

    def __init__(self, level):
        self.level = level

    def fill(self, amount):
        self.level += amount
        if self.level > 1:
            spill, self.level = self.level - 1, 1.0
            return spill
        return 0.0


class Leaky(Store):
    def __init__(self, level, rate):
        super().__init__(level)
        self.rate, self.history = rate, []

    def fill(self, amount):
        self.history.append(self.level)
        return super().fill(amount - self.leak * self.rate * self.level)

    @property
    def percent(self):
        return 100 * self.level

    @percent.setter
    def percent(self, value):
        self.level = value / 100


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return type(self)(self.x + other.x, self.y + other.y)

    def __mul__(self, by):
        return NotImplemented if isinstance(by, Vector) else Vector(self.x * by, self.y * by)

    __rmul__ = __mul__

    def __isub__(self, other):
        self.x -= other.x
        self.y -= other.y
        return self

    def __neg__(self):
        return -1 * self

    def __abs__(self):
        return np.hypot(self.x, self.y)

    def __lt__(self, other):
        return abs(self) < abs(other)


@dataclass
class Meter:
    start: InitVar[float]
    scale: float = 2.0
    readings: list = field(default_factory=list)
    total: float = field(init=False)

    def __post_init__(self, start):
        self.total = start * self.scale

    def __len__(self):
        return len(self.readings)

    def __getitem__(self, at):
        return self.readings[at]


@dataclass(frozen=True)
class Unit:
    size: float
    square: float = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "square", self.size**2)


@program
def objects_that_hold_objects(x):
    upper = Leaky(x[0], x[1])
    basin = SimpleNamespace(stores=[upper, Store(0.0)], out=0)
    for rain in x:
        flow = rain * rain
        for store in basin.stores:
            flow = store.fill(flow)
        basin.out += flow
        upper.percent *= 0.9
    return basin.out + sum(upper.history) + basin.stores[1].level * (basin.stores[0] is upper)


@program
def operators(x):
    position, speed = Vector(x[0], x[1]), Vector(0.0, 1.0)
    same = speed
    for kick in x:
        speed -= kick * position * 0.1
        position = position + (-speed if speed > position else speed)
    return abs(position) + same.x


@program
def dataclasses_with_hooks(x):
    meter = Meter(x[0])
    for item in x:
        meter.readings.append(replace(Unit(1.0), size=item).square)
        if meter:
            meter.total += meter[-1] * len(meter)
    return meter.total


@program
def lists_with_several_names(x):
    def note(into, value):
        into += [value]
        tally["count"] += 1

    items, tally = [], {"count": 0}
    both = (items, items)
    for item in x:
        if item > 0:
            note(both[0], item * item)
        note(both[1], item)
    for at, item in enumerate(items):
        items[(at + 1) % len(items)] += item
    return items[0] * tally["count"]


@program
def methods_of_lists_and_dicts(x):
    stack, table = [x[0], x], {"a": x[1]}
    kept = stack.copy()
    stack.insert(0, stack.pop() * 2)
    stack.reverse()
    table.update(b=stack.pop(0), a=x[2])
    table.setdefault("c", []).extend(item * item for item in x)
    for key in table:
        table[key] = table[key] * 2 if key != "c" else sum(table[key])
    return table.pop("a") * sum(table.values()) + stack[0] @ kept[1]


@program
def variables_of_an_enclosing_function(x):
    def average(decay):
        mean = 0

        def update(value):
            nonlocal mean, calls
            calls += 1
            if value < -1:
                return mean
            mean = decay * mean + value
            return mean

        return update

    calls, fast, slow = 0, average(x[0]), average(0.9)
    return sum(fast(item) * slow(item) for item in x) / calls


@program
def an_object_that_is_replaced_and_changed(x):
    store, spilt = Store(x[0]), 0.0
    for item in x:
        spilt += store.fill(item * item)
        if item < 0:
            store = Store(store.level * item)
    return spilt + store.level


@program
def attributes_that_appear_and_change_type(x):
    state = Store(None)
    for item in x:
        state.level = x * item if state.level is None else np.sin(state.level) + item
        state.leak += item
        state.last = item * getattr(state, "last", 2) + hasattr(state, "last")
    return state.level.sum() * state.last * state.leak


@program
def objects_that_hold_each_other(x):
    first, second = Store(x[0]), Store(x[1])
    first.other, second.other = second, first
    for item in x:
        for _ in range(3):
            first.other.other.level = np.sin(second.level * item)
            second.other.other.level += first.level
    return first.level * second.level


class Filter:
    def __init__(self, transition, noise):
        self.transition, self.noise = transition, noise
        self.mean, self.cov = np.zeros(2), np.eye(2)

    def observe(self, z):
        mean, cov = self.transition @ self.mean, self.transition @ self.cov @ self.transition.T
        miss, variance = z - mean[0], cov[0, 0] + self.noise
        gain = cov[:, 0] / variance
        self.mean, self.cov = mean + gain * miss, cov - np.outer(gain, cov[0])
        return np.log(variance) + miss**2 / variance


@program
def handlers_that_are_not_needed(x):
    kalman = Filter(np.eye(2) + 0.1 * x[:4].reshape(2, 2), 0.5)
    total = 0.0
    for z in x:
        try:
            if z > 1:
                continue
            step = kalman.observe(z)
        except (ValueError, scipy.linalg.LinAlgError) as error:
            raise RuntimeError(f"failed at {z}") from error
        else:
            total += step
        finally:
            total *= 0.9
    try:
        return kalman.mean * 1 @ kalman.mean + total
    finally:
        kalman.mean[:] = total = 0


@program
def lists_of_records_that_grow(x):
    path, events, state = [(0, x[0])], [], x[:2]
    for at, item in enumerate(x):
        state = np.sin(state + item * path[-1][1])
        path.append((at, state[0]))
        if item > -0.5:
            events.append({"kind": "jump", "state": state, "more": [Store(item), at]})
    total = sum(step * height for step, height in path[1::2]) + np.array(path)[:, 1] @ np.ones(
        len(path)
    )
    for event in reversed(events):
        total += event["state"][1] * event["more"][0].level * event["more"][1]
    return total


@program
def a_short_list_of_records_that_differ(x):
    parts = []
    for size in range(1, 4):
        parts.append((x[:size] * 1, Store(x[size])))
    for part, store in parts:
        store.fill(part @ part)
    return sum(store.level for _, store in parts)


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_agrees_with_python_and_the_general_tier(f):
    for size in (4, 11):
        assert assert_tiers_agree(f, normal(size))[0] == pytest.approx(f(normal(size)))


@inexact
def keeps_an_object_that_goes_on_changing(x):
    store, best = Store(0.0), Store(0.0)
    for item in x:
        if item > 0:
            best = store
        store.level += item
    return best.level


@inexact
def changes_the_first_of_a_chain(x):
    first = store = Store(0.0)
    for item in x:
        store.level += item
        store = Store(item)
    return first.level


@inexact
def gives_two_names_to_what_a_step_makes(x):
    a, b = Store(0.0), Store(1.0)
    for item in x:
        a.level += item
        a = b = Store(b.level * item)
    return a.level


@inexact
def grows_a_list_that_it_goes_through(x):
    items = [x[0]]
    for item in items:
        if len(items) < 2:
            items.append(item * item)
    return sum(items)


@inexact
def changes_a_list_between_its_pairs(x):
    items = list(x)
    for at, (a, b) in enumerate(itertools.pairwise(items)):
        items[at + 1] = a * b
    return items[-1]


@inexact
def changes_a_record_that_it_has_listed(x):
    history, state = [], {"level": 0.0}
    for item in x:
        state["level"] += item
        history.append(state)
    return history[0]["level"]


@inexact
def changes_a_record_that_it_takes_from_a_list(x):
    stores = [Store(item) for item in x]
    for store in stores:
        store.level *= 2
    return stores[0].level


@inexact
def changes_the_last_record_in_the_next_step(x):
    history, last = [], [0.0]
    for item in x:
        last[0] *= item
        last = [item]
        history.append(last)
    return history[0][0]


@inexact
def changes_a_global_list(x):
    SHARED[0] = 1.0
    return x.sum()


@inexact
def stops_the_gradient_of_what_some_paths_set(x):
    meter = Meter(x[0])
    if x[1] > -9:
        meter.extra = x[1]
    return x[0] * stop_gradient(meter).extra


@inexact
def uses_text_as_a_key(x):
    return x[0] * {"4": 2.0}.get(f"{x[0] > -9:d}".join("4"), 3.0)


@pytest.mark.parametrize("f", INEXACT, ids=lambda f: f.__name__)
def test_what_could_not_be_exact_is_declined(f):
    with pytest.raises(Declined):
        natively(f, normal(4))


def test_a_list_of_records_is_a_result():
    def f(x):
        return x @ x, [
            {"at": at, "pair": (item, x * item), "tag": "a"} for at, item in enumerate(x)
        ]

    assert_tiers_agree(f, normal(5), has_aux=True)


def test_a_constructor_that_was_typed_is_not_taken_for_a_generated_one():
    source = """
from dataclasses import dataclass
from plait import ad, cached
@dataclass
class Doubled:
    size: float
    def __init__(self, size):
        self.size = 2 * size
print(ad.grad(lambda x: Doubled(x).size, backend=cached.Cached(native=True))(1.0))
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "2.0\n"


def test_a_handler_that_is_needed_runs_on_the_general_tier():
    def f(x):
        try:
            return np.linalg.cholesky(np.diag(x)).sum()
        except np.linalg.LinAlgError:
            return x @ x

    evaluate = ad.value_and_grad(f, backend=Cached(native=True))
    assert evaluate(np.array([1.0, 4.0]))[0] == 3
    np.testing.assert_array_equal(evaluate(np.array([1.0, -4.0]))[1], [2, -8])


def test_catching_what_only_numpy_would_raise_is_left_to_the_general_tier():
    def f(x):
        try:
            return np.exp(-1 / x[0]) + x[1]
        except FloatingPointError:
            return 7 * x[1]

    x = np.array([0.0, 1.0])
    assert natively(f, x)[0] == 1
    with np.errstate(divide="raise"):
        assert ad.value_and_grad(f, backend=GENERAL)(x)[0] == 7
        with pytest.raises(Declined, match="FloatingPointError is caught"):
            natively(f, x)
