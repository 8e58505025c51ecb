"""The compiler with no engine around it. plait-cached's tests compare it with the general tier."""

import numpy as np
import pytest

from plait import compiler


def launched(f, *args):
    return compiler.Launcher(
        compiler.build_program(f, args, {}, (0,)), lambda _, leaves: leaves, None
    )


def product(x):
    total = 1.0
    for value in x:
        total *= value
    return total


def test_one_program_serves_every_size_and_no_other_type():
    launcher = launched(product, np.ones(2))
    args = (np.array([2.0, 3.0, 5.0]),)
    value, (gradient,) = launcher.run(args, *launcher.fetch(product, args, {}))
    assert (value, gradient.tolist()) == (30, [15, 10, 6])
    assert launcher.fetch(product, (np.ones(2, np.float32),), {}) is NotImplemented


def test_a_run_stops_at_the_line_where_python_would_raise():
    def f(x):
        return x[2]

    launcher, args = launched(f, np.ones(3)), (np.ones(2),)
    stop = launcher.run(args, *launcher.fetch(f, args, {}))
    assert stop.status is compiler.Status.RAISES
    assert stop.line.endswith(f":{f.__code__.co_firstlineno + 1}")


def test_what_cannot_be_compiled_is_declined_with_its_line():
    with pytest.raises(compiler.Declined, match=r"test_compiling.py:\d+: eval is outside"):
        launched(lambda x: eval("x"), 1.0)
