"""Second derivatives: the gradient of a penalty on the slope of a network, in float32."""

import functools
import itertools
from typing import Any

import numpy as np

from .harness import Benchmark, Job

# The batch, the width of each layer, and the activation.
CRITICS = {
    "tanh_32": (32, (16, 32, 32, 1), "tanh"),
    "relu_32": (32, (16, 32, 32, 1), "relu"),
    "tanh_256": (128, (64, 256, 256, 1), "tanh"),
    "relu_256": (128, (64, 256, 256, 1), "relu"),
}


def _arrays(case: str) -> tuple[Any, list[Any]]:
    """The batch, and the weight of each layer. The biases start at zero."""
    batch, widths, _ = CRITICS[case]
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, n**-0.5, (n, m)).astype("f") for n, m in itertools.pairwise(widths)]
    return rng.standard_normal((batch, widths[0]), "f"), weights


def _plait(engine: str, case: str) -> Job:
    from plait import ad, nn

    x, (*hidden, last) = _arrays(case)
    activation: Any = {"tanh": np.tanh, "relu": nn.relu}[CRITICS[case][2]]
    layers = [nn.Dense(w.shape[0], w.shape[1], activation, init=w) for w in hidden]
    critic = nn.Chain(*layers, nn.Dense(*last.shape, init=last))

    def penalty(critic: Any) -> Any:
        slopes = ad.grad(lambda x: np.sum(critic(x)))(x)
        return np.mean((np.sqrt(np.sum(slopes * slopes, axis=1)) - 1) ** 2)

    value_and_grad = ad.value_and_grad(penalty, backend=None if engine == "default" else engine)

    def job() -> Any:
        value, gradient = value_and_grad(critic)
        return value, *[layer.weight for layer in gradient.layers]

    return job


def _torch(case: str) -> Job:
    import torch

    batch, arrays = _arrays(case)
    weights = [torch.from_numpy(weight).requires_grad_() for weight in arrays]
    biases = [torch.zeros(weight.shape[1], requires_grad=True) for weight in weights]
    activation = getattr(torch, CRITICS[case][2])

    def job() -> Any:
        h = x = torch.from_numpy(batch).requires_grad_()
        for weight, bias in zip(weights[:-1], biases, strict=False):
            h = activation(torch.addmm(bias, h, weight))
        total = torch.addmm(biases[-1], h, weights[-1]).sum()
        (slopes,) = torch.autograd.grad(total, x, create_graph=True)
        value = ((slopes * slopes).sum(1).sqrt() - 1).square().mean()
        gradients = torch.autograd.grad(value, [*weights, *biases], allow_unused=True)
        return value.detach(), *gradients[: len(weights)]

    return job


BENCHMARK = Benchmark(
    cases=list(CRITICS),
    sides={
        "torch": _torch,
        **{engine: functools.partial(_plait, engine) for engine in ("tracker", "default")},
    },
    ratios=[("tracker", "torch"), ("default", "torch")],
    tolerance=1e-3,
)
