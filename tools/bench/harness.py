"""Timing plait beside its peers.

Machines are noisy, so only a ratio from one run counts. Each side runs in a process of its own,
the sides take turns for several rounds, and their results are compared before any time is shown.

A benchmark is a module of this package with a `Benchmark` named ``BENCHMARK``. It imports a peer
only inside that peer's own function, so that no side pays for another's threads or memory.
"""

import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Job = Callable[[], Any]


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
        epilogue: Prints whatever else is measured, given the cases and the timings.
    """

    cases: Sequence[str]
    sides: Mapping[str, Callable[[str], Job | None]]
    ratios: Sequence[tuple[str, str]]
    tolerance: float = 1e-8
    epilogue: Callable[[Sequence[str], "Timings"], None] | None = None


@dataclass(frozen=True)
class Timing:
    """Seconds for the first call, which includes any compiling, and for a steady one."""

    first: float
    steady: float


Timings = dict[str, dict[str, Timing]]  # By case, then by side.


def load(name: str) -> Benchmark:
    benchmark: Benchmark = importlib.import_module(f"{__package__}.{name}").BENCHMARK
    return benchmark


def in_own_process(f: Callable[..., T], *args: Any) -> T:
    """Call a module-level function in a fresh interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(f, *args).result()


def compare(
    name: str, cases: Sequence[str], sides: Sequence[str], rounds: int, seconds: float
) -> Timings:
    """Time each case on each side. The steady time is the median of the rounds' medians."""
    tolerance = load(name).tolerance
    found: dict[str, dict[str, list[Timing]]] = {case: {} for case in cases}
    reference: dict[str, tuple[str, list[Any]]] = {}
    for _ in range(rounds):
        for side in sides:
            for case, result, timing in in_own_process(_run_side, name, side, cases, seconds):
                other, expected = reference.setdefault(case, (side, result))
                _check(result, expected, tolerance, f"{side} and {other} disagree on {case}")
                found[case].setdefault(side, []).append(timing)
    return {
        case: {
            side: Timing(runs[0].first, statistics.median(run.steady for run in runs))
            for side, runs in by_side.items()
        }
        for case, by_side in found.items()
    }


def _run_side(
    name: str, side: str, cases: Sequence[str], seconds: float
) -> list[tuple[str, list[Any], Timing]]:
    rows = []
    for case in cases:
        job = load(name).sides[side](case)
        if job is not None:
            start = time.perf_counter()
            result = job()
            first = time.perf_counter() - start
            parts = result if isinstance(result, tuple | list) else [result]
            sample = [_sample(part) for part in parts]
            del result, parts
            rows.append((case, sample, Timing(first, steady_time(job, seconds))))
    return rows


def _sample(part: Any) -> Any:
    """Enough of a result to compare, without sending a large array between processes."""
    flat = np.asarray(part).ravel()
    return flat[:: flat.size // 10_000 + 1].astype(float)


def steady_time(job: Job, seconds: float) -> float:
    """The median time of a call, over at least five, after a warm-up."""
    times: list[float] = []
    for duration, least in ((seconds / 4, 2), (seconds, 5)):
        times.clear()
        deadline = time.perf_counter() + duration
        while len(times) < least or time.perf_counter() < deadline:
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
