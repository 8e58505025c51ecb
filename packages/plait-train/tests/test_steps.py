"""Saves, validation and callbacks between the steps of an epoch."""

import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import nn, optimisers
from plait.optimisers import Descent
from plait.train import (
    CheckpointError,
    DataLoader,
    EarlyStopping,
    Every,
    WholeMetric,
    evaluate,
    fit,
    load,
)

X = np.random.default_rng(0).normal(size=(14, 2)).astype(np.float32)
QUIET = {"progress": False, "backend": "tracker"}


class Killed(Exception):
    pass


class Stream:
    """It draws as it goes, and has no length."""

    def __init__(self, rng):
        self.rng = rng

    def __iter__(self):
        child = self.rng.spawn(1)[0]
        return (X[self.rng.integers(14, size=4)] + np.float32(child.random()) for _ in range(4))


class Jittered:
    def __init__(self):
        self.noises = [np.random.default_rng(7), random.Random(8)]

    def __len__(self):
        return 14

    def __getitem__(self, index):
        return X[index] + np.float32(self.noises[0].random() + self.noises[1].random())


def jitter(samples, rng):
    return np.stack(samples) + np.float32(rng.random())


SOURCES = {
    "shuffled by the model's generator": lambda rng: DataLoader(X, 4, shuffle=True, rng=rng),
    "workers": lambda _: DataLoader(
        X, 4, sampler=lambda rng: rng.choice(14, 14), collate=jitter, workers=2, rng=4
    ),
    "data set that draws": lambda _: DataLoader(Jittered(), 4),
    "stream": lambda _: Stream(np.random.default_rng(4)),
    "list": lambda _: [X[:4], X[4:8], X[8:11], X[11:]],
}


def run(path, source, die_at=None, **options):
    def loss(model, x, rng):
        y = model(x)
        return np.mean((y - rng.random()) ** 2), {"mean": y.mean()}

    def watch(model, history):
        seen.append(history.steps)
        if history.steps == die_at:
            raise Killed

    def slow_down(model, history):
        optimisers.adjust(history.state, lr=0.1 / history.steps)

    rng, seen = np.random.default_rng(1), []
    model = nn.Chain(nn.Dense(2, 3, rng=0), nn.BatchNorm(3), nn.Dropout(0.3, rng=rng))
    options = QUIET | {"has_aux": True, "rng": 2, "checkpoint": path, "validation": [X]} | options
    options |= {"callbacks": [Every(1, watch), Every(3, slow_down)], "validate_every": 3}
    history = fit(loss, model, source(rng), optimisers.Adam(0.1), epochs=3, **options)
    return nn.state(model), history, seen


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_run_resumes_in_mid_epoch_to_the_same_bits(tmp_path, source, capsys):
    for die_at in (2, 3, 5, 8):  # The third leaves a file at the last step of an epoch.
        with pytest.raises(Killed):
            run(tmp_path / "run", source, die_at, save_every=1)
    arrays, history, seen = run(tmp_path / "run", source, save_every=5)
    assert seen == [8, 9, 10, 11, 12]
    notices = capsys.readouterr().err
    assert "after 1 epoch and 3 steps" in notices
    assert "did not give" not in notices

    expected_arrays, expected, _ = run(None, source)
    for name in ("curves", "measured_at", "step_loss", "step_extras"):
        assert getattr(history, name) == getattr(expected, name), name
    for name, array in expected_arrays.items():
        assert_array_equal(arrays[name], array, err_msg=name)
    assert history.measured_at["validation_mean"] == [3, 6, 9, 12]


class Unseeded:
    def __iter__(self):
        return (np.random.default_rng().random((4, 2), np.float32) for _ in range(4))


class UnseededSampler:
    def __iter__(self):
        return iter(np.random.default_rng().permutation(14))


@pytest.mark.parametrize(
    "source", [lambda _: Unseeded(), lambda _: DataLoader(X, 4, sampler=UnseededSampler())]
)
def test_data_that_does_not_repeat_is_reported_and_the_work_is_kept(tmp_path, capsys, source):
    with pytest.raises(Killed):
        run(tmp_path / "run", source, 3, save_every=2)
    assert run(tmp_path / "run", source)[2] == [*range(3, 13)]
    assert "did not give its first 2 batches" in capsys.readouterr().err


def climb(data, *callbacks, **options):
    """The weight rises by 1 at each step, and is best at 4."""
    model = {"w": np.zeros(1)}
    options |= {"validation": [X], "metrics": {"score": lambda m, x: abs(m["w"].sum() - 4)}}
    arguments = lambda m, x: -m["w"].sum(), model, data, Descent(1.0)
    return model, fit(*arguments, callbacks=callbacks, **QUIET, **options)


