"""The value and gradient of small NumPy programs, on each engine and in PyTorch and JAX."""

import functools
from typing import Any

from . import programs
from .harness import Benchmark, Job


def _plait(engine: str, case: str) -> Job:
    from plait import ad
    from plait.cached import Cached
    from plait.tracker import Tracker

    f, args = programs.cases()[case]
    backend: Any = Tracker() if engine == "tracker" else Cached(native=engine == "native")
    return functools.partial(ad.value_and_grad(f, backend=backend), *args)


def _torch(case: str) -> Job | None:
    import torch

    from . import programs_torch

    program, arrays = programs.cases()[case]
    f = getattr(programs_torch, program.__name__, None)
    x, *rest = (torch.from_numpy(array) for array in arrays)
    x.requires_grad_()

    def job() -> Any:
        assert f is not None
        value = f(x, *rest)
        return value.detach(), torch.autograd.grad(value, x)[0]

    return None if f is None else job


def _jax(case: str) -> Job:
    import jax

    from . import programs_jax

    jax.config.update("jax_enable_x64", True)
    program, arrays = programs.cases()[case]
    compiled = jax.jit(jax.value_and_grad(getattr(programs_jax, program.__name__)))
    args = jax.device_put(arrays)

    def job() -> Any:
        value, gradient = compiled(*args)
        return value, gradient.block_until_ready()

    return job


BENCHMARK = Benchmark(
    cases=list(programs.cases()),
    sides={
        "torch": _torch,
        "jax": _jax,
        **{engine: functools.partial(_plait, engine) for engine in ("tracker", "cached", "native")},
    },
    ratios=[("tracker", "torch"), ("cached", "torch"), ("native", "jax")],
)
