"""A gradient for each example, and for each model of an ensemble, beside torch.func. In float32."""

import functools
import itertools
from typing import Any

import numpy as np

from .harness import Benchmark, Job, warmed_up

BATCH, MODELS, WIDTHS = 64, 32, (64, 128, 64, 10)


def _arrays(case: str) -> tuple[list[Any], Any, Any]:
    """The weights, the inputs and the labels. The biases start at zero."""
    rng = np.random.default_rng(0)
    shapes: list[tuple[int, ...]] = [*itertools.pairwise(WIDTHS)]
    if case == "cnn":
        shapes = [(3, 3, 1, 16), (3, 3, 16, 32), (7 * 7 * 32, 10)]
    stack = (MODELS,) if case == "ensemble" else ()
    weights = [rng.normal(0, np.prod(s[:-1]) ** -0.5, stack + s).astype("f") for s in shapes]
    x = rng.standard_normal((BATCH, 28, 28, 1) if case == "cnn" else (BATCH, WIDTHS[0]), "f")
    return weights, x, rng.integers(10, size=BATCH)


def _model(weights: list[Any]) -> Any:
    from plait import nn

    layers: list[Any] = []
    for weight in weights:
        activation: dict[str, Any] = {} if weight is weights[-1] else {"activation": nn.relu}
        if weight.ndim == 2:
            layers += [nn.flatten] if weights[0].ndim == 4 else []
            layers.append(nn.Dense(weight.shape[0], weight.shape[1], init=weight, **activation))
        else:
            sizes = weight.shape[2], weight.shape[3]
            layers += [nn.Conv((3, 3), *sizes, nn.relu, padding=1, init=weight), nn.MaxPool((2, 2))]
    return nn.Chain(*layers)


def _plait(case: str) -> Job:
    from plait import ad, functors, nn

    weights, x, labels = _arrays(case)

    def loss(model: Any, x: Any, labels: Any) -> Any:
        return nn.losses.logit_cross_entropy(model(x), labels)

    def stacked(*leaves: Any) -> Any:
        return np.stack(leaves) if functors.is_array(leaves[0]) else leaves[0]

    if case == "ensemble":
        models = functors.fmap(stacked, *[_model([*own]) for own in zip(*weights, strict=True)])
        each = functools.partial(ad.vmap(ad.grad(loss), (0, None, None)), models, x, labels)
    else:
        examples = _model(weights), x[:, None], labels[:, None]
        each = functools.partial(ad.vmap(ad.grad(loss), (None, 0, 0)), *examples)
    return warmed_up(lambda: each().layers[-1].weight)


def _torch(case: str) -> Job:
    import torch
    from torch.nn import functional

    arrays, *data = _arrays(case)
    x, labels = map(torch.from_numpy, data)
    weights = [torch.from_numpy(w) for w in arrays]
    biases = [torch.zeros(*w.shape[: case == "ensemble"], w.shape[-1]) for w in weights]
    if case == "cnn":
        x = x.permute(0, 3, 1, 2)
        weights[:2] = [w.permute(3, 2, 0, 1).contiguous() for w in weights[:2]]

    def loss(parameters: Any, x: Any, labels: Any) -> Any:
        *hidden, (last, shift) = zip(*parameters, strict=True)
        for weight, bias in hidden:
            if weight.ndim == 4:
                x = functional.max_pool2d(functional.conv2d(x, weight, bias, padding=1).relu(), 2)
            else:
                x = torch.addmm(bias, x, weight).relu()
        x = x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x
        return functional.cross_entropy(torch.addmm(shift, x, last), labels)

    if case != "ensemble":
        x, labels = x[:, None], labels[:, None]
    each = torch.func.vmap(
        torch.func.grad(loss), (0, None, None) if case == "ensemble" else (None, 0, 0)
    )
    return lambda: each((weights, biases), x, labels)[0][-1]


BENCHMARK = Benchmark(
    cases=["mlp", "cnn", "ensemble"],
    sides={"torch": _torch, "plait": _plait},
    ratios=[("plait", "torch")],
    tolerance=1e-3,
    shows_first_call=False,
)
