"""Loaders, fit and checkpoints, and what a whole step asks of the host."""

import copy
import shutil

import numpy as np
import pytest

from plait import ad, devices, functors, nn, optimisers, tracker, train

from ..twins import assert_same, each_engine, on_both
from .siblings import module_of


def loss(model, x, labels):
    return nn.losses.logit_cross_entropy(model(x), labels)


def images(rng, *extra):
    model = nn.Chain(
        nn.Conv((3, 3), 1, 4, padding=1, bias=False, rng=rng),
        nn.BatchNorm(4, nn.relu),
        nn.MaxPool((2, 2)),
        nn.flatten,
        *extra,
        nn.Dense(16, 3, rng=rng),
    )
    return model, rng.standard_normal((12, 4, 4, 1), np.float32), rng.integers(3, size=12)


def text(rng, *extra):
    model = nn.Chain(
        nn.Embedding(7, 4, rng=rng),
        nn.TransformerBlock(4, 2, 8, causal=True, rng=rng),
        nn.LSTM(4, 4, rng=rng),
        *extra,
        nn.Dense(4, 7, rng=rng),
    )
    return model, *rng.integers(7, size=(2, 12, 5))


each_problem = pytest.mark.parametrize("problem", [images, text])


def fit(model, x, labels, **options):
    loader = train.DataLoader((x, labels), 5, shuffle=True, rng=0)
    rule = optimisers.chain(optimisers.ClipNorm(1.0), optimisers.Momentum(0.1))
    return train.fit(loss, model, loader, rule, progress=False, **options)


@each_engine
@each_problem
def test_fit_ends_with_the_weights_that_it_does_on_the_host(problem, engine, rng):
    on_both(lambda *run: fit(*run, epochs=2, backend=engine).state.arrays(), *problem(rng))


@each_engine
@each_problem
def test_an_epoch_of_fit_waits_only_for_its_losses_and_counts(problem, engine, rng, traffic):
    fit(*devices.gpu(problem(rng, nn.Dropout(0.1))), backend=engine)
    assert traffic == {"waits": 2, "copies": 2}


@each_engine
@each_problem
def test_a_step_written_by_hand_waits_once(problem, engine, rng, traffic):
    model, *batch = devices.gpu(problem(rng, nn.Dropout(0.1)))
    state = optimisers.setup(optimisers.AdamW(), model)
    optimisers.step(state, model, ad.grad(loss, backend=engine)(model, *batch))
    assert traffic == {"waits": 1}


@each_engine
@pytest.mark.parametrize("wrong", [-1, 7])
@pytest.mark.parametrize(("spoilt", "words"), [(0, r"layers\.0 \(Embedding"), (1, r"target\[")])
def test_an_id_or_label_out_of_range_is_an_error(spoilt, words, wrong, engine, rng):
    host, *batch = text(rng)
    batch[spoilt][:, 2] = wrong
    model, batch = devices.gpu((host, batch))
    calls = [loss, ad.grad(loss, backend=engine), lambda *run: fit(*run, backend=engine)]
    for call in calls:
        with pytest.raises(IndexError, match=words) as caught:
            call(model, *batch)
        assert f" {wrong}" in str(caught.value)
    assert_same(model, host)
    ad.grad(loss, backend=engine)(*devices.gpu(text(rng)))  # The failed check is not held over.


@each_engine
def test_a_loss_that_is_not_finite_leaves_the_model_alone(engine, rng):
    host, x, labels = images(rng)
    model = devices.gpu(host)
    with pytest.raises(train.NonFiniteError):
        fit(model, *devices.gpu((x * np.nan, labels)), backend=engine)
    assert_same(model, host)


def test_the_implicit_style(rng):
    def step(model, x, labels):
        model = tracker.track(model)
        grads = tracker.gradient(lambda: loss(model, x, labels), tracker.Params(model))
        optimisers.step(optimisers.setup(optimisers.Momentum(0.1), model), model, grads)
        return copy.deepcopy(functors.fmap(devices.unwrap, model))

    on_both(step, *images(rng))


