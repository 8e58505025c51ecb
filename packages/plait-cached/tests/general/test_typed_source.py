"""Functions that were never in a file are derived too, wherever Python has kept their text."""

import os
import subprocess
import sys

import pytest

PROGRAM = """\
import math
from plait import ad
def same(f): return f

@same
def f(x):
    y = math.sin(
        x
)
    if y < 0:
        return -y
    else:
        return y * 2

class A:
    def g(self, x): return f(x) + math.exp(x)

print("slope", ad.grad(lambda x: A().g(x), backend="cached")(0.0))
"""


def run(*words, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)
    return done.stdout + done.stderr


def test_a_command():
    assert "slope 3.0" in run("-c", PROGRAM)


def test_a_script_on_standard_input(tmp_path):
    (tmp_path / "script.py").write_text(PROGRAM)
    with (tmp_path / "script.py").open() as script:
        assert "slope 3.0" in run(stdin=script)


def test_a_prompt_that_reads_from_a_pipe():
    """Before 3.13 that text is lost, and the default engine has Tracker take the function."""
    typed = "from plait import ad\ndef f(x):\n  return x**3\n\nprint('slope', ad.grad(f)(1.0))\n"
    assert "slope 3.0" in run("-i", input=PROGRAM if sys.version_info >= (3, 13) else typed)


def test_a_prompt_in_a_terminal(tmp_path):
    pty = pytest.importorskip("pty")
    pytest.importorskip("readline")
    typed = "def f(x): return 0 * x\n\nmistake(]\n" + PROGRAM
    settings = {"HOME": str(tmp_path), "TERM": "vt100", "PYTHON_BASIC_REPL": "1"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    shown = b""
    with subprocess.Popen([sys.executable, "-q"], env=os.environ | settings, **streams) as prompt:
        try:
            while b">>>" not in shown:
                shown += os.read(keyboard, 4096)
            os.write(keyboard, typed.encode())
            while b"slope 3.0" not in shown and b"Traceback" not in shown:
                shown += os.read(keyboard, 4096)
        finally:
            prompt.kill()
    os.close(keyboard)
    os.close(terminal)
    assert b"slope 3.0" in shown


def test_the_magics_of_ipython(tmp_path):
    cells = [
        f"%%time\n{PROGRAM}",
        "%time print('slope', ad.grad(lambda x: 4 * math.sin(x), backend='cached')(0.0))",
        "%timeit -n 1 -r 1 print('slope', ad.grad(lambda x: 5 * f(x), backend='cached')(0.0))",
    ]
    program = """
import os
from IPython.core.interactiveshell import InteractiveShell
for cell in os.environ["CELLS"].split("|"):
    InteractiveShell.instance().run_cell(cell).raise_error()
"""
    shown = run("-c", program, env=os.environ | {"CELLS": "|".join(cells), "IPYTHONDIR": tmp_path})
    assert [line for line in shown.splitlines() if line.startswith("slope")] == [
        *("slope 3.0", "slope 4.0", "slope 10.0")
    ]


def test_the_workers_of_joblib(tmp_path):
    """A script's function has source in a worker. One from a command has none, and needs none."""
    program = """
import math, numpy as np
from joblib import Parallel, delayed
from plait import ad
def f(x):
    return 3 * {}.sin(x)
def job(x):
    return ad.grad(f)(x)
print("slopes", Parallel(2, batch_size=1)([delayed(job)(0.0), delayed(ad.grad(f))(0.0)]))
"""
    (tmp_path / "script.py").write_text(program.format("math"))
    assert "slopes [3.0, 3.0]" in run(tmp_path / "script.py")
    assert "slopes [3.0, 3.0]" in run("-c", program.format("np"))
