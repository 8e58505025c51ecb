"""What a gradient adds to sparse assembly and a direct solve, as the grid grows tenfold."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .harness import Benchmark, Job, Timings, in_own_process, peak_bytes

SIDES = {"4096_nodes": 64, "40804_nodes": 202}


def _program(side: int) -> tuple[Any, Any]:
    """A function of the conductances of the links in a square grid, and some conductances."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    nodes = np.arange(side * side).reshape(side, side)
    across, down = (nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])
    ends = np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in (across, down)])

    def warmth(conductances: Any) -> Any:
        links = np.repeat(np.arange(len(ends)), 2)
        drop = sparse.csr_array((np.tile([1.0, -1.0], len(ends)), (links, ends.ravel())))
        leaks = sparse.eye_array(nodes.size) / 100
        balance = drop.T @ sparse.diags_array(conductances) @ drop + leaks
        return np.sum(spsolve(balance.tocsc(), np.linspace(0, 1, nodes.size)) ** 2)

    return warmth, np.random.default_rng(0).uniform(0.5, 1.5, len(ends))


def _job(side: int, with_gradient: bool) -> Job:
    from plait import ad

    f, x = _program(side)
    value_and_grad = ad.value_and_grad(f)
    return (lambda: value_and_grad(x)[0]) if with_gradient else functools.partial(f, x)


def _growth(case: str, with_gradient: bool) -> float:
    """How many megabytes one call adds to the peak, in a process that has loaded all its code."""
    _job(4, with_gradient)()
    job = _job(SIDES[case], with_gradient)
    before = peak_bytes()
    job()
    return (peak_bytes() - before) / 2**20


def _show_memory(cases: Sequence[str], timings: Timings) -> None:
    print("| Case | The function's memory | The gradient's |\n|---|---|---|")
    for case in cases:
        alone, both = (in_own_process(_growth, case, flag) for flag in (False, True))
        print(f"| {case} | {alone:.1f} MB | {both:.1f} MB |")
    print()


BENCHMARK = Benchmark(
    cases=list(SIDES),
    sides={
        "function": lambda case: _job(SIDES[case], with_gradient=False),
        "default": lambda case: _job(SIDES[case], with_gradient=True),
    },
    ratios=[("default", "function")],
    epilogue=_show_memory,
)
