"""A run that is killed goes on to the same bits. As a script, this file is that run."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from plait import nn, optimisers, train

EPOCHS, BATCHES = 16, 4


def run(path, backend, on_step=lambda: None):
    def loss(model, x, y, rng):
        on_step()
        noise = rng.normal(size=x.shape) + rng.spawn(1)[0].normal()
        return nn.losses.mse(model(x + 0.1 * noise.astype(np.float32)), y)

    def slow_down(model, history):
        if history.epochs == 2:
            optimisers.adjust(history.state, weight_decay=0.5)
            optimisers.freeze(history.state, "layers.0.bias")

    x = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    layers = nn.Dense(3, 8, rng=1), nn.BatchNorm(8, nn.relu), nn.Dropout(0.3, rng=2)
    return train.fit(
        loss,
        nn.Chain(*layers, nn.Dense(8, 3, rng=3)),
        train.DataLoader((x, np.sin(x)), 8, shuffle=True, rng=4),
        optimisers.AdamW(optimisers.schedules.Cosine(0.02, EPOCHS * BATCHES)),
        epochs=EPOCHS,
        backend=backend,
        rng=5,
        checkpoint=path,
        callbacks=[slow_down],
        progress=False,
    )


def killer(steps, moment):
    """After some steps, die at a call of the named function, or after a number of any calls."""
    count = {"steps": 0, "calls": 0}

    def watch(frame, event, function):
        count["calls"] += 1
        is_named = event == "c_call" and function.__qualname__ == moment
        if is_named or str(count["calls"]) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_step():
        count["steps"] += 1
        if count["steps"] == steps:
            sys.setprofile(watch)

    return on_step


@pytest.mark.parametrize("engine", ["tracker", "cached"])
def test_a_run_killed_again_and_again_ends_with_the_same_bits(tmp_path, engine):
    rng = np.random.default_rng(0)
    # Five steps complete an epoch, so each life but the first gets further than the last. There are
    # epochs to spare, because how far a number of calls goes depends on the engine and on Python.
    deaths = [(2, rng.integers(1, 2000)), (5, "BufferedWriter.write"), (5, rng.integers(1, 2000))]
    deaths += [(5, "fsync"), (5, rng.integers(1, 2000)), (5, "replace")]
    for steps, moment in deaths:
        command = [sys.executable, __file__, tmp_path / "killed", engine, str(steps), str(moment)]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("*.partial"))) == 1

    calls = []
    resumed = run(tmp_path / "killed", engine, lambda: calls.append(None))
    unbroken = run(tmp_path / "whole", engine)
    assert 0 < len(calls) <= (EPOCHS - 5) * BATCHES
    assert resumed.curves == unbroken.curves
    assert resumed.state.record() == unbroken.state.record()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "whole"]
    ours, theirs = (safetensors.numpy.load_file(tmp_path / name) for name in ("killed", "whole"))
    for name, array in theirs.items():
        assert_array_equal(ours[name], array, err_msg=name)


def test_a_finished_run_is_loaded_and_not_repeated(tmp_path):
    first = run(tmp_path / "run", "tracker")
    again = run(tmp_path / "run", "tracker", on_step=pytest.fail)
    assert again.step_loss == first.step_loss


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], killer(int(sys.argv[3]), sys.argv[4]))
