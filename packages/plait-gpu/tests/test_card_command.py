"""The command for a card outlasts the cases that it runs, and its benchmark runs."""

import importlib
import subprocess
import sys
from pathlib import Path

import cupy
import numpy as np
import pytest

from plait import devices

ROOT = Path(__file__).parents[3]

CASES = """
import os, threading
import pytest

SPOILT = []

def test_fails(): assert 1 + 1 == 3
def test_hangs(): threading.Event().wait()
def test_crashes(): os._exit(7)
def test_spoils_the_context():
    SPOILT.append(True)
    raise RuntimeError("cudaErrorIllegalAddress")
def test_needs_a_fresh_process(): assert not SPOILT
def test_skips(): pytest.skip()
"""


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"tools.{name}")


def run(folder, *options, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    tests = [folder / f"{name}.py" for name in files]
    words = ["--simulated", "--out", folder / "out", *options, "--tests", *tests]
    command = [sys.executable, "-m", "tools.card", *map(str, words)]
    status = subprocess.run(command, cwd=ROOT, capture_output=True, check=False).returncode
    return status, (folder / "out" / "summary.md").read_text()


def test_it_goes_on_past_every_sort_of_fault(tmp_path):
    options = "--workers", 1, "--case-seconds", 3
    status, summary = run(tmp_path, *options, test_cases=CASES, test_broken="import absent")
    assert status == 1
    assert "Tests: 3 failed, 1 hung, 1 crashed, 1 passed, 1 skipped." in summary
    assert "test_fails failed: assert (1 + 1) == 3" in summary
    assert "No module named 'absent'" in summary
    assert "cudaErrorIllegalAddress" in (tmp_path / "out" / "faults.txt").read_text()


def test_it_stops_at_its_budget(tmp_path):
    options = "--workers", 1, "--seconds", 2, "--case-seconds", 1e6
    status, summary = run(tmp_path, *options, test_cases=CASES)
    assert status == 1
    assert "not run" in summary


def test_workers_share_the_cases(tmp_path):
    cases = "".join(f"def test_{at}(): pass\n" for at in range(5))
    status, summary = run(tmp_path, "--workers", 2, test_cases=cases)
    assert status == 0
    assert "Tests: 5 passed." in summary
    assert "Card: simulated" in summary


def test_the_card_is_recorded(tool, monkeypatch):
    card = {"name": b"Some Card", "totalGlobalMem": 80 << 30, "major": 9, "minor": 0}
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 0)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda _: card)
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: 13020)
    machine = tool("card.machine")
    assert machine.describe_card() == (
        "Some Card, 80 GiB, compute capability 9.0, driver for CUDA 13.2"
    )
    assert f"numpy {np.__version__}" in machine.describe_libraries()


def test_the_benchmark_is_timed_and_compared(tool, tmp_path):
    journal, summary = tool("card.journal"), tool("card.summary")
    notes = journal.Journal(tmp_path / "journal")
    for side in ("cached", "tracker"):
        with devices.portable():  # The kernels have their own tests, and are slow to compile.
            tool("card.timing").run(notes, side, ["unknown", "mlp_tiny", "mlp_tiny_x16"], 0)
    timings = notes.read().outcomes
    found = timings["cached mlp_tiny"].detail
    timings["torch mlp_tiny"] = journal.Outcome("passed", found | {"steady": 2 * found["steady"]})
    timings["torch mlp_tiny_x16"] = journal.Outcome("passed", found | {"result": 9.0})
    rows = summary.table(summary.compared(timings), ["cached", "torch", "tracker"])[3:]
    unknown, same, different = [row.split(" | ") for row in rows]
    assert unknown[1:4] == ["failed", "not run", "failed"]
    assert same[4] == "0.50"
    assert (different[1], different[3]) == ("failed", "failed")


@pytest.mark.parametrize("case", ["mlp", "cnn", "lstm", "transformer", "resnet_step"])
def test_each_network_takes_a_step(case, tool, monkeypatch):
    benchmark = tool("bench.gpu")
    assert {case, f"{case}_x16"} <= set(benchmark.BENCHMARK.cases)
    model, x, labels = benchmark.problem(case)
    small = x[:2, :32, :32] if case == "resnet_step" else x[:2]
    monkeypatch.setattr(benchmark, "problem", lambda _: (model, small, labels[:2]))
    with devices.portable():  # The simulated kernels would take minutes.
        loss = benchmark.BENCHMARK.sides["cached"](case)()
    assert type(loss) is np.ndarray
    assert 0 < loss < 100
