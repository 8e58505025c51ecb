"""Where floats stand for integers and it would show, the general tier takes over and says so."""

import numpy as np
import pytest

from plait.cached import build_rrule

from .comparing import normal


def first_step_of_a_loop(x):
    position = 1
    for rate in x:
        state = np.array([position + 1, 0])
        state[1] = 0.5
        position = state.sum() * rate
    return position


def one_side_of_a_branch(x):
    level = 1 if x[0] > -9 else 0.5
    levels = np.full(2, abs(level)).copy()
    levels[[0]] = 2.7
    return levels[0] * x[1]


def first_array_of_a_list(x):
    history = [np.array([1, 2])]
    for rate in x:
        step = np.zeros_like(history[-1])
        step[0] = 2.7
        history.append(step * rate)
    return np.sum(np.array(history))


def part_of_a_list(x):
    history = [1, 2]
    for rate in x:
        history.append(history[-1] * rate)
    start = np.array(history[:2])
    start[0] = 2.7
    return start[0] * history[-1]


def bound_of_a_maximum(x):
    floor = max(x[0] - 9, 0)
    filled = np.full_like(np.array([floor]), 2.7)
    return filled[0] * x[1]


def type_of_a_total(x):
    total = 0
    for rate in x[:0]:
        total += float(rate)
    return x[0] * isinstance(total, int)


def reciprocal_of_a_bound(x):
    return x[0] * np.reciprocal(max(x[0], 9))


def reciprocal_of_a_list(x):
    sizes = [1, 2] if x[0] > -9 else [0.5]
    return x[0] * np.reciprocal(sizes).sum()


def start_of_a_sum(x):
    return x[0] * np.sum(np.full(2, max(x[0], 9)), initial=0.5)


@pytest.mark.parametrize(
    ("f", "offset"),
    [
        (first_step_of_a_loop, 4),
        (one_side_of_a_branch, 3),
        (first_array_of_a_list, 4),
        (part_of_a_list, 5),
        (bound_of_a_maximum, 2),
        (type_of_a_total, 4),
        (reciprocal_of_a_bound, 1),
        (reciprocal_of_a_list, 2),
        (start_of_a_sum, 1),
    ],
)
def test_integers_truncate_as_in_numpy(f, offset):
    x = normal(4)
    rule = build_rrule(f, x, native=True)
    assert rule.value_and_grad(x)[0] == pytest.approx(f(x))
    assert rule.tier == "general"
    assert f"test_ints_as_floats.py:{f.__code__.co_firstlineno + offset}" in rule.explain()


def test_the_next_call_is_native_again():
    rule = build_rrule(one_side_of_a_branch, normal(2), native=True)
    found = [(rule.value_and_grad(np.array([a, 1.0]))[0], rule.tier) for a in (0, -10)]
    assert found == [(2, "general"), (2.7, "native")]
