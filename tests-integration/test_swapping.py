"""Engines, optimisers, precisions and kernels are swapped with no other change."""

import contextlib
import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

from plait import devices, nn, optimisers, train
from plait.ad import testing
from plait.cached import Cached
from plait.tracker import Tracker

TINY = Path(__file__).parent.parent / "docs/examples/tiny_engine.py"
TinyEngine = runpy.run_path(str(TINY))["TinyEngine"]


def last_step(x):
    return x[:, -1]


def mlp(rng):
    return rng.normal(size=(24, 5)), [nn.Dense(5, 9, nn.gelu, rng=rng), nn.Dense(9, 3, rng=rng)]


def cnn(rng):
    return rng.normal(size=(24, 6, 6, 2)), [
        nn.Conv((3, 3), 2, 5, padding=1, bias=False, rng=rng),
        nn.BatchNorm(5, nn.relu),
        nn.MaxPool((2, 2)),
        nn.flatten,
        nn.Dropout(0.1, rng=rng),
        nn.Dense(45, 3, rng=rng),
    ]


def lstm(rng):
    return rng.normal(size=(24, 4, 2)), [nn.LSTM(2, 6, rng=rng), last_step, nn.Dense(6, 3, rng=rng)]


def transformer(rng):
    return rng.integers(7, size=(24, 4)), [
        nn.Embedding(7, 8, rng=rng),
        nn.TransformerBlock(8, 2, 16, causal=True, rng=rng),
        last_step,
        nn.Dense(8, 3, rng=rng),
    ]


ENGINES = {"tracker": Tracker(), "cached": Cached(), "tiny": TinyEngine()}
OPTIMISERS = {
    "adam": optimisers.Adam(1e-2),
    "clipped momentum": optimisers.chain(optimisers.ClipNorm(1.0), optimisers.Momentum(0.05)),
}


def loss(model, x, y):
    return nn.losses.logit_cross_entropy(model(x), y)


@functools.cache
def final_loss(make, optimiser, engine, dtype, kernels):
    rng = np.random.default_rng(0)
    x, layers = make(rng)
    model, x = devices.astype((nn.Chain(*layers), x), dtype)
    y = rng.integers(3, size=len(x))
    data = train.DataLoader((x, y), 10)
    with contextlib.nullcontext() if kernels else devices.portable():
        before = loss(model, x, y)
        train.fit(
            loss,
            model,
            data,
            OPTIMISERS[optimiser],
            epochs=3,
            backend=ENGINES[engine],
            progress=False,
        )
        after = loss(model, x, y)
    assert after.dtype == dtype
    assert after < before
    return after


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "portable"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("make", [mlp, cnn, lstm, transformer])
def test_training_ends_in_the_same_place(make, optimiser, engine, dtype, kernels):
    expected = final_loss(make, optimiser, "tracker", np.float64, False)
    got = final_loss(make, optimiser, engine, dtype, kernels)
    assert got == pytest.approx(expected, rel=1e-4 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("check", testing.checks("core"), ids=lambda check: check.__name__)
def test_a_third_engine_passes_the_core_of_the_suite(check):
    check(TinyEngine())


def test_the_third_engine_is_under_a_hundred_lines():
    assert len(TINY.read_text().splitlines()) < 100
