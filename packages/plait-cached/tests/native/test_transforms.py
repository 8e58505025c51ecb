"""Jacobians, Hessians, vmap and nested derivatives in machine code."""

import dataclasses
import math

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached, Declined
from plait.cached._native import compile_rule
from plait.compiler._passes._batching import loops
from plait.tracker import Tracker

from .comparing import GENERAL, assert_trees_close, normal
from .element_loops import random_loops
from .generator import random_arguments, random_program
from .test_random_programs import COUNT


def compiled(g, *args):
    """The result of machine code: the general tier is not there to fall back on."""
    found = compile_rule(g, args, {}, (), False).value_and_grad(g, args, {})
    assert isinstance(found, tuple), "the machine code did not finish"
    return found[0]


def assert_compiles(g, *args, engine=GENERAL, tolerance=1e-9):
    with ad.using(engine):
        expected = g(*args)
    assert_trees_close(compiled(g, *args), expected, tolerance)


@pytest.fixture
def batches(monkeypatch):
    """Lists the loops that have been put on lanes."""
    batched, found = loops._batched, []
    monkeypatch.setattr(loops, "_batched", lambda loop: (batched(loop), found.append(loop))[0])
    return found


def recurrence(p, data):
    level, total = 1.0, 0.0
    for value in data:
        level = p[0] + p[1] * value**2 + p[2] * level
        total += np.log(level) + value**2 / level
    return total


def stencil(u):
    for _ in range(3):
        u[1:-1] += 0.3 * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2])
    return u[1:]


def squares(a):
    p = np.eye(len(a))
    for _ in range(3):
        p = np.tanh(a @ p @ a.T) + np.eye(len(a))
    return p


def network(layers, x):
    for weight, bias in layers:
        x = np.tanh(x @ weight + bias)
    return x.sum()


@dataclasses.dataclass
class Line:
    slope: float
    offsets: np.ndarray
    name: str


P, LAYERS = np.array([0.1, 0.2, 0.7]), [(normal(3, 24), normal(24)), (normal(24, 2), normal(2))]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("f", "x"), [(stencil, normal(37)), (squares, normal(3, 3))])
def test_a_jacobian_takes_its_rows_or_columns_on_lanes(f, x, mode, batches):
    assert_compiles(ad.jacobian(f, mode=mode), x, engine=Tracker())
    assert len(batches) == 1


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_jacobian_of_trees_has_the_types_of_gradients(mode):
    def f(line, scale, x):
        y = scale * line.slope * x[:, None] + line.offsets
        return {"y": y, "top": y.max(), "count": 3}, (y[0], len(x))

    line = Line(2.0, normal(2).astype(np.float32), "a")
    g = ad.jacobian(f, (0, 1), has_aux=True, mode=mode)
    assert_compiles(g, line, np.float64(3), normal(4), engine=Tracker(), tolerance=1e-6)


def test_one_jacobian_serves_other_sizes():
    g = ad.jacobian(stencil, backend=Cached(native=True))
    for size in (40, 70, 41, 5):
        expected = ad.jacobian(stencil, backend=Tracker())(normal(size))
        assert_trees_close(g(normal(size)), expected)


def test_hessians_and_products_go_forward_over_reverse():
    data = normal(20)
    assert_compiles(ad.hessian(recurrence), P, data, engine=Tracker())
    assert_compiles(lambda p, v: ad.hvp(lambda p: recurrence(p, data), p, v), P, normal(3))
    assert_compiles(lambda x: ad.jvp(network, (LAYERS, x), (None, x)), normal(4, 3))


def test_a_zero_beats_an_infinite_slope_from_either_side():
    def f(x):
        return np.sqrt(x), x * np.sqrt(x)

    with np.errstate(all="ignore"):
        roots, powers = compiled(ad.jacobian(f, mode="forward"), np.array([0.0, 4.0]))
    assert roots.tolist() == [[np.inf, 0], [0, 0.25]] and powers.tolist() == [[0, 0], [0, 3]]


def test_levels_are_kept_apart():
    def outer(x):
        return x * ad.grad(lambda y: x + y)(x) + ad.grad(lambda y: x * y * y)(x)

    assert compiled(ad.grad(outer), 3.0) == 13
    assert compiled(ad.grad(ad.grad(ad.grad(np.sin))), 0.0) == -1


