"""One whole training step in float32: forward, cross-entropy, backward and Adam.

Every side starts from the same weights, and the first losses must agree.
"""

import functools
import gc
import math
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plait import ad, devices, nn, optimisers

from .harness import Benchmark, Job, Timings, in_own_process, print_table, steady_time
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


def _operations(case: str) -> int:
    """Count the multiplications and additions in a step's products, as they are defined.

    Winograd's method does fewer, so a convolutional network's share of the peak can pass 100%.
    """
    multiplications: dict[str, Callable[..., int]] = {
        "dense": lambda x, weight, *_: x.size * weight.shape[1],
        "dense_input_gradient": lambda dz, weight: dz.size * weight.shape[0],
        "dense_weight_gradient": lambda dz, x: dz.size * x.shape[-1],
        "conv": lambda x, weight, _, stride, *__: (
            len(x) * math.prod(-(-np.array(x.shape[1:-1]) // stride)) * weight.size
        ),
        "conv_input_gradient": lambda dz, weight, *_: dz.size // dz.shape[-1] * weight.size,
        "conv_weight_gradient": lambda dz, x, window, *rest: (
            dz.size * math.prod(window) * x.shape[-1] // rest[-1]
        ),
        "attention": lambda q, k, *_: 2 * q.size * k.shape[1],
        "attention_gradient": lambda dy, q, k, *_: 4 * q.size * k.shape[1],
        "lstm": lambda x, h, c, *weights: x[..., 0].size * (weights[0].size + weights[1].size),
        "gru": lambda x, h, *weights: x[..., 0].size * (weights[0].size + weights[1].size),
        "lstm_gradient": lambda dhs, dcs, c, weight, *_: dhs[..., 0].size * weight.size,
        "gru_gradient": lambda dhs, h, weight, *_: dhs[..., 0].size * weight.size,
    }
    counts = []

    def count(formula: Callable[..., int], *arguments: Any) -> Any:
        counts.append(2 * int(formula(*arguments)))
        return NotImplemented

    for name, formula in multiplications.items():
        devices.implements(name)(functools.partial(count, formula))
    _plait("tracker", case)()
    return sum(counts)


def _product_rate(library: str, size: int = 2048) -> float:
    """Give the operations a second of a large matrix product."""
    x = np.random.default_rng(0).standard_normal((size, size), np.float32)
    job: Job = functools.partial(np.matmul, x, x)
    if library == "torch":
        import torch

        job = functools.partial(torch.matmul, torch.from_numpy(x), torch.from_numpy(x))
    elif library == "plait":
        job = functools.partial(nn.Dense(size, size, bias=False, rng=0), x)
    return 2 * size**3 / steady_time(job, 1.0)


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
    rates = {name: in_own_process(_product_rate, name) for name in ("numpy", "torch", "plait")}
    print_table(["GFLOP/s", *rates], [["product", *(f"{x / 1e9:.0f}" for x in rates.values())]])

    rows = []
    for case in cases:
        count = in_own_process(_operations, case)
        shares = (count / timings[case][side].steady / max(rates.values()) for side in sides)
        rows.append([case, f"{count / 1e9:.3g}", *(f"{share:.0%}" for share in shares)])
    print_table(["share of the best product's rate", "GFLOP", *sides], rows)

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