def test_early_stopping_counts_validations_and_the_run_can_go_on(tmp_path):
    options = {"epochs": 4, "validate_every": 2, "checkpoint": tmp_path / "run"}
    model, history = climb([X] * 3, EarlyStopping(2, "score", restore_best=True), **options)
    assert (history.steps, history.epochs, history["score"]) == (8, 2, [2, 0, 2, 4])
    assert model["w"] == load(tmp_path / "run", {"w": np.zeros(1)})["w"] == 4
    model, history = climb([X] * 3, **options)
    assert (model["w"], history.curves) == (
        12,
        climb([X] * 3, epochs=4, validate_every=2)[1].curves,
    )


def test_a_model_that_has_moved_on_is_not_taken_for_the_best():
    stopping = EarlyStopping(2, "score", restore_best=True)
    with pytest.raises(ValueError, match="has trained since 'score' was measured"):
        climb([X] * 3, lambda model, history: stopping(model, history), validate_every=2)


def test_a_callback_can_freeze_and_can_end_an_endless_epoch():
    def callback(model, history):
        optimisers.freeze(history.state, "a")
        if history.steps == 4:
            history.stop()

    model, data = {"a": 0.0, "b": 0.0}, itertools.repeat(X)
    fit(lambda m, x: m["a"] + m["b"], model, data, Descent(1.0), callbacks=[Every(2, callback)])
    assert model == {"a": -2.0, "b": -4.0}


def test_curves_by_steps_are_plotted_against_steps(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    lines = climb([X] * 3, epochs=2, validate_every=2)[1].plot().axes[0].lines
    assert [list(line.get_xdata()) for line in lines] == [[3, 6], [2, 4, 6]]


@pytest.mark.parametrize("frozen", [False, True])
def test_extra_values_are_means_over_the_samples_that_gave_them(backend, frozen):
    def loss(model, x):
        extras = {"first": x[:, 0].mean(), "parts": {"w": model["w"]}, "rows": x}
        return model["w"] + model["v"], extras | ({"late": len(x)} if len(x) < 6 else {})

    model, data = {"w": 0.0, "v": 0.0}, DataLoader(X, 6)
    state = optimisers.setup(Descent(1.0), model)
    if frozen:
        optimisers.freeze(state, "v")
    history = fit(loss, model, data, state, has_aux=True, validation=data, backend=backend)
    assert_allclose(history["first"] + history["validation_first"], X[:, 0].mean(), rtol=1e-5)
    assert_allclose(history["parts.w"], -(6 + 2 * 2) / 14)
    assert (history["late"], history["validation_parts.w"]) == ([2], [-3])
    assert_array_equal(history.step_extras["late"], [np.nan, np.nan, 2])
    assert_array_equal(history.aux["rows"], X[12:])


def test_a_whole_metric_is_not_a_mean_of_batches():
    def outputs(model, x):
        buffer[: len(x)] = x
        return buffer[: len(x), 0], model * buffer[: len(x), 1]

    buffer = np.empty_like(X)
    metrics = {
        "r": WholeMetric(outputs, lambda a, b: np.corrcoef(a, b)[0, 1]),
        "sum": WholeMetric(lambda model, x: {"n": len(x)}, lambda parts: parts["n"].sum()),
    }
    values = evaluate(metrics, -1.0, DataLoader(X, 4))
    assert_allclose([values["r"], values["sum"]], [-np.corrcoef(X.T)[0, 1], 14], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"save_every": 2}, "Pass checkpoint="),
        ({"validate_every": 2}, "Pass validation="),
        ({"validate_every": 0.5, "validation": [X]}, "positive integer"),
        ({"validate_every": 1, "validation": iter([X])}, "is an iterator"),
        ({"has_aux": True, "validation": [X], "metrics": {"size": min}}, "extra value 'size'"),
        ({}, "has_aux=True"),
    ],
)
def test_a_mistake_is_named_before_any_step(options, message):
    model = {"w": 1.0}
    with pytest.raises((TypeError, ValueError), match=message):
        fit(lambda m, x: (m["w"], {"size": 1}), model, [X], Descent(), **QUIET, **options)
    assert model == {"w": 1.0}


def test_a_sampler_or_collate_function_makes_another_run_and_workers_do_not(tmp_path):
    def resume(**options):
        return climb(DataLoader(X, 4, **options), checkpoint=tmp_path / "run")

    resume()
    assert resume(workers=2)[1].steps == 4
    for options in ({"sampler": range(14)}, {"collate": np.stack}):
        with pytest.raises(CheckpointError, match="data was a DataLoader, and is now"):
            resume(**options)