def test_a_gradient_penalty_is_compiled():
    def penalty(layers, x):
        slope = ad.grad(network, 1)(layers, x)
        return np.mean((np.linalg.norm(slope, axis=1) - 1) ** 2)

    assert_compiles(ad.grad(penalty), LAYERS, normal(30, 3), engine=Tracker())


def test_the_gradient_of_a_gradient_goes_through_a_solve():
    def inner(a):
        return np.sum(np.linalg.solve(a @ a.T + np.eye(3), a) ** 2)

    assert_compiles(ad.grad(lambda a: np.sum(ad.grad(inner)(a) ** 3)), normal(3, 3))


def test_steps_of_descent_are_differentiated():
    def after_training(rate, x):
        for _ in range(len(x)):
            x = x - rate * ad.grad(lambda x: np.sum(np.cosh(x) * x[0] ** 2))(x)
        return x @ x

    assert_compiles(ad.grad(after_training), 0.1, normal(4) / 2, engine=Tracker())


@pytest.mark.parametrize("count", [2, 45])
def test_gradients_of_a_scalar_loop_share_lanes(count, batches):
    assert_compiles(ad.vmap(ad.value_and_grad(recurrence), (None, 0)), P, normal(count, 9))
    assert len(batches) == 1


def test_lanes_read_and_write_at_indices_that_are_data(batches):
    def f(x, label):
        y = np.exp(x)
        y[label] = 2 * x[label - 1]
        return y @ y

    assert_compiles(ad.vmap(ad.grad(f)), normal(9, 4), np.arange(9) % 4)
    assert len(batches) == 1


def test_short_branches_keep_the_lanes_together(batches):
    def f(p, data):
        total = 0.0
        for value in data:
            if value > 0:
                total = total * np.log(value * p[1]) + p[0] * math.sqrt(value)
            else:
                total -= p[2] * value
        return total

    assert_compiles(ad.vmap(ad.grad(f), (None, 0)), P, normal(9, 6))
    assert len(batches) == 1


@pytest.mark.parametrize(
    "product",
    [lambda w, x: w @ x[0], lambda w, x: w @ x.T, lambda w, x: x @ w, lambda w, x: w @ x[::2].T],
)
def test_products_with_a_shared_matrix_become_larger_ones(product, batches):
    w = normal(96, 96) / 10
    assert_compiles(ad.vmap(lambda x: np.tanh(product(w, np.sin(x)))), normal(9, 3, 96))
    assert len(batches) == 1


def test_steps_may_branch_and_take_different_numbers_of_turns():
    def halvings(x):
        count = 0
        while abs(x) > 0.1:
            x, count = np.sin(x) / 2 if x > 0 else x / 3, count + 1
        return x, count

    assert_compiles(ad.vmap(halvings), normal(9))
    assert_compiles(ad.grad(lambda x: np.sum(ad.vmap(halvings)(x)[0] ** 2)), normal(9))


def test_axes_may_be_anywhere_and_maps_nest():
    def f(pair, scale):
        return {"sum": pair[0] + pair[1] * scale, "size": 1.0}

    g = ad.vmap(f, ((1, None),), {"sum": -1, "size": 0})
    assert_compiles(lambda a, b, c: g((a, b), scale=c), normal(2, 5), normal(2), normal(5))
    assert_compiles(ad.vmap(ad.vmap(np.dot, (None, 0)), (0, None)), normal(3, 4), normal(5, 4))


def test_a_write_to_a_slice_and_a_print_happen_as_in_the_loop(capsys):
    def f(row):
        row[0] = row[1] * 2
        print(int(row[1]))
        return row[0]

    x = np.arange(6.0).reshape(3, 2)
    assert compiled(ad.vmap(f), x).tolist() == x[:, 0].tolist() == [2, 6, 10]
    assert capsys.readouterr().out.split() == ["1", "3", "5"]


def test_a_check_that_fails_in_one_lane_raises_as_the_loop_does():
    with pytest.raises(IndexError, match="index 7 is out of bounds"), ad.using(Cached(native=True)):
        ad.vmap(lambda x, at: x[at] ** 2)(normal(4, 3), np.array([0, 1, 7, 2]))


