"""Large maps run on the team of threads, and give the same bits however many there are."""

import numpy as np
import pytest

from plait import compiler, jit
from plait.compiler._llvm import pacing
from plait.compiler._passes import pieces
from plait.compiler._runtime import jobs


def launcher_of(f, *args):
    launcher = compiler.Launcher(compiler.build_program(f, args, {}, (0,)), lambda _, x: x, None)
    return lambda: launcher.run(args, *launcher.fetch(f, args, {}))


def stencil(x):
    u = x * 1
    for _ in range(2):
        u[2:-2, 1:-1] += 0.1 * (u[4:, 1:-1] + u[:-4, 2:] * u[2:-2, :-2])
    return np.sum(u * u)


def reductions(x):
    return np.sum(x.sum(axis=0) ** 2 * x.max(axis=0)) + np.sum((x @ x[0]) ** 2) * np.sum(x > 0)


def by_element(x):
    flat, total = x.ravel(), 0.0
    for i in range(len(flat) - 3):
        total += flat[i] * flat[i + 3] * i
    return total


def reversed_and_transposed(x):
    y = np.zeros(x.shape[::-1])
    y.T[::-1] = x * x
    return np.sum(y * x.T) + np.sum(np.convolve(x.ravel(), x[0, :5], "valid") ** 2)


@pytest.fixture(autouse=True)
def default_threads():
    yield
    jit.set_threads(None)


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (stencil, "f8"),
        (reductions, "f8"),
        (reductions, "f4"),
        (by_element, "f8"),
        (reversed_and_transposed, "f8"),
    ],
)
def test_threads_change_no_bit_and_agree_with_one_loop(f, dtype, monkeypatch):
    x = np.random.default_rng(0).normal(size=(601, 257)).astype(dtype)
    monkeypatch.setattr(pieces, "_ROUND_COST", 1 << 19)
    compiled, job_module = [], jobs.job_module
    monkeypatch.setattr(jobs, "job_module", lambda *args: compiled.append(1) or job_module(*args))
    run, results = launcher_of(f, x), []
    for count in (1, 2, 3, 2):
        jit.set_threads(count)
        results.append(run())
        np.testing.assert_equal(results[-1], results[0])
    assert compiled

    monkeypatch.setattr(pacing, "_LEAST_SHARED", 1 << 60)
    (value, (gradient,)), (expected, (slopes,)) = results[0], launcher_of(f, x)()
    tolerance = 100 * float(np.finfo(dtype).eps)
    assert value == pytest.approx(f(x), rel=100 * tolerance)
    assert value == pytest.approx(expected, rel=100 * tolerance)
    np.testing.assert_allclose(gradient, slopes, rtol=0, atol=tolerance * np.abs(slopes).max())


@pytest.mark.parametrize(("size", "has_team"), [(4, True), (80, False)])
def test_a_program_that_gives_blas_much_work_leaves_the_team_asleep(size, has_team, monkeypatch):
    def f(x, a):
        return np.sum(a @ a) * np.sum(x * x * size)

    jit.set_threads(2)
    woken, team_board = [], jit.team_board
    monkeypatch.setattr(jit, "team_board", lambda: woken.append(1) or team_board())
    _, (gradient,) = launcher_of(f, np.ones(200_000), np.eye(size))()
    assert np.all(gradient == 2 * size**2)
    assert bool(woken) == has_team
