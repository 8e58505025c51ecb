"""A worker that times one side of the benchmark: python -m tools.card.timing SIDE [CASE...]"""

import sys
import time
import traceback
from collections.abc import Sequence

import numpy as np

from ..bench.gpu import BENCHMARK
from ..bench.harness import steady_time
from .journal import Journal, Outcome, spoils_the_process

_SECONDS = 0.5  # For each case, after a warm-up of half as long.


def measure(side: str, case: str, seconds: float) -> dict[str, float]:
    """Time a first call and a steady one. The first result is for comparing the sides."""
    job = BENCHMARK.sides[side](case)
    assert job is not None
    start = time.perf_counter()
    result = float(np.mean(np.abs(np.asarray(job()))))
    first = time.perf_counter() - start
    return {"result": result, "first": first, "steady": steady_time(job, seconds)}


def run(journal: Journal, side: str, cases: Sequence[str], seconds: float) -> None:
    for name in journal.plan([f"{side} {case}" for case in cases]):
        journal.begin(name)
        try:
            outcome = Outcome("passed", measure(side, name.split()[1], seconds))
        except Exception:
            outcome = Outcome("failed", traceback.format_exc())
        journal.end(name, outcome)
        if spoils_the_process(outcome):
            return


if __name__ == "__main__":
    run(Journal(), sys.argv[1], sys.argv[2:] or BENCHMARK.cases, _SECONDS)
