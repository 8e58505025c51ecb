"""Statements on arrays share one loop where they can, and keep their order where they cannot."""

import numpy as np
import pytest

from plait import compiler
from plait.compiler._ir import statements as ir


def count(kind, f, *args):
    program = compiler.build_program(f, args, {}, (0,))
    return sum(isinstance(s, kind) for s in ir.walk(program.forward + program.backward))


def named_steps(x):
    a = 2 * x + 1
    b = a - x
    c = b + a
    return np.sum(c)


def shifted(x):
    y = 2 * x
    z = y[::-1] * x
    y += 1
    return np.sum(z * y)


def through_a_total(x):
    y = x * x
    total = np.sum(y)
    z = y / total
    return np.sum(z * x)


def swapped(x):
    a, b = x * 1, x * x
    for _ in range(5):
        c = a * b
        d = c + b
        b += a
        a, b = np.sin(d), a
    return np.sum(a * b)


def keeps_only_differences(x):
    u = x * 1
    for _ in range(7):
        gap = u - np.roll(u, 1)
        u = u + x * gap
    return np.sum(u * u)


def scaled_matrix(x):
    a = np.outer(x, x[:3]) + 1
    return np.sum((x[0] * a @ x[:3]) ** 2) + np.sum((x @ (a / 3)) ** 2)


def stacked(x):
    stack = x[:, None, None] * np.arange(6.0).reshape(2, 3)
    return np.sum((stack @ np.outer(x[:3], x)) ** 2)


def gram(x):
    a = np.outer(x, x[:3]) + x[:3]
    return np.sum((a.T @ a) * np.arange(9.0).reshape(3, 3)) + np.sum(((a @ x[:3]) @ a) ** 2)


def only_a_part(x):
    return np.sum(x[:4] ** 2)


@pytest.mark.parametrize(
    "f",
    [
        named_steps,
        shifted,
        through_a_total,
        swapped,
        keeps_only_differences,
        scaled_matrix,
        stacked,
        gram,
        only_a_part,
    ],
)
def test_the_gradient_is_that_of_a_complex_step(f):
    args = (x := np.linspace(0.3, 0.9, 11),)
    launcher = compiler.Launcher(compiler.build_program(f, args, {}, (0,)), lambda _, x: x, None)
    value, (gradient,) = launcher.run(args, *launcher.fetch(f, args, {}))
    assert value == pytest.approx(f(x))
    expected = [f(x + 1e-30j * step).imag * 1e30 for step in np.eye(len(x))]
    np.testing.assert_allclose(gradient, expected, rtol=1e-11)


def test_named_steps_are_one_loop_in_each_pass_and_need_no_memory():
    assert count(ir.Map, named_steps, np.ones(3)) == 2
    assert count(ir.Allocate, named_steps, np.ones(3)) == 0


def test_a_state_that_is_read_only_after_its_loop_is_not_kept_for_every_step():
    program = compiler.build_program(keeps_only_differences, (np.ones(3),), {}, (0,))
    (loop,) = (s for s in program.forward if isinstance(s, ir.Loop))
    assert sum(isinstance(s, ir.Allocate) and not s.ring for s in ir.walk(loop.body)) == 1


def test_a_scaled_matrix_is_not_stored():
    def f(x, a):
        return np.sum(2 * a @ x)

    def g(x, a):
        return np.sum(a @ x)

    args = np.ones(3), np.ones((3, 3))
    assert count(ir.Allocate, f, *args) == count(ir.Allocate, g, *args)


def test_a_stack_times_one_matrix_is_one_product():
    assert count(ir.Loop, lambda w, x: np.sum(x @ w), np.ones((3, 3)), np.ones((2, 2, 1, 3))) == 0
