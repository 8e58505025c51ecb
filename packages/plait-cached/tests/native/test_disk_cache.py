"""Machine code kept between processes."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
from plait import ad
from plait.cached import Cached
from plait.jit import _code
from callee import inner

if "--no-compiling" in sys.argv:
    _code._compile = None
print(ad.grad(lambda x: inner(x) + x, backend=Cached(native=True))(2.0))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT)
    (tmp_path / "callee.py").write_text("def inner(x):\n    return x * x\n")

    def start(*options, cache=tmp_path / "cache"):
        command = [sys.executable, "-B", str(tmp_path / "main.py"), *options]
        environment = {**os.environ, "PLAIT_CACHE_DIR": str(cache)}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def answer(process):
    return float(process.communicate()[0])


def test_two_processes_fill_it_at_once_and_a_third_compiles_nothing(start, tmp_path):
    assert [answer(process) for process in (start(), start())] == [5.0, 5.0]
    assert len(list((tmp_path / "cache" / "plait-jit").iterdir())) == 1
    assert answer(start("--no-compiling")) == 5.0


def test_neither_a_changed_callee_nor_a_damaged_file_is_served(start, tmp_path):
    assert answer(start()) == 5.0
    (file,) = (tmp_path / "cache" / "plait-jit").iterdir()
    file.write_bytes(file.read_bytes()[:-40])
    assert answer(start()) == 5.0
    (tmp_path / "callee.py").write_text("def inner(x):\n    return x * 9\n")
    assert answer(start()) == 10.0


def test_a_folder_that_cannot_be_made_only_costs_time(start, tmp_path):
    assert answer(start(cache=tmp_path / "main.py")) == 5.0
