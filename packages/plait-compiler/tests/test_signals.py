"""A signal's handler runs, and its error ends the run, whatever machine code is doing."""

import signal

import numpy as np
import pytest

from plait import compiler


def never_converges(x, n):
    y = x[0]
    while y < n:
        y = 0.5 * y
    return x[0] if y > 0 else x[1]


def recurrence(x, n):
    counts = np.zeros(2, int)
    for t in range(n):
        counts[t % 2] += counts[0] // 2 + 1
    return x[0] * counts[0]


def one_vast_map(x, n):
    row = np.arange(n // 2**29 + 1)
    return x[0] * np.sum(row[:, None] * row > 5)


def products(x, n):
    a = np.eye(100)
    for _ in range(n):
        a = a @ a
    return x[0] * a[0, 0]


def calls_back(x, n):
    print("starting", n)
    return recurrence(x, n)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")
@pytest.mark.parametrize(
    ("f", "error"),
    [
        *[(f, KeyboardInterrupt) for f in (never_converges, recurrence, one_vast_map, products)],
        (calls_back, TimeoutError),
    ],
)
def test_a_run_that_would_take_hours_is_interrupted(f, error):
    def run(n):
        args = np.ones(2), n
        return launcher.run(args, *launcher.fetch(f, args, {}))

    def interrupt(*_):
        raise error

    program = compiler.build_program(f, (np.ones(2), 1), {}, (0,))
    launcher = compiler.Launcher(program, lambda _, x: x, None)
    before, previous = run(1), signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.4)
        with pytest.raises(error):
            run(2**50)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    np.testing.assert_equal(run(1), before)
