"""Timing plait beside its peers.

Machines are noisy, so only a ratio from one run counts. Each side runs in a process of its own,
and the sides take many short turns at each case, so that a slow spell falls on all of them. Their
results are compared before anything is timed.

A benchmark is a module of this package with a `Benchmark` named ``BENCHMARK``. It imports a peer
only inside that peer's own function, so that no side pays for another's threads or memory.
"""

import contextlib
import importlib
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Job = Callable[[], Any]

_SETTLE = 0.12  # Seconds in which the last side's idle threads stop spinning. OpenBLAS's take 0.1.


@dataclass(frozen=True)
class Benchmark:
    """What to time.

    Attributes:
        cases: The names of the workloads.
        sides: For each side, a function from a case to the job to time, or to None if the side
            does not run that case. A job's first result, an array or number or a sequence of
            them, must agree with that of every other side.
        ratios: The ``(side, peer)`` pairs whose ratio of times is shown.
        tolerance: How far results may differ, relative to their largest element.
        case_tolerances: Others for some cases, such as those that the sides solve differently.
        epilogue: Prints whatever else is measured, given the cases and the timings.
        shows_first_call: False if a side's job has been `warmed_up`.
    """

    cases: Sequence[str]
    sides: Mapping[str, Callable[[str], Job | None]]
    ratios: Sequence[tuple[str, str]]
    tolerance: float = 1e-8
    case_tolerances: Mapping[str, float] = field(default_factory=dict)
    epilogue: Callable[[Sequence[str], "Timings"], None] | None = None
    shows_first_call: bool = True


@dataclass(frozen=True)
class Timing:
    """Seconds for the first call, which includes any compiling, and for a steady one."""

    first: float
    steady: float


Timings = dict[str, dict[str, Timing]]  # By case, then by side.


def load(name: str) -> Benchmark:
    benchmark: Benchmark = importlib.import_module(f"{__package__}.{name}").BENCHMARK
    return benchmark


def warmed_up(job: Job) -> Job:
    """Call a job until plait has compiled it, so that its machine code is what is checked."""
    calls, deadline = 0, time.perf_counter() + 0.3
    while calls < 7 or time.perf_counter() < deadline:
        job()
        calls += 1
    return job


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_own_process(f: Callable[..., T], *args: Any) -> T:
    """Call a module-level function in a fresh interpreter."""
    with _process() as process:
        return process.submit(f, *args).result()


def compare(
    name: str, cases: Sequence[str], sides: Sequence[str], rounds: int, seconds: float
) -> Timings:
    """Time each case on each side.

    The steady time is the median call of a side's best turn. A shared core slows whole turns by
    half again, so a median over turns compares one side's slow spell with another's quick one.
    """
    with contextlib.ExitStack() as stack:
        processes = {side: stack.enter_context(_process()) for side in sides}
        return {case: _compare_case(name, case, processes, rounds, seconds) for case in cases}


def _compare_case(
    name: str, case: str, processes: Mapping[str, ProcessPoolExecutor], rounds: int, seconds: float
) -> dict[str, Timing]:
    firsts: dict[str, float] = {}
    reference = None
    for side, process in processes.items():
        if (started := process.submit(_start, name, side, case).result()) is not None:
            firsts[side], result = started
            other, expected = reference = reference or (side, result)
            tolerance = load(name).case_tolerances.get(case, load(name).tolerance)
            _check(result, expected, tolerance, f"{side} and {other} disagree on {case}")
    turns: dict[str, list[float]] = {side: [] for side in firsts}
    for _ in range(rounds):
        for side, times in turns.items():
            times.append(processes[side].submit(_take_turn, seconds).result())
    return {side: Timing(firsts[side], min(times)) for side, times in turns.items()}


_current: list[Job] = []  # In a side's process, the job that it is timing.


def _start(name: str, side: str, case: str) -> tuple[float, list[Any]] | None:
    """Make a side's job, and give the time and result of its first call."""
    _current.clear()
    job = load(name).sides[side](case)
    if job is None:
        return None
    _current.append(job)
    start = time.perf_counter()
    result = job()
    first = time.perf_counter() - start
    return first, [_sample(x) for x in (result if isinstance(result, tuple | list) else [result])]


def _take_turn(seconds: float) -> float:
    time.sleep(_SETTLE)
    return steady_time(_current[0], seconds)


def _sample(part: Any) -> Any:
    """Enough of a result to compare, without sending a large array between processes."""
    flat = np.asarray(part).ravel()
    return flat[:: flat.size // 10_000 + 1].astype(float)


def steady_time(job: Job, seconds: float) -> float:
    """The median time of a call, after a warm-up."""
    times: list[float] = []
    for duration in (seconds / 2, seconds):
        times.clear()
        deadline = time.perf_counter() + duration
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def _check(result: list[Any], expected: list[Any], tolerance: float, message: str) -> None:
    for got, wanted in zip(result, expected, strict=True):
        slack = tolerance * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(
            got, wanted, rtol=0, atol=slack, equal_nan=False, err_msg=message
        )


def show(benchmark: Benchmark, timings: Timings, sides: Sequence[str]) -> None:
    """Print Markdown tables of the steady times with their ratios, and of the first calls."""
    pairs = [pair for pair in benchmark.ratios if set(pair) <= set(sides)]
    steady, first = [], []
    for case, row in timings.items():
        times = [format_time(row[side].steady) if side in row else "" for side in sides]
        ratios = [
            f"{row[side].steady / row[peer].steady:.2f}" if side in row and peer in row else ""
            for side, peer in pairs
        ]
        steady.append([case, *times, *ratios])
        first.append(
            [case, *(format_time(row[side].first) if side in row else "" for side in sides)]
        )
    print_table(["steady", *sides, *(f"{side} / {peer}" for side, peer in pairs)], steady)
    if benchmark.shows_first_call:
        print_table(["first call", *sides], first)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for cells in (header, ["-" * width for width in widths], *rows):
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        print(f"| {' | '.join(padded)} |")
    print(flush=True)


def format_time(seconds: float) -> str:
    scale, unit = (
        (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 9.995e-4 else (1e6, "µs")
    )
    return f"{seconds * scale:.3g} {unit}"
