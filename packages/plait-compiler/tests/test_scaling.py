"""The work of compiling a nest of loops grows no faster than the square of its depth."""

import runpy

import numpy as np
import pytest

from plait import compiler
from plait.compiler._frontend._python.loops import _Fixpoint
from plait.compiler._passes.aliases import Lifetimes


def nest(depth, start, step):
    loops = [f"{' ' * (at + 1)}for i{at} in range(len(x)):" for at in range(depth)]
    return ["def f(x):", f" t = {start}", *loops, " " * (depth + 1) + step, " return np.sum(t)"]


def through_calls(depth):
    lines = [f"def f{depth}(x): return x[0]"]
    for at in range(depth):
        lines += [f"def f{at}(x):", " t = 0.0", f" for v in x: t += v * f{at + 1}(x)", " return t"]
    return [*lines, "f = f0"]


PROGRAMS = {
    "a float": lambda depth: nest(depth, "0.0", "t += x[i0]"),
    "an integer at first": lambda depth: nest(depth, "0", "t += x[i0]"),
    "an array": lambda depth: nest(depth, "x", "t = t * x"),
    "calls": through_calls,
}


@pytest.fixture
def define(tmp_path):
    def define(lines):
        path = tmp_path / f"model{len(lines)}.py"
        path.write_text("\n".join(["import numpy as np", *lines, ""]))
        return runpy.run_path(str(path))["f"]

    return define


@pytest.mark.parametrize("name", PROGRAMS)
def test_twice_the_depth_takes_at_most_five_times_the_visits_to_a_body(name, define, monkeypatch):
    visits = {}

    def counted(method):
        def call(*args):
            visits[method] = visits.get(method, 0) + 1
            return method(*args)

        return call

    monkeypatch.setattr(_Fixpoint, "_attempt", counted(_Fixpoint._attempt))
    monkeypatch.setattr(Lifetimes, "_follow", counted(Lifetimes._follow))
    counts = []
    for depth in (4, 8):
        visits.clear()
        compiler.build_program(define(PROGRAMS[name](depth)), (np.ones(2),), {}, (0,))
        counts.append(np.array([*visits.values()]))
    assert len(visits) == 2
    assert all(counts[1] <= 5 * counts[0]), counts


def test_a_deep_nest_has_the_right_gradient(define):
    f, args = define(nest(12, "0", "t += x[i0] * x[i11]")), (np.array([1.0, 2.0]),)
    launcher = compiler.Launcher(compiler.build_program(f, args, {}, (0,)), lambda _, x: x, None)
    value, (gradient,) = launcher.run(args, *launcher.fetch(f, args, {}))
    assert value == 2**10 * 3**2
    assert gradient.tolist() == [2**10 * 6] * 2


def test_an_inner_loop_that_is_reached_with_two_types_keeps_each():
    def total(values):
        t = 0.0
        for value in values:
            t += value
        return t

    def f(x, narrow):
        a = b = 0.0
        is_later = False
        for _ in range(len(x)):
            if is_later:
                b += total(narrow)
            a += total(x)
            is_later = True
        return a, b

    args = np.ones(2), np.ones(2, np.float32)
    program = compiler.build_program(f, args, {}, (0,), has_aux=True)
    launcher = compiler.Launcher(program, lambda _, x: x, None)
    result, _ = launcher.run(args, *launcher.fetch(f, args, {}))
    assert [(type(x), x) for x in result] == [(type(x), x) for x in f(*args)]
