"""Files that an earlier release wrote. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from plait import nn, optimisers, train

DATA = Path(__file__).parent / "data"
BATCHES = 3


def run(path, *, on_step=lambda: None, patience=9):
    """Every number is a short binary fraction, so the bits are the same on every machine."""
    model = {"weight": np.array([1.0, -2.0]), "offset": np.zeros(1), "rate": 0.5}
    model["rng"] = np.random.default_rng(1)

    def loss(model, x, rng):
        on_step()
        noise = model["rng"].bit_generator.random_raw() % 3 + rng.bit_generator.random_raw() % 5
        return np.sum(x * model["weight"]) + noise * (model["offset"][0] + model["rate"])

    def slow_down(model, history):
        if history.epochs == 1:
            optimisers.adjust(history.state, "weight", lr=0.125)
            optimisers.freeze(history.state, "offset")

    stopping = [train.EarlyStopping(patience, "loss", maximise=True)] if patience else []
    history = train.fit(
        loss,
        model,
        train.DataLoader(np.arange(12.0).reshape(6, 2), 2, shuffle=True, rng=2),
        optimisers.Momentum(0.25, 0.5),
        epochs=5,
        rng=3,
        checkpoint=path,
        callbacks=[slow_down, *stopping],
        progress=False,
    )
    return model, history


def assert_same_run(ours, theirs):
    for name, array in nn.state(theirs[0]).items():
        assert_array_equal(nn.state(ours[0])[name], array, err_msg=name, strict=True)
    assert (ours[1].step_loss, ours[1].curves) == (theirs[1].step_loss, theirs[1].curves)
    assert ours[1].state.record() == theirs[1].state.record()


def test_a_run_that_was_interrupted_in_its_third_epoch_resumes_to_the_same_bits(tmp_path):
    path, calls = shutil.copy(DATA / "version-1-interrupted.safetensors", tmp_path), []
    resumed = run(path, on_step=lambda: calls.append(None))
    assert len(calls) == 3 * BATCHES
    assert resumed[0]["weight"].tolist() == [-40.1470947265625, -51.20960998535156]
    assert_same_run(resumed, run(None))
    assert_same_run(run(path, on_step=pytest.fail), resumed)


def test_a_run_that_was_stopped_early_goes_on_only_without_its_callback(tmp_path, capsys):
    path = shutil.copy(DATA / "version-1-stopped.safetensors", tmp_path)
    _, history = run(path, on_step=pytest.fail, patience=1)
    assert (history.epochs, history.stopped) == (2, True)
    assert "none was compared" in capsys.readouterr().err
    assert_same_run(run(path, patience=None), run(None))
