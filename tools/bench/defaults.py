"""The kernels and the applications through ``ad.value_and_grad(f)``, with no option, beside JAX."""

import functools
import statistics
from collections.abc import Sequence

from . import applications, kernels
from .gradients import jitted
from .harness import Benchmark, Job, Timings, warmed_up


def _plait(case: str) -> Job:
    from plait import ad

    f, args = (kernels.cases() | applications.cases())[case]
    return warmed_up(functools.partial(ad.value_and_grad(f), *args))


def _jax(case: str) -> Job:
    from . import applications_jax, kernels_jax

    _, args = (kernels.cases() | applications.cases())[case]
    return jitted(getattr(kernels_jax, case, None) or getattr(applications_jax, case), args)


def _mean_ratio(cases: Sequence[str], timings: Timings) -> None:
    rows = [timings[case] for case in kernels.cases() if len(timings.get(case, ())) == 2]
    if rows:
        mean = statistics.geometric_mean(row["plait"].steady / row["jax"].steady for row in rows)
        print(f"The geometric mean of plait / jax over {len(rows)} kernels is {mean:.2f}.\n")


BENCHMARK = Benchmark(
    cases=[*kernels.cases(), *applications.cases()],
    sides={"jax": _jax, "plait": _plait},
    ratios=[("plait", "jax")],
    case_tolerances={"influenza": 1e-5, "outbreak": 1e-5, "populations": 1e-4},
    epilogue=_mean_ratio,
    shows_first_call=False,
)