def test_a_model_moves_both_ways_with_its_ties_and_absent_biases(rng):
    layer = nn.Dense(3, 3, bias=False, rng=rng)
    moved = devices.gpu(tracker.track([layer, layer]))
    assert devices.device_of(moved) == "gpu"
    for model in (moved, devices.cpu(moved)):
        assert model[0].weight is model[1].weight
        assert model[0].bias is None
        assert len(tracker.Params(model)) == 1
    np.testing.assert_array_equal(devices.unwrap(model[0].weight), layer.weight)


@pytest.mark.parametrize(("source", "target"), [("gpu", "cpu"), ("cpu", "gpu"), ("gpu", "gpu")])
def test_a_checkpoint_loads_on_either_device(source, target, rng, tmp_path):
    model, *data = devices.to(images(rng), source)
    state = fit(model, *data).state
    train.save(tmp_path / "saved", model, state)
    other, *data = devices.to(images(rng), target)
    other_state = fit(other, *data).state
    train.load(tmp_path / "saved", other, other_state)
    assert devices.device_of((other, other_state)) == target
    found, expected = (other, other_state.arrays()), (model, state.arrays())
    assert_same(devices.gpu(found), devices.cpu(expected))

    fresh = devices.to(images(rng)[0], target)
    nn.load_state(fresh, nn.state(model))
    assert devices.device_of(fresh) == target
    assert_same(devices.gpu(fresh), devices.cpu(model))


def test_a_resumed_run_draws_the_same_masks(tmp_path):
    def run(epochs, **options):
        model, *data = devices.gpu(images(np.random.default_rng(0), nn.Dropout(0.5, rng=0)))
        fit(model, *data, epochs=epochs, **options)
        return nn.state(model)

    run(1, checkpoint=tmp_path / "run")
    assert_same(run(2, checkpoint=tmp_path / "run"), devices.cpu(run(2)))


def test_a_checkpoint_of_version_1_resumes_on_the_gpu(tmp_path, monkeypatch):
    def fit_there(loss, model, *arguments, fit=train.fit, **options):
        model.update(devices.gpu(model))
        return fit(lambda m, x, rng: loss(m, devices.gpu(x), rng), model, *arguments, **options)

    version_1 = module_of("train", "test_version_1")
    expected, unbroken = version_1.run(None)
    monkeypatch.setattr(train, "fit", fit_there)
    path = shutil.copy(version_1.DATA / "version-1-interrupted.safetensors", tmp_path)
    model, history = version_1.run(path)
    assert devices.device_of(model) == "gpu"
    np.testing.assert_equal(devices.cpu(nn.state(model)), nn.state(expected))
    assert (history.curves, history.state.record()) == (unbroken.curves, unbroken.state.record())


def test_evaluation(rng):
    on_both(lambda model, *data: train.evaluate({"loss": loss}, model, [data]), *images(rng))


@each_engine
@pytest.mark.parametrize(
    ("left_behind", "words"),
    [
        ("input", r"layers\.0\.weight is on the gpu"),
        ("bias", r"layers\.4\.bias is on the cpu"),
        ("labels", "the target or weight is on the cpu"),
    ],
)
def test_mixed_devices_name_the_leaf(left_behind, words, engine, rng):
    host = images(rng)
    model, x, labels = devices.gpu(host)
    if left_behind == "bias":
        model.layers[4].bias = host[0].layers[4].bias
    batch = host[1] if left_behind == "input" else x, host[2] if left_behind == "labels" else labels
    for call in (loss, ad.grad(loss, backend=engine)):
        with pytest.raises(devices.DeviceError, match=words):
            call(model, *batch)


@pytest.mark.parametrize("layer", [nn.Scale(4), nn.GroupNorm(4, 2), nn.TransformerBlock(4, 2, 4)])
def test_a_model_left_on_the_host_is_named(layer):
    with pytest.raises(devices.DeviceError, match=r"layers\.1\.\S+ is on the cpu"):
        nn.Chain(nn.relu, layer)(devices.gpu(np.ones((2, 3, 4), np.float32)))


@each_engine
def test_a_loss_may_move_its_own_batch(engine, rng):
    def moving_loss(model, *batch):
        return loss(model, *devices.gpu(batch))

    model, *batch = images(rng)
    found = ad.grad(moving_loss, backend=engine)(devices.gpu(model), *batch)
    assert_same(found, ad.grad(loss)(model, *batch))
