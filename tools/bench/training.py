"""One whole training step in float32: forward, cross-entropy, backward and Adam.

Every side starts from the same weights, and the first losses must agree.
"""

import functools
import gc
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from plait import ad, nn, optimisers

from .harness import Benchmark, Job, Timings, in_own_process, print_table
from .networks import NETWORKS, Problem, problem

ENGINES = ("tracker", "cached")
_IN_JAX = ("mlp_tiny", "mlp", "cnn", "lstm", "transformer")
_WEIGHED = ("cnn", "transformer", "resnet_step")


def _loss(model: Any, x: Any, labels: Any) -> Any:
    return nn.losses.logit_cross_entropy(model(x), labels)


def plait_job(engine: str, problem: Problem) -> Job:
    model, x, labels = problem
    if labels is None:
        return functools.partial(model, x)
    state = optimisers.setup(optimisers.Adam(1e-3), model)
    gradient = ad.value_and_grad(_loss, backend=engine)

    def step() -> Any:
        value, grads = gradient(model, x, labels)
        optimisers.step(state, model, grads)
        return value

    return step


def _plait(engine: str, case: str) -> Job:
    return plait_job(engine, problem(case))


def _jax(case: str) -> Job | None:
    from . import networks_jax

    return networks_jax.job(problem(case)) if case in _IN_JAX else None


def _torch(case: str) -> Job:
    from . import networks_torch

    return networks_torch.job(problem(case))


SIDES: dict[str, Callable[[str], Job]] = {
    "torch": _torch,
    **{engine: functools.partial(_plait, engine) for engine in ENGINES},
}


def _memory(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def _peak_memory(side: str, case: str) -> int:
    """Give the most resident memory in some steps, above that of the loaded libraries."""
    SIDES[side]("mlp_tiny")()  # Both libraries load much of themselves on first use.
    loaded = _memory("VmRSS")
    job = SIDES[side](case)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of building the model.
    for _ in range(4):
        job()
    return _memory("VmHWM") - loaded


def _epilogue(cases: Sequence[str], timings: Timings) -> None:
    sides = [side for side in timings[cases[0]] if side in SIDES]
    weighed = [case for case in cases if case in _WEIGHED]
    if weighed and sys.platform == "linux":
        rows = [
            [case, *(f"{in_own_process(_peak_memory, side, case) / 1e6:.0f} MB" for side in sides)]
            for case in weighed
        ]
        print_table(["peak memory", *sides], rows)


BENCHMARK = Benchmark(
    cases=list(NETWORKS),
    sides={**SIDES, "jax": _jax},
    ratios=[(engine, "torch") for engine in ENGINES],
    tolerance=1e-4,
    epilogue=_epilogue,
)
