"""Ctrl-C leaves `fit` at a whole number of steps, wherever it comes."""

import itertools
import linecache
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from plait import devices, nn, optimisers, train

X = np.random.default_rng(0).normal(size=(4, 2)).astype(np.float32)
WATCHED = {"plait.optimisers._step"} | {
    f"plait.train.{name}" for name in ("_fit", "_trainer", "_queuing", "_history", "_evaluate")
}


def run(epochs, on_start=lambda: None):
    """Give the model, the state and the losses after up to so many epochs, of one step each."""
    model = nn.Chain(nn.Dense(2, 2, rng=0), nn.BatchNorm(2), nn.Dropout(0.5, rng=1))
    state, rng = optimisers.setup(optimisers.Adam(0.1), model), np.random.default_rng(2)

    def loss(model, x, rng):
        on_start()
        return np.sum(model(x) ** 3) * rng.random()

    options = {"validation": [X], "rng": rng, "progress": False, "backend": "tracker"}
    try:
        history = train.fit(loss, model, [X], state, epochs=epochs, **options)
    except KeyboardInterrupt as interrupt:
        history = getattr(interrupt, "history", None)
    finally:
        sys.settrace(None)
    draws = [model[2].rng.random(), rng.random()]
    return nn.state(model) | state.arrays() | {"draws": draws}, state, history


def interrupter(line):
    """Send SIGINT at one of the lines that the loop and the optimiser run after a loss."""
    count = itertools.count()

    def trace(frame, event, _):
        if frame.f_globals.get("__name__") not in WATCHED:
            return None
        # No signal comes between the end of a block and its __exit__, though a trace does.
        source = linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()
        if event == "line" and not source.startswith("with ") and next(count) == line:
            signal.raise_signal(signal.SIGINT)
        return trace

    def start():
        if sys.gettrace() is None:
            sys.settrace(trace)
            frame = sys._getframe()
            while frame := frame.f_back:
                frame.f_trace = trace

    return start


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores the signal."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def test_the_model_the_optimiser_and_the_history_agree(ctrl_c):
    expected = [run(steps) for steps in range(3)]
    seen = set()
    for line in itertools.count():
        arrays, state, history = run(2, interrupter(line))
        (steps,) = state.record()["steps"]
        if steps == 2:
            break
        seen.add((steps, history.epochs))
        assert history.step_loss == expected[steps][2].step_loss, line
        assert {len(curve) for curve in history.curves.values()} == {history.epochs}, line
        for name, array in expected[steps][0].items():
            assert_array_equal(arrays[name], array, err_msg=f"{name} at {line}")
        if history.epochs:
            break
    assert seen == {(0, 0), (1, 0), (1, 1)}


def test_checks_are_not_left_deferred(monkeypatch):
    class interrupted(devices.extend.deferred_checks):
        def __exit__(self, *_):
            raise KeyboardInterrupt

    monkeypatch.setattr(devices.extend, "deferred_checks", interrupted)
    assert run(1)[2].step_loss == []
    with pytest.raises(IndexError):  # A check of anything but a NumPy value can be deferred.
        devices.extend.require(0, IndexError)
