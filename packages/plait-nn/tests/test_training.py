"""Whole models, from a gradient to an update."""

import subprocess
import sys

import numpy as np
import pytest

from plait import ad, devices, functors, nn, optimisers, tracker
from plait.nn._kernels import _conv, _dense


def test_a_step_on_one_image_lowers_the_loss(backend, rng):
    model = nn.Chain(
        nn.Conv((3, 3), 3, 5, padding=1, bias=False, rng=rng),
        nn.BatchNorm(5, nn.relu),
        nn.Conv((3, 3), 5, 3, stride=16, rng=rng),
    )
    image = rng.random((1, 224, 224, 3), np.float32)
    value_and_grad = ad.value_and_grad(lambda model: np.mean(model(image) ** 2), backend=backend)

    before, grads = value_and_grad(model)
    optimisers.step(optimisers.setup(optimisers.Adam(), model), model, grads)

    assert value_and_grad(model)[0] < before
    assert type(model[1].running_mean) is np.ndarray
    assert model[1].running_mean.all()
    assert {array.dtype for array in nn.state(model).values()} == {np.dtype(np.float32)}


def test_tied_weights_get_one_summed_gradient_and_one_update(backend):
    model = nn.Chain(nn.Dense(1, 1, init=[[3]]), nn.Dense(1, 1))
    model[1].weight = model[0].weight

    grads = ad.grad(lambda model: np.sum(model([1])), backend=backend)(model)
    optimisers.step(optimisers.setup(optimisers.Descent(0.25), model), model, grads)

    assert (grads[0].weight.item(), grads[1].weight) == (6, None)
    assert model[0].weight is model[1].weight
    np.testing.assert_array_equal(model[0].weight, np.array([[1.5]], np.float32), strict=True)


def test_a_loss_that_is_not_a_scalar_is_refused(backend):
    with pytest.raises((TypeError, ValueError), match=r"\(2,\)"):
        ad.grad(lambda layer: layer([1]), backend=backend)(nn.Dense(1, 2))


def test_the_implicit_style_gives_the_same_gradient(rng):
    model = nn.Chain(nn.Dense(3, 4, rng=rng), nn.BatchNorm(4, nn.relu), nn.Dense(4, 1, rng=rng))
    x, tracked = rng.standard_normal((8, 3), np.float32), tracker.track(model)
    explicit = ad.grad(lambda model: np.sum(model(x) ** 2))(model)
    implicit = tracker.gradient(lambda: np.sum(tracked(x) ** 2), tracker.Params(tracked))
    np.testing.assert_allclose(implicit[tracked[0].weight], explicit[0].weight, atol=1e-6)


def test_a_gradient_penalty_trains(rng):
    critic = nn.Chain(
        nn.Conv((3, 3), 1, 4, nn.gelu, rng=rng),
        nn.MaxPool((2, 2)),
        nn.flatten,
        nn.LayerNorm(16),
        nn.Dense(16, 1, rng=rng),
    )
    images = rng.standard_normal((4, 6, 6, 1), np.float32)

    def penalty(critic):
        slopes = ad.grad(lambda x: np.sum(critic(x)))(images)
        return np.mean((np.sum(slopes**2, axis=(1, 2, 3)) - 1) ** 2)

    state, before = optimisers.setup(optimisers.Adam(0.02), critic), penalty(critic)
    for _ in range(30):
        optimisers.step(state, critic, ad.grad(penalty, backend=tracker.Tracker())(critic))
    assert penalty(critic) < before / 10


@pytest.mark.parametrize(
    ("layer", "for_input", "for_weight"),
    [
        (nn.Dense(2, 2, rng=0), _dense.dense_input_gradient, _dense.dense_weight_gradient),
        (nn.Conv((2,), 2, 2, rng=0), _conv.conv_input_gradient, _conv.conv_weight_gradient),
        (nn.LSTM(2, 2, rng=0), _dense.dense_input_gradient, _dense.dense_weight_gradient),
    ],
    ids=["dense", "conv", "lstm"],
)
@pytest.mark.parametrize("argnums", [0, 1])
def test_no_gradient_is_computed_that_was_not_asked_for(
    layer, for_input, for_weight, argnums, backend, monkeypatch
):
    monkeypatch.setattr([for_input, for_weight][argnums], "portable", None)
    gradient = ad.grad(lambda layer, x: np.sum(layer(x)), argnums, backend=backend)
    with devices.portable():
        assert functors.trainables(gradient(layer, np.ones((1, 3, 2), np.float32)))[0].any()


def test_importing_nn_loads_no_engine_and_nothing_heavy():
    program = "import sys, plait.nn; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    heavy = {"scipy", "numba", "plait.ad", "plait.tracker", "plait.cached", "plait.cpu"}
    assert not heavy.intersection(output.stdout.decode().split())


def test_a_step_made_by_arithmetic_on_a_model_is_differentiated(backend):
    model = nn.Dense(1, 1, nn.relu, bias=False, init=[[2]], dtype=np.float64)

    def loss(model):
        return np.sum(model(np.ones(1)) ** 2)

    def loss_after_step(model, rate):
        return loss(
            functors.fmap_trainables(lambda w, g: w - rate * g, model, ad.grad(loss)(model))
        )

    grads, slope = ad.grad(loss_after_step, argnums=(0, 1), backend=backend)(model, 0.25)
    assert (grads.weight, slope) == (1, -8)  # The loss is (w * (1 - 2 * rate)) ** 2.
