"""A checkpoint resumes the run that it holds and no other, and replaces no newer work."""

import copy
import functools
import gc
import os
import subprocess
import sys
import weakref
from argparse import Namespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_array_equal
from scipy.interpolate import CubicSpline
from tqdm import tqdm

from plait import devices, nn, optimisers, train
from plait.optimisers import Adam, schedules
from plait.train import CheckpointError, DataLoader, EarlyStopping
from plait.train._resuming import arrays, code

X = np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32)
Y = X[:, :1] - X[:, 1:]


def build(seed=0, activation=nn.tanh, dropout=0.25):
    layers = nn.Dense(2, 3, activation, rng=seed), nn.Dropout(dropout, rng=seed)
    return nn.Chain(*layers, nn.Dense(3, 1, rng=seed))


def loss(model, x, y):
    return nn.losses.mse(model(x), y)


def batches(x=X, y=Y, size=4, **options):
    return DataLoader((x, y), size, **{"shuffle": True, "rng": 0} | options)


def run(path, epochs, **changes):
    options = {"loss": loss, "model": build(), "data": batches(), "optimiser": Adam(0.1)} | changes
    history = train.fit(**options, epochs=epochs, checkpoint=path, progress=False)
    return options["model"], history


def assert_same(model, other):
    for name, array in nn.state(other).items():
        assert_array_equal(nn.state(model)[name], array, err_msg=name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def scaled(scale):
    return lambda model, x, y: np.sum(scale * (model(x) - y) ** 2)


def measured_by(distance):
    return lambda model, x, y: distance(model(x), y)


def configured(config):
    return lambda model, x, y: config.scale * loss(model, x, y)


def weighted(model, x, y, scale=1.0):
    return scale * loss(model, x, y)


def with_terms(scale):
    def total(model, x, y):
        terms = []
        terms.append(scale * loss(model, x, y))
        return sum(terms)

    return total


def through(f, *arguments):
    return lambda model, x, y: float(f(*arguments)) * loss(model, x, y)


class AttributeDict(dict):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


class Penalised:
    def __init__(self, strength):
        self.strength = strength

    def __call__(self, model, x, y):
        return loss(model, x, y) + self.penalty(model)

    def penalty(self, model):
        return self.strength * np.sum(model[0].weight ** 2)


class Samples:
    def __init__(self, x):
        self.x, self.reads = x, 0

    def __len__(self):
        return len(self.x)

    def __getitem__(self, at):
        self.reads += 1
        return self.x[at], Y[at]


def changed(array):
    array = array.copy()
    array[5, 0] += 1
    return array


def frozen(path):
    model = build()
    return {
        "model": model,
        "optimiser": optimisers.freeze(optimisers.setup(Adam(0.1), model), path),
    }


def pair(name, make, first, second, message):
    return pytest.param(lambda: {name: make(first)}, lambda: {name: make(second)}, message)


def same(value):
    return value


OTHER_RUNS = [
    pair("data", lambda y: batches(y=y), Y, changed(Y), "data.samples.1 was float32"),
    pair("data", lambda x: batches(pd.DataFrame(x)), X, changed(X), "data.samples.0"),
    pair("data", lambda size: batches(size=size), 4, 2, "data.batch_size was 4, and is now 2"),
    pair("data", lambda seed: batches(rng=seed), 0, 1, "data.rng was seed 0, and is now seed 1"),
    pair("data", lambda x: [(x, Y)], X, changed(X), "data.0.0"),
    pair("data", lambda count: [(X, Y)] * count, 1, 2, "data was a list of 1"),
    pair("data", lambda x: DataLoader(Samples(x), 4), X, changed(X), "data.samples..*x was"),
    pair("data", lambda x: DataLoader([*zip(x, Y, strict=True)] * 9, 72), X, changed(X), "of 72"),
    pair("validation", lambda x: [(x, Y)], X, changed(X), "validation.0.0"),
    pair("loss", same, loss, lambda m, x, y: nn.losses.mae(m(x), y), "loss was code"),
    pair("loss", same, lambda m, x, y: m(x).sum() + 1, lambda m, x, y: m(x).sum() - 1, "loss was"),
    pair("loss", scaled, 1.0, 2.0, "loss.scale was 1.0, and is now 2.0"),
    pair("loss", scaled, np.ones(1), np.zeros(1), "loss.scale was float64"),
    pair("loss", with_terms, 1.0, 2.0, "loss.scale was 1.0"),
    pair("loss", measured_by, nn.losses.mse, nn.losses.mae, "distance was the function mse"),
    pair("loss", lambda s: configured(Namespace(scale=s)), 1, 2, "loss.config.scale was 1"),
    pair("loss", lambda s: functools.partial(weighted, scale=s), 1, 2, "loss.scale was 1"),
    pair("loss", lambda s: through(scipy.stats.norm(0, s).std), 1, 2, "args.1 was 1"),
    pair("loss", lambda y: through(CubicSpline([0, 1], [y, y]), 0), 1, 2, r"loss.f.\S*c was"),
    pair("loss", lambda s: through(np.vectorize(lambda x: s * x), 1), 1, 2, "wrapped.0.s was 1"),
    pair("loss", lambda s: configured(AttributeDict(scale=s)), 1, 2, "config.scale was 1"),
    pair("data", lambda x: tqdm(batches(x), disable=True), X, changed(X), "data.iterable.samples"),
    pair("loss", Penalised, 0.1, 0.2, "loss.strength was 0.1"),
    pair("optimiser", Adam, 0.1, 0.2, "optimiser.0.lr was 0.1, and is now 0.2"),
    pair("optimiser", lambda n: Adam(schedules.Cosine(0.1, n)), 4, 8, "lr.steps was 4"),
    pair("optimiser", same, Adam(), optimisers.Lion(), "optimiser was Adam, and is now Lion"),
    pair("model", lambda p: build(dropout=p), 0.25, 0.5, r"model.layers.1.\w+ was 0.25"),
    pair("model", lambda f: build(activation=f), nn.tanh, nn.relu, "model.layers.0.activation"),
    pair("model", lambda cast: cast(build()), same, devices.f64, r"weight was dtype..float32"),
    (lambda: frozen("layers.0"), dict, "layers.0.bias was frozen, and is now as set up"),
]


@pytest.mark.parametrize(("first", "second", "message"), OTHER_RUNS)
def test_another_run_is_refused_by_name_until_it_is_asked_for(path, first, second, message):
    run(path, 1, **first())
    run(path, 2, **first())
    before = path.read_bytes()
    for epochs in (2, 3):
        options = {"model": build(1)} | second()
        fresh = copy.deepcopy(options["model"])
        with pytest.raises(CheckpointError, match=rf'(?s)another run.*{message}.*resume="file"'):
            run(path, epochs, **options)
        assert_same(options["model"], fresh)
    assert path.read_bytes() == before
    assert run(path, 3, **second(), resume="file")[1].epochs == 3
    assert run(path, 4, **second())[1].epochs == 4


@pytest.mark.parametrize(
    "make", [lambda x: zip([x], [Y], strict=True), lambda x: ((x, y) for y in [Y])]
)
def test_an_iterator_over_other_data_is_another_run(path, make):
    run(path, 1, data=make(X))
    run(path, 1, data=make(X.copy()))
    with pytest.raises(CheckpointError, match="data"):
        run(path, 1, data=make(changed(X)))


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, pd.DataFrame, scipy.sparse.csr_array, np.ma.array, lambda x: x.astype("O")],
)
def test_a_checksum_is_of_every_value(convert):
    assert arrays.describe_values(convert(X)) == arrays.describe_values(convert(X.copy()))
    assert arrays.describe_values(convert(X)) != arrays.describe_values(convert(changed(X)))


