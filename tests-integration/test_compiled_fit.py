"""`fit` moves a loss to machine code, and a run that is resumed still ends with the same bits."""

import math
import os
from unittest import mock

import numpy as np
import pytest

from plait import optimisers, train
from plait.cached import Cached, _steady
from plait.cached._general import Recording

SERIES = np.random.default_rng(0).normal(size=(4, 60))


def run(epochs, model=None, optimiser=None, **options):
    level = np.zeros(1)

    def loss(model, series):
        total = 0.0
        for value in series:
            level[0] = math.tanh(model["keep"][0] * level[0] + model["keep"][1] * value)
            total += (level[0] - math.sin(value)) ** 2
        level[0] = 0.0
        return total + np.sum(np.exp(model["keep"] * series[:2]))

    model = model or {"keep": np.array([0.3, 0.2])}
    optimiser = optimiser or optimisers.Adam(0.01)
    history = train.fit(
        loss, model, list(SERIES), optimiser, epochs=epochs, progress=False, **options
    )
    return model, history


@pytest.fixture(scope="module")
def unbroken():
    return run(10)


def test_the_later_steps_are_compiled():
    with mock.patch("plait.cached._tiers.Recording", wraps=Recording) as general_tier:
        compiled = run(10)[1].step_loss
    assert general_tier.call_count == 16 + 1  # The last checks the machine code.
    general = run(10, backend=Cached(native=False))[1].step_loss
    assert compiled[:16] == general[:16]
    np.testing.assert_allclose(compiled, general, 1e-12)


@pytest.mark.parametrize(("width", "general_steps"), [(1024, 64 + 1), (2, 70)])
def test_a_large_model_with_arithmetic_of_its_own_is_compiled_early(width, general_steps):
    def loss(weights, x):
        h = x @ weights
        return np.mean((h / (1 + h * h) - 0.1) ** 2)

    with mock.patch("plait.cached._tiers.Recording", wraps=Recording) as general_tier:
        model, rule = np.ones((4, width)), optimisers.Adam(0.01)
        train.fit(loss, model, [SERIES.T] * 70, rule, epochs=1, progress=False)
    assert general_tier.call_count == general_steps


def test_a_checkpoint_resumes_to_the_same_bits(unbroken, tmp_path):
    for epochs in (2, 4, 7, 10):
        model, history = run(epochs, checkpoint=tmp_path / "run")
    assert history.step_loss == unbroken[1].step_loss
    assert model["keep"].tolist() == unbroken[0]["keep"].tolist()


def test_so_does_an_optimisers_state(unbroken):
    model, history = run(6)
    run(4, model, history.state)
    assert model["keep"].tolist() == unbroken[0]["keep"].tolist()


def with_an_odd_batch(model, series):
    """A batch of another type needs a program of its own, and this one cannot have it."""
    total = len(os.fspath(series)) if isinstance(series, str) else 0.0
    for value in SERIES[0] if isinstance(series, str) else series:
        total += np.sum(np.tanh(model * value) ** 2)
    return total


def with_many_programs(model, series):
    total = 0.0
    for value in series:  # A tuple of each length needs a program of its own.
        total += np.sum(np.tanh(model * value) ** 2)
    return total


@pytest.mark.parametrize(
    ("loss", "batches"),
    [
        (with_an_odd_batch, [*SERIES[:2], "odd", *SERIES[2:]]),
        (with_many_programs, [(tuple(SERIES[0, :count]),) for count in (2, 3, 2, 4, 2)]),
    ],
)
def test_a_resumed_run_gives_up_on_machine_code_where_an_unbroken_one_does(loss, batches, tmp_path):
    def compiled_steps(*stages):
        model, path = np.linspace(0.1, 2, 50), tmp_path / str(len(stages))
        with (
            mock.patch.multiple(_steady, _STEPS_WITH_LOOPS=4, _MOST_BUILDS=2),
            mock.patch.object(_steady, "_call", wraps=_steady._call) as native,
        ):
            for epochs in stages:
                native.reset_mock()
                rule = optimisers.Adam(0.01)
                train.fit(
                    loss, model, batches, rule, epochs=epochs, checkpoint=path, progress=False
                )
        return model.tolist(), native.call_count

    unbroken, count = compiled_steps(3)
    assert count
    assert compiled_steps(1, 2, 3) == (unbroken, 0)
