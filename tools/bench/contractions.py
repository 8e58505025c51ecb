"""The value and gradient of tensor contractions, in float64 unless the name says otherwise."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .harness import Benchmark, Job


class Problem(NamedTuple):
    """The loss is the mean square of one einsum, whose first ``constants`` operands are data."""

    subscripts: str
    shapes: list[tuple[int, ...]]
    constants: int = 0
    dtype: str = "float64"

    def operands(self) -> tuple[list[Any], list[Any]]:
        """The data, and the parameters."""
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape).astype(self.dtype) for shape in self.shapes]
        return arrays[: self.constants], arrays[self.constants :]


_REGRESSION = "gs,gbc,bcd->ds", [(784, 128), (784, 100, 100), (100, 100, 10)]

PROBLEMS = {
    "regression": Problem(*_REGRESSION, constants=1),
    "regression_float32": Problem(*_REGRESSION, constants=1, dtype="float32"),
    "bilinear": Problem("bi,bj,ijk->bk", [(256, 64), (256, 64), (64, 64, 32)]),
    "attention": Problem("bqhd,bkhd->bhqk", [(16, 128, 8, 32), (16, 128, 8, 32)]),
    "tucker": Problem("abc,ia,jb,kc->ijk", [(16, 16, 16), (96, 16), (96, 16), (96, 16)]),
    "small": Problem("ij,jk,kl->il", [(8, 8), (8, 8), (8, 8)]),
}


def _plait(engine: str, case: str) -> Job:
    from plait import ad, cached, tracker

    subscripts = PROBLEMS[case].subscripts
    data, parameters = PROBLEMS[case].operands()

    def loss(parameters: list[Any]) -> Any:
        return np.mean(np.einsum(subscripts, *data, *parameters) ** 2)

    backend: Any = tracker.Tracker() if engine == "tracker" else cached.Cached(native=False)
    value_and_grad = ad.value_and_grad(loss, backend=backend)

    def job() -> Any:
        value, gradients = value_and_grad(parameters)
        return value, *gradients

    return job


def _torch(case: str) -> Job:
    import torch  # It finds opt_einsum, which plait installs, and so takes a good order too.

    problem = PROBLEMS[case]
    data, parameters = ([torch.from_numpy(x) for x in part] for part in problem.operands())
    for parameter in parameters:
        parameter.requires_grad_()

    def job() -> Any:
        value = torch.einsum(problem.subscripts, *data, *parameters).square().mean()
        return value.detach(), *torch.autograd.grad(value, parameters)

    return job


BENCHMARK = Benchmark(
    cases=list(PROBLEMS),
    sides={
        "torch": _torch,
        **{engine: functools.partial(_plait, engine) for engine in ("tracker", "cached")},
    },
    ratios=[("tracker", "torch"), ("cached", "torch")],
    tolerance=1e-4,
)