def test_only_blocks_of_a_very_large_array_are_read(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 8)
    monkeypatch.setattr(arrays, "MOST_BYTES", 32)
    zeros = arrays.describe_values(np.zeros(16))
    assert [at for at in range(16) if arrays.describe_values(np.eye(16)[at]) != zeros] == [
        0,
        4,
        8,
        12,
    ]


def test_going_on_regardless_takes_the_saved_model_and_the_new_settings(path):
    model, history = run(None, 2, data=[(X, Y)], **frozen("layers.0"))
    optimisers.adjust(optimisers.thaw(history.state), lr=0.5)
    run(None, 1, model=model, data=[(X, -Y)], optimiser=history.state)

    run(path, 2, data=[(X, Y)], **frozen("layers.0"))
    assert_same(run(path, 3, data=[(X, -Y)], optimiser=Adam(0.5), resume="file")[0], model)


def test_what_does_not_bear_on_the_result_may_differ(path):
    def watched(log, fail_at, config):
        def loss(model, x, y):
            log.append(None)
            if len(log) == fail_at:
                raise KeyboardInterrupt
            return config.scale * nn.losses.mse(model(x), y)

        return loss

    log = []
    with pytest.raises(KeyboardInterrupt):
        run(path, 2, loss=watched(log, 4, Namespace(scale=1, epochs=2)))
    options = {"model": build(None), "validation": [(X, Y)], "data": batches(np.asfortranarray(X))}
    model, _ = run(path, 3, loss=watched(log[:1], None, Namespace(scale=1, epochs=3)), **options)
    assert_same(model, run(None, 3)[0])


