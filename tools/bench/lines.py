"""What one odd line costs: GARCH with the line in it, beside GARCH and the line run apart."""

import contextlib
import functools
import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from . import programs
from .harness import Benchmark, Job
from .programs import Array, garch

_WARM_UP = 12  # Calls. It takes a few to prove hot, one to be timed, and one to be compiled.


def _print(p: Array) -> None:
    print("trying", p[0])


def _eigvalsh(p: Array) -> None:
    if np.linalg.eigvalsh(np.diag(p))[0] < 0:
        raise ValueError("A parameter is negative.")


def _try(p: Array) -> None:

    try:
        np.log(p[0])
    except ValueError:
        print("out of range")


def _system_call(p: Array) -> None:
    os.getpid()


def _seldom(p: Array, returns: Array) -> Array:
    variance, total = 1.0, 0.0
    for t in range(1, len(returns)):
        variance = p[0] + p[1] * returns[t - 1] ** 2 + p[2] * variance
        total = total + np.log(variance) + returns[t] ** 2 / variance
        if t == 500:
            _system_call(p)
    return total


def _before(line: Callable[[Array], None]) -> Callable[..., Array]:
    def deviance(p: Array, returns: Array) -> Array:
        line(p)
        return garch(p, returns)

    return deviance


_LINES = {"print": _print, "eigvalsh": _eigvalsh, "try": _try, "system_call": _system_call}


def _warm(job: Callable[[], Any]) -> Job:
    def quietly() -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            return job()

    for _ in range(_WARM_UP):
        quietly()
    return quietly


def _together(case: str) -> Job:
    from plait import ad

    f = _before(_LINES[case]) if case in _LINES else _seldom
    f.__code__ = f.__code__.replace()  # So that the cases share no rule.
    return _warm(functools.partial(ad.value_and_grad(f), *programs.cases()["garch"][1]))


def _apart(case: str) -> Job:
    from plait import ad

    (p, returns), objective = programs.cases()["garch"][1], ad.value_and_grad(garch)
    line = _LINES.get(case, _system_call)

    def job() -> Any:
        line(p)
        return objective(p, returns)

    return _warm(job)


BENCHMARK = Benchmark(
    cases=[*_LINES, "in_one_step"],
    sides={"apart": _apart, "together": _together},
    ratios=[("together", "apart")],
)