def test_a_map_alone_is_no_gradient():
    def f(x):
        return x * 2 if rules.within_gradient() else x

    assert compiled(ad.vmap(f), np.ones(2)).tolist() == [1, 1]
    assert compiled(ad.vmap(ad.grad(f)), np.ones(2)).tolist() == [2, 2]


def test_what_would_happen_more_than_once_is_declined():
    buffer = np.zeros(2)

    def prints(x):
        print(x)
        return x

    def writes(x):
        buffer[:] += x
        return buffer * x

    for f in (prints, writes):
        with pytest.raises(Declined):
            compiled(ad.jacobian(f), np.ones(2))


@pytest.mark.parametrize("a", [normal(2), normal(4)[::2], np.array(2.0)])
def test_a_tied_argument_keeps_its_one_gradient(a):
    def slopes(pair):
        return ad.grad(lambda p: np.sum(p[0] * p[1]))(pair)

    rule = compile_rule(slopes, [(a, a.copy())], {}, (), False)
    assert type(rule.value_and_grad(slopes, [(a, a.copy())], {})) is tuple
    assert type(rule.value_and_grad(slopes, [(a, a)], {})) is not tuple
    with pytest.raises(Declined, match="one array twice"):
        compiled(slopes, (a, a))


def test_a_rule_that_is_called_back_gives_rows():
    assert_compiles(ad.jacobian(lambda a: np.linalg.eigvalsh(a @ a.T) * a[0]), normal(2, 2))


def test_a_hot_jacobian_is_compiled_with_no_option(monkeypatch, batches):
    monkeypatch.setattr("plait.cached._tiers._HOT_SECONDS", 0)
    g = ad.jacobian(lambda x: stencil(x) * 2)
    found = [g(normal(9)) for _ in range(6)]
    assert len(batches) == 1
    assert_trees_close(found[-1], found[0])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(COUNT // 6))
def test_random_programs_agree_between_the_modes_and_with_a_loop(seed):
    if seed % 2:
        (f, source), (x, *rest) = random_program(seed, 3), random_arguments(seed, 3)
    else:
        (f, source), (x, *rest) = random_loops(seed), (normal(12) / 2, normal(12), 3, 1)
    print(source)
    stack, gradient = np.stack([x, x / 2, x / 3]), ad.grad(f, backend=GENERAL)
    assert_trees_close(
        ad.jacobian(f, mode="forward", backend=GENERAL)(x, *rest), gradient(x, *rest)
    )
    assert_compiles(ad.hessian(f), x, *rest)
    each = compiled(ad.vmap(ad.grad(f), (0, *[None] * len(rest))), stack, *rest)
    assert_trees_close(each, np.stack([gradient(row, *rest) for row in stack]), 1e-9)


def test_a_result_may_be_an_integer_on_a_path_that_is_not_taken():
    def f(x):
        return x * x if x > 0 else 0

    assert compiled(ad.vmap(f), P).tolist() == (P * P).tolist()
    assert compiled(lambda x: ad.jvp(f, (x,), (1.0,)), 3.0) == (9, 6)


def test_slices_of_a_tied_array_are_not_taken_for_two():
    def f(x):
        y = 2 * x
        return ad.vmap(ad.grad(lambda p: p[0] @ p[1]))((y, y))

    with pytest.raises(Declined, match="one array twice"):
        compiled(f, normal(3, 2))


def test_the_rule_of_a_third_party_is_not_called_for_each_row():
    calls = []

    @rules.primitive
    def double(x):
        calls.append(x)
        return 2 * x

    rules.rrule(double)(lambda x: (double(x), lambda dy: (2 * dy,)))
    with pytest.raises(Declined, match="no side effect"):
        compiled(ad.jacobian(lambda x: x * double(x[0])), P)
    assert len(calls) <= 1


def test_the_nan_of_a_side_not_taken_stays_out_of_second_derivatives():
    def branch(x):
        return np.sqrt(x[0]) * x[1] if x[0] > 0 else x[0] ** 2 / x[1]

    def selection(x):
        return np.where(x[0] > 0, np.sqrt(x[0]) * x[1], x[0] ** 2 / x[1])

    x, expected = np.array([-1.0, 2.0]), [[1, 0.5], [0.5, 0.25]]
    for f in (branch, selection):
        assert compiled(ad.jacobian(ad.grad(f), mode="reverse"), x).tolist() == expected