def test_what_the_run_itself_changes_is_no_difference(path):
    def anneal(model, history):
        config.scale = 1 / (1 + history.epochs)

    config, samples = Namespace(scale=1.0), Samples(X)
    for epochs in (1, 2):
        data = DataLoader(samples, 4)
        _, history = run(path, epochs, loss=configured(config), data=data, callbacks=[anneal])
    assert (history.epochs, samples.reads) == (2, 16)


def test_resuming_says_so(path, capsys):
    for epochs, news in [(1, ""), (2, f"Resuming the run in {path} after 1 epoch.\n")]:
        run(path, epochs)
        assert capsys.readouterr() == ("", news)
    run(path, 2)
    assert "already holds 2 epochs, so there is nothing to train" in capsys.readouterr().err


def test_text_that_the_loss_encloses_is_not_written_out(path):
    password = "open sesame"
    run(path, 1, loss=lambda model, x, y: len(password) * loss(model, x, y))
    assert b"sesame" not in path.read_bytes()


def two_stages(path, change, epochs=4):
    options = frozen("layers.0") | {"data": batches()}
    run(path, 2, **options)
    change(options["optimiser"], options["model"])
    return run(path, epochs if path else epochs - 2, **options)[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda state, model: optimisers.thaw(state),
        lambda state, model: optimisers.freeze(state, "layers.2.bias"),
        lambda state, model: optimisers.adjust(state, lr=0.5, betas=(0.5, 0.5)),
        lambda state, model: optimisers.adjust(state, lr=schedules.Exponential(0.5, 0.5)),
        lambda state, model: nn.testmode(model),
    ],
)
def test_a_change_between_two_calls_holds(path, change):
    assert_same(two_stages(path, change), two_stages(None, change))


def test_a_program_of_two_stages_resumes_in_the_second(path):
    def change(state, model):
        optimisers.adjust(optimisers.thaw(state), lr=0.5)

    two_stages(path, change, epochs=3)
    assert_same(two_stages(path, change), two_stages(None, change))


def by_fit(model, state):
    run(None, 1, model=model, optimiser=state)
    return {"model": model, "optimiser": state}


def by_another_optimiser(model, state):
    return {"model": run(None, 1, model=model)[0]}


def by_hand(model, state):
    model[0].weight = model[0].weight + 1
    return {"model": model}


def in_a_copy(model, state):
    return by_hand(copy.deepcopy(model), state)


def by_update(model, state):
    state, model = optimisers.update(state, model, model)
    return {"model": model, "optimiser": state}


def apart_from_the_file(model, state):
    return {"model": run(None, 5)[0]}


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    "further", [by_fit, by_another_optimiser, by_hand, in_a_copy, by_update, apart_from_the_file]
)
def test_a_model_that_was_trained_further_is_not_rolled_back(path, further, is_loaded):
    model, history = run(path, 2)
    if is_loaded:
        model = train.load(path, build(1), history.state)
    options = further(model, history.state)
    newer, before = copy.deepcopy(options["model"]), path.read_bytes()
    with pytest.raises(CheckpointError, match=r'newer work in memory.*resume="memory"'):
        run(path, 3, **options)
    assert path.read_bytes() == before
    assert_same(run(path, 2, **options, resume="memory")[0], newer)
    assert_same(run(path, 2, **options, resume="file")[0], run(None, 2)[0])


@pytest.mark.parametrize("unused", [0, 2**16])
@pytest.mark.parametrize("start", [lambda: 0.0, lambda: np.zeros(())])
def test_going_on_from_memory_keeps_the_model_and_the_saved_history(path, start, unused):
    model = {"w": start()} | ({"unused": np.zeros(unused)} if unused else {})
    options = {"loss": lambda m, x: -m["w"], "data": [0], "optimiser": optimisers.Descent(1.0)}
    run(path, 2, model=model, **options)
    model["w"] += 10
    with pytest.raises(CheckpointError, match="the model has changed since it was saved"):
        run(path, 3, model=model, **options)
    assert run(path, 3, model=model, **options, resume="memory")[1].loss == [0, -1, -12]


