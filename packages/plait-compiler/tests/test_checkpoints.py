"""A loop that keeps only checkpoints has the gradient of one that keeps every step."""

import numpy as np
import pytest

from plait import compiler


def recurrence(x, steps):
    state, total = 0.5, 0.0
    for at in range(steps):
        state = np.sin(state + x[at % len(x)]) if at % 3 else state * x[0]
        total += state**2
    return total


def until_it_is_large(x, steps):
    y, count = x * 1, 0
    while y @ y < 1e3 and count < steps:
        y, count = y + 0.01 * np.cos(y * x), count + 1
    return np.sum(y**2)


def two_levels_of_a_wave(x, steps):
    before, now = np.zeros(len(x)), x
    for _ in range(steps):
        after = 2 * now - before
        after[1:-1] += 0.1 * x[1:-1] ** 2 * (now[2:] + now[:-2] - 2 * now[1:-1])
        before, now = now, after
    return now @ before


def in_place_with_two_names(x, steps):
    u, scale, record = x.copy(), np.cos(x), np.ones(steps)
    first = np.sum(record * x[0])
    v = w = u * 2
    for at in range(steps):
        u[1:] += 0.1 * np.sin(u[:-1] * scale[0])
        v *= 0.9
        v = w = np.tanh(w + u)
        record[at] = u[0] * w[-1]
    scale[:] = 0
    return first + np.sum(record**2) + v @ w


def with_a_growing_list(x, steps):
    history, y = [x], x
    for _ in range(steps):
        y = np.sin(y + 0.1 * history[-1] * history[0])
        history.append(y)
    return np.sum(np.array(history) ** 2)


def nested(x, steps):
    total, y, a = 0.0, x, np.outer(x, x) / 9 + np.eye(len(x))
    for outer in range(steps // 8):
        scale = np.cos(y)
        for _ in range(outer):
            y = np.tanh(np.linalg.solve(a, y) + scale)
        total += np.sum(y**3)
    return total


def launched(f, *args, **options):
    program = compiler.build_program(f, args, {}, (0,), **options)
    launcher = compiler.Launcher(program, lambda _, leaves: leaves, None)
    return lambda *args: launcher.run(args, *launcher.fetch(f, args, {})), program


@pytest.mark.parametrize(
    ("f", "levels"),
    [
        (recurrence, 1),
        (until_it_is_large, 1),
        (two_levels_of_a_wave, 1),
        (in_place_with_two_names, 1),
        (with_a_growing_list, 1),
        (nested, 1),
        (nested, 2),
    ],
)
def test_the_gradient_is_unchanged(f, levels):
    x = np.random.default_rng(0).uniform(0.2, 1, 5)
    (plain, _), (bounded, program) = (launched(f, x, 99, checkpoints=n) for n in (0, levels))
    assert program.printer()().count("frees=True") >= levels
    for steps in (0, 1, 2, 3, 10, 57):
        value, (gradient,) = bounded(x, steps)
        np.testing.assert_allclose(value, f(x, steps), rtol=1e-12)
        np.testing.assert_allclose(gradient, plain(x, steps)[1][0], rtol=1e-11)
