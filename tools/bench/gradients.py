"""The value and gradient of small NumPy programs, on each engine and in each peer."""

import functools
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

from . import programs
from .harness import Benchmark, Job, Timings, format_time, in_own_process, print_table

_caches: list[tempfile.TemporaryDirectory[str]] = []  # Each is removed when the process ends.


def _plait(engine: str, case: str) -> Job:
    from plait import ad
    from plait.cached import Cached
    from plait.tracker import Tracker

    f, args = programs.cases()[case]
    backend: Any = Tracker() if engine == "tracker" else Cached(native=engine == "native")
    return functools.partial(ad.value_and_grad(f, backend=backend), *args)


def _native(case: str) -> Job:
    """With an empty cache on disk, so that the first call compiles, as JAX's does."""
    job = _plait("native", case)
    _caches.append(tempfile.TemporaryDirectory())
    os.environ["PLAIT_CACHE_DIR"] = _caches[-1].name
    return job


def _first_call(case: str, cache: str) -> float:
    os.environ["PLAIT_CACHE_DIR"] = cache
    job = _plait("native", case)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _starting_up(cases: Sequence[str], timings: Timings) -> None:
    """The first call of a process, which also imports the compiler."""
    rows = []
    for case in (case for case in cases if "native" in timings[case]):
        with tempfile.TemporaryDirectory() as cache:
            times = [in_own_process(_first_call, case, cache) for _ in range(2)]
        rows.append([case, *map(format_time, times)])
    if rows:
        print_table(["native, in a new process", "compiling", "from the disk cache"], rows)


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


def _autograd(case: str) -> Job | None:
    import autograd

    from . import programs_autograd

    program, arrays = programs.cases()[case]
    f = getattr(programs_autograd, program.__name__, None)
    return None if f is None else functools.partial(autograd.value_and_grad(f), *arrays)


def _jax(case: str) -> Job:
    from . import programs_jax

    program, arrays = programs.cases()[case]
    return jitted(getattr(programs_jax, program.__name__), arrays)


def jitted(f: Callable[..., Any], arrays: Sequence[Any]) -> Job:
    """The value and gradient of a function of JAX's, in float64."""
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(jax.value_and_grad(f))
    args = jax.device_put(arrays)

    def job() -> Any:
        value, gradient = compiled(*args)
        return value, gradient.block_until_ready()

    return job


BENCHMARK = Benchmark(
    cases=list(programs.cases()),
    sides={
        "torch": _torch,
        "autograd": _autograd,
        "jax": _jax,
        **{engine: functools.partial(_plait, engine) for engine in ("tracker", "cached")},
        "native": _native,
    },
    ratios=[("tracker", "torch"), ("cached", "torch"), ("native", "jax")],
    epilogue=_starting_up,
)
