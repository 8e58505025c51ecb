"""The training step of `training` on a card, beside eager PyTorch, and again at 16 times the batch.

Each job ends by reading its result, so its time includes all the work that it queued. PyTorch keeps
its defaults, which let cuDNN use TF32.
"""

import functools
import importlib

import numpy as np

from plait import devices

from .harness import Benchmark, Job
from .networks import Problem, problem
from .training import ENGINES, plait_job

_NETWORKS = ("mlp_tiny", "mlp", "cnn", "lstm", "transformer", "resnet_inference", "resnet_step")
_LARGER = "_x16"


def _problem(case: str) -> Problem:
    model, x, labels = problem(case.removesuffix(_LARGER))
    copies = 16 if case.endswith(_LARGER) else 1
    return model, np.repeat(x, copies, 0), None if labels is None else np.repeat(labels, copies, 0)


def _plait(engine: str, case: str) -> Job:
    job = plait_job(engine, devices.gpu(_problem(case)))
    return lambda: devices.cpu(job())


def _torch(case: str) -> Job:
    importlib.import_module("torch").set_default_device("cuda")
    job = importlib.import_module(".networks_torch", __package__).job(_problem(case))
    return lambda: job().cpu()


BENCHMARK = Benchmark(
    cases=[name + size for size in ("", _LARGER) for name in _NETWORKS],
    sides={"torch": _torch, **{engine: functools.partial(_plait, engine) for engine in ENGINES}},
    ratios=[(engine, "torch") for engine in ENGINES],
    tolerance=1e-2,
)
