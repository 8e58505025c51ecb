"""A long program is cut into several functions, which changes nothing that it does."""

import runpy

import numpy as np
import pytest

from plait import compiler, jit
from plait.compiler._llvm import stretches


def launch(f, *args):
    launcher = compiler.Launcher(compiler.build_program(f, args, {}, (0,)), lambda _, x: x, None)
    return launcher.run(args, *launcher.fetch(f, args, {}))


def mixed(x, last):
    y, total = x * 1, 0.0
    for t in range(6):
        y = np.tanh(y) * x + 0.1
        if y[0] > 0.15:
            total += np.sin(y[t % 2]) * total + y[last]
        while total > 0.5:
            total *= 0.7
    return total + np.sum(y * y)


@pytest.fixture
def cut_finely(monkeypatch):
    def cut():
        monkeypatch.setattr(stretches, "_LONGEST_WHOLE", 6)
        monkeypatch.setattr(stretches, "_LONGEST_STRETCH", 5)
        monkeypatch.setattr(stretches, "_MOST_SAVED", 2)

    return cut


def test_cutting_changes_no_bit(cut_finely):
    x = np.linspace(0.4, 1, 5)
    whole = launch(mixed, x, 4)
    cut_finely()
    np.testing.assert_equal(launch(mixed, x, 4), whole)


def test_a_stretch_can_stop_the_run(cut_finely):
    cut_finely()
    stop = launch(mixed, np.linspace(0.4, 1, 5), 5)
    assert stop.status == compiler.Status.RAISES
    assert "test_stretches.py" in stop.line


def test_no_function_grows_with_the_program(tmp_path, monkeypatch):
    class Written(Exception):
        pass

    def longest(lines):
        path = tmp_path / f"model{lines}.py"
        steps = [f"  x = x * x + {at}" for at in range(lines)]
        path.write_text("\n".join(["def f(x):", " for _ in x:", *steps, " return x.sum()"]))
        with pytest.raises(Written) as written:
            launch(runpy.run_path(str(path))["f"], np.ones(2))
        return max(part.count("\n") for part in written.value.args[0].split("\ndefine "))

    def load(text, symbols):
        raise Written(text)

    monkeypatch.setattr(jit, "load_module", load)
    assert longest(240) < 1.5 * longest(80)