def test_a_dict_is_known_after_its_arrays_are_replaced(path):
    model = {"w": np.zeros(1)}
    options = {"loss": lambda m, x: m["w"].sum(), "model": model, "data": [0]}
    run(path, 1, **options)
    model["w"] = model["w"] - 1
    with pytest.raises(CheckpointError, match="the model has changed since it was saved"):
        run(path, 2, **options)


def test_a_large_model_is_not_kept_alive(path):
    model = {"w": np.zeros(2**16)}
    run(path, 1, loss=lambda m, x: m["w"].sum(), model=model, data=[0], backend="tracker")
    weight = weakref.ref(model["w"])
    del model
    gc.collect()
    assert weight() is None


def test_a_new_head_on_the_same_frozen_body_is_a_fresh_start(path):
    def start():
        options = frozen("layers.0")
        options["model"][2].weight[...] = np.random.default_rng().normal(size=(3, 1))
        return options

    saved, _ = run(path, 2, **start())
    assert_same(run(path, 2, **start())[0], saved)


@pytest.mark.parametrize("make", [scaled, Penalised, with_terms])
def test_another_version_of_python_compares_the_source(path, monkeypatch, make):
    run(path, 1, loss=make(1.0))
    monkeypatch.setattr(code, "sys", Namespace(version_info=(3, 99)))
    monkeypatch.setattr(code, "_checksum", lambda code: 0)
    with pytest.raises(CheckpointError, match="loss was"):
        run(path, 2, loss=lambda model, x, y: np.sum((model(x) + y) ** 2))
    assert run(path, 2, loss=make(1.0))[1].epochs == 2


def test_a_model_that_an_earlier_stage_trained_is_resumed(path):
    saved, _ = run(path, 2, model=run(None, 1, model=build(None))[0])
    assert_same(run(path, 2, model=run(None, 1, model=build(None))[0])[0], saved)


def test_after_ctrl_c_the_same_call_goes_on_to_the_same_bits(path):
    def halve(model, history):
        optimisers.adjust(history.state, lr=0.1 / 2**history.epochs)
        if history.epochs == 2 and interrupts:
            raise interrupts.pop()

    interrupts, options = [KeyboardInterrupt], frozen("layers.2.bias") | {"data": batches()}
    with pytest.raises(KeyboardInterrupt):
        run(path, 3, **options, callbacks=[halve])
    resumed, _ = run(path, 3, **options, callbacks=[halve])
    assert_same(resumed, run(None, 3, **frozen("layers.2.bias"), callbacks=[halve])[0])


def stopping(patience):
    return EarlyStopping(patience, "loss", min_change=9.0, restore_best=True)


@pytest.mark.parametrize(
    ("callbacks", "epochs"), [([stopping(1)], 2), ([], 6), ([print], 6), ([stopping(3)], 4)]
)
def test_an_early_stop_holds_for_as_long_as_its_callback_does(path, callbacks, epochs):
    model, history = run(path, 6, callbacks=[print, stopping(1)])
    assert history.epochs == 2
    _, history = run(path, 6, model=model, callbacks=callbacks)
    assert (history.stopped, history.loss) == (epochs < 6, run(None, epochs)[1].loss)


PROGRAM = """
import sys
import numpy as np
from plait import optimisers, train

model, kinds = {"w": np.random.default_rng().normal(size=2)}, {"a", "b", "c", "d"}
names = np.array(["a", object()], object)

class Samples:
    def __len__(self):
        return 4

    def __getitem__(self, at):
        return np.random.default_rng().normal(size=2)

def loss(line, x, rng):
    scale = sum(kind in {"a", "b", "y", "z"} for kind in kinds) + len(model) + len(names)
    return scale * np.sum(x * line["w"]) * rng.random()

data, rule = train.DataLoader(Samples(), 2, shuffle=True), optimisers.Rprop()
options = {"rng": np.random.default_rng(), "backend": "tracker", "checkpoint": sys.argv[1]}
train.fit(loss, model, data, rule, epochs=int(sys.argv[2]), **options)
"""


def test_the_same_run_is_known_in_a_new_process_wherever_its_source_is(path):
    for epochs in (1, 2):
        program = path.with_name(f"program_{epochs}.py")
        program.write_text("# A comment.\n" * epochs + PROGRAM)
        command = [sys.executable, program, path, str(epochs)]
        environment = os.environ | {"PYTHONHASHSEED": str(epochs)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    assert "after 1 epoch" in result.stderr
