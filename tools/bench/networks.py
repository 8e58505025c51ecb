"""The networks of the training benchmark, each with one batch of data."""

import itertools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from plait import nn

Problem = tuple[Any, Any, Any]  # A model, its input, and labels. With no labels it is only run.
Generator = np.random.Generator

_RESNET = Path(__file__).parents[2] / "docs" / "examples" / "resnet.py"


def last_step(x: Any) -> Any:
    return x[:, -1]


def _with_data(model: Any, shape: tuple[int, ...], classes: int, rng: Generator) -> Problem:
    return model, rng.standard_normal(shape, np.float32), rng.integers(classes, size=shape[0])


def _perceptron(batch: int, *sizes: int) -> Callable[[Generator], Problem]:
    def build(rng: Generator) -> Problem:
        hidden = [nn.Dense(a, b, nn.relu, rng=rng) for a, b in itertools.pairwise(sizes[:-1])]
        model = nn.Chain(*hidden, nn.Dense(sizes[-2], sizes[-1], rng=rng))
        return _with_data(model, (batch, sizes[0]), sizes[-1], rng)

    return build


def _unit(rng: Generator, taps: int, inputs: int, outputs: int, **settings: int) -> Any:
    options: dict[str, Any] = {"padding": taps // 2, "bias": False, "rng": rng, **settings}
    return nn.Chain(
        nn.Conv((taps, taps), inputs, outputs, **options), nn.BatchNorm(outputs, nn.relu)
    )


def _cnn(batch: int) -> Callable[[Generator], Problem]:
    def build(rng: Generator) -> Problem:
        model = nn.Chain(
            _unit(rng, 3, 1, 32),
            nn.MaxPool((2, 2)),
            _unit(rng, 3, 32, 64),
            nn.MaxPool((2, 2)),
            nn.flatten,
            nn.Dense(3136, 10, rng=rng),
        )
        return _with_data(model, (batch, 28, 28, 1), 10, rng)

    return build


def _stack(shape: tuple[int, ...], *units: tuple[int, ...]) -> Callable[[Generator], Problem]:
    """Chain convolutions given as ``(taps, outputs, stride, groups)``, and classify their mean."""

    def build(rng: Generator) -> Problem:
        layers, width = [], shape[-1]
        for taps, outputs, stride, groups in units:
            layers.append(_unit(rng, taps, width, outputs, stride=stride, groups=groups))
            width = outputs
        model = nn.Chain(*layers, nn.GlobalMeanPool(), nn.Dense(width, 10, rng=rng))
        return _with_data(model, shape, 10, rng)

    return build


def _recurrent(layer: Any) -> Callable[[Generator], Problem]:
    def build(rng: Generator) -> Problem:
        model = nn.Chain(layer(32, 128, rng=rng), last_step, nn.Dense(128, 10, rng=rng))
        return _with_data(model, (32, 50, 32), 10, rng)

    return build


def _transformer(rng: Generator) -> Problem:
    model = nn.Chain(
        nn.Embedding(256, 128, rng=rng),
        *(nn.TransformerBlock(128, 4, 512, causal=True, rng=rng) for _ in range(2)),
        nn.Dense(128, 256, rng=rng),
    )
    tokens, labels = rng.integers(256, size=(2, 16, 64))
    return model, tokens, labels


def _resnet_step(rng: Generator) -> Problem:
    model = runpy.run_path(str(_RESNET))["resnet18"](rng=rng)
    return _with_data(model, (16, 224, 224, 3), 1000, rng)


def _resnet_inference(rng: Generator) -> Problem:
    model, images, _ = _resnet_step(rng)
    return model, images[:1].copy(), None


NETWORKS: dict[str, Callable[[Generator], Problem]] = {
    "mlp_tiny": _perceptron(32, 16, 32, 32, 4),
    "mlp": _perceptron(128, 784, 256, 128, 10),
    "cnn": _cnn(128),
    "lstm": _recurrent(nn.LSTM),
    "transformer": _transformer,
    "resnet_inference": _resnet_inference,
    "resnet_step": _resnet_step,
    "gru": _recurrent(nn.GRU),
    "mlp_wide": _perceptron(512, 1024, 1024, 1024, 10),
    "mlp_batch_1": _perceptron(1, 784, 256, 128, 10),
    "cnn_batch_7": _cnn(7),
    "conv_1x1": _stack((32, 28, 28, 64), (1, 256, 1, 1), (1, 64, 1, 1), (1, 128, 1, 1)),
    "conv_5x5": _stack((64, 32, 32, 3), (5, 32, 1, 1), (5, 64, 2, 1)),
    "conv_7x7": _stack((16, 96, 96, 3), (7, 32, 2, 1), (7, 48, 2, 1)),
    "conv_7x7_stride_1": _stack((16, 32, 32, 3), (7, 32, 1, 1), (7, 32, 1, 1)),
    "stride_2": _stack((32, 64, 64, 3), (3, 32, 2, 1), (3, 64, 2, 1), (3, 128, 2, 1)),
    "depthwise": _stack(
        (32, 32, 32, 32), (3, 32, 1, 32), (1, 96, 1, 1), (3, 96, 2, 96), (5, 96, 1, 96)
    ),
    "groups": _stack((16, 28, 28, 3), (3, 64, 1, 1), (3, 64, 1, 8), (3, 128, 2, 32)),
    "odd_channels": _stack((50, 27, 27, 3), (3, 19, 1, 1), (3, 37, 1, 1), (3, 75, 2, 1)),
}


def problem(name: str) -> Problem:
    return NETWORKS[name](np.random.default_rng(0))
