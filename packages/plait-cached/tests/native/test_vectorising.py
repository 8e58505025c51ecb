"""Loops that go element by element, on vectors where their steps are independent."""

import math

import numpy as np
import pytest

from plait import ad
from plait.cached._native import compile_rule
from plait.compiler import build_program
from plait.compiler._ir import statements as ir
from plait.compiler._passes.order import BEFORE_DERIVATIVES
from plait.rules import stop_gradient

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, normal


def swapped_buffers(x):
    u, new = x.copy(), np.zeros_like(x)
    for _ in range(3):
        for i in range(1, len(x) - 1):
            new[i] = u[i] + x[i] * (u[i + 1] - 2 * u[i] + u[i - 1])
        u, new = new, u
    return u @ u


def buffers_that_come_to_be_one(x):
    u, new = x.copy(), np.zeros_like(x)
    for _ in range(3):
        for i in range(1, len(x)):
            new[i] = x[i] * u[i - 1]
        u = new
    return u @ u


def two_fields_in_one_array(x):
    fields = np.array([x, x * x])
    for i in range(len(x)):
        fields[0, i] *= fields[1, i]
        fields[1, i] = fields[0, i] * fields[1, i] + i
    return np.sum(fields**2)


def rows_that_overlap_for_some_lengths(x):
    y = np.concatenate([x, x])
    lag = len(x) % 5 * len(x) // 4
    for i in range(len(x)):
        y[i + lag] = y[i] * x[i]
    return y @ y


def periodic(x):
    n, total = len(x), 0
    for i in range(n):
        total -= x[i - 1] * x[(i + 2) % n] ** 2 * x[min(i + 1, n - 1)]
    return total


def negative_modulus(x):
    modulus, total = -len(x), 0.0
    for i in range(len(x)):
        total += x[i] * (i % modulus)
    return total


def boundary_conditions(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        if i == 0 or i >= len(x) - 1:
            y[i] = 3 * x[i]
        elif i < 2:
            y[i] = x[i] ** 3
        else:
            y[i] = x[i - 1] * x[i + 1]
    return y @ y


def forces_on_pairs(x):
    force, energy = np.zeros_like(x), 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            pull = math.exp(-((x[i] - x[j]) ** 2))
            force[i] += pull
            force[j] -= pull * x[i]
            energy += pull
    return force @ force + energy


def row_by_row(x):
    table, total = np.outer(x, x[:3]), 0
    for row, label in zip(table, x, strict=True):
        total += np.log1p(np.exp(-label * (row @ x[:3])))
    return total


def distances_of_pairs(x):
    points, kernel = np.outer(x, x[:3]), np.zeros((len(x), len(x)))
    for i in range(len(x)):
        for j in range(i):
            gap = points[i] - points[j]
            kernel[i, j] = x[j] / math.sqrt(gap @ gap + 1)
    return np.sum(kernel**2)


def product_that_reads_earlier_results(x):
    y = x.copy()
    for i in range(len(x)):
        y[i] = np.tanh(y @ x)
    return y @ y


def product_that_reads_the_total(x):
    total = 0.5
    for _ in range(len(x)):
        total += np.tanh(np.sum(total * x))
    return total


def total_that_is_read_in_the_loop(x):
    total, y = 0.0, np.zeros_like(x)
    for i in range(len(x)):
        total += x[i]
        y[i] = total
    return y @ y


def total_that_changes_sign(x):
    total = 0.0
    for value in x:
        total = value * value - total
    return total


def total_whose_gradient_is_stopped(x):
    total = 0.0
    for value in x:
        total = stop_gradient(total) + value * value
    return total


def last_value_outlives_the_loop(x):
    total = square = 0.0
    for value in x:
        square = value * value
        total += square
    return total * square


def gauss_seidel(x):
    y = x.copy()
    for i in range(1, len(x) - 1):
        y[i] = x[i] * (y[i - 1] + y[i + 1])
    return y @ y


INDEPENDENT = [
    swapped_buffers,
    buffers_that_come_to_be_one,
    two_fields_in_one_array,
    rows_that_overlap_for_some_lengths,
    periodic,
    negative_modulus,
    boundary_conditions,
    forces_on_pairs,
    row_by_row,
    distances_of_pairs,
]
DEPENDENT = [
    total_that_is_read_in_the_loop,
    total_that_changes_sign,
    total_whose_gradient_is_stopped,
    last_value_outlives_the_loop,
    gauss_seidel,
    product_that_reads_earlier_results,
    product_that_reads_the_total,
]


def count_maps(f):
    block = build_program(f, (normal(3),), {}, (0,)).forward
    return sum(isinstance(statement, ir.Map) for statement in ir.walk(block))


@pytest.mark.parametrize("f", INDEPENDENT + DEPENDENT)
def test_only_independent_steps_are_vectorised(f, monkeypatch):
    maps = count_maps(f)
    monkeypatch.delitem(BEFORE_DERIVATIVES, "vectorising")
    assert (maps > count_maps(f)) == (f in INDEPENDENT)


@pytest.mark.parametrize("f", INDEPENDENT + DEPENDENT)
def test_the_tiers_agree_at_every_length(f):
    rule = compile_rule(f, (normal(3),), {}, (0,), False)
    for length in (3, 8, 11, 12, 14, 20, 37):
        args = (normal(length),)
        expected = ad.value_and_grad(f, (0,), backend=GENERAL)(*args)
        assert_trees_close(rule.value_and_grad(f, args, {}), expected)


def test_a_failure_in_the_middle_of_a_vector_stops_the_run():
    def f(x, steps):
        total = 0.0
        for i in range(steps):
            total += math.log(x[i])
        return total

    x = np.ones(30)
    assert_tiers_agree(f, x, 30)
    rule = compile_rule(f, (x, 30), {}, (0,), False)
    assert rule.value_and_grad(f, (x, 31), {}) is None
    x[13] = -1
    assert rule.value_and_grad(f, (x, 30), {}) is None
