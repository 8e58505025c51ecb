"""Frozen parameters in a loop of one's own."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plait import ad, optimisers, train
from plait.rules import GradientError


def loss(model, x):
    return np.sum(np.sin(x @ model["body"]) @ model["head"])


def test_each_call_passes_over_what_is_frozen_then(backend):
    model, x = {"body": np.eye(2), "head": np.ones(2)}, np.array([[1.0, 2.0]])
    state = optimisers.setup(optimisers.Adam(), model)
    gradient = train.value_and_grad(loss, state, backend=backend)
    assert_allclose(gradient(model, x)[1]["body"], x.T * np.cos(x))
    optimisers.freeze(state, "body")
    grads = gradient(model, x=x)[1]
    assert grads["body"] is None
    assert_allclose(grads["head"], np.sin(x[0]))
    with pytest.raises(ValueError, match="another model"):
        gradient({"head": np.ones(2)}, x)


def test_an_enclosing_gradient_sees_through_frozen_parameters(backend):
    model, x = {"body": np.eye(2), "head": np.ones(2)}, np.array([[1.0, 2.0]])
    state = optimisers.freeze(optimisers.setup(optimisers.Adam(), model), "body")

    def outer(model):
        return train.value_and_grad(loss, state)(model, x)[1]["head"].sum()

    assert_allclose(ad.grad(outer, backend=backend)(model)["body"], x.T * np.cos(x))


@pytest.fixture
def large():
    """A model with 37 MB of frozen parameters, and its state."""
    rng = np.random.default_rng(0)
    model = {"head": rng.random(1024), "body": rng.random((1024, 9 * 509))}
    state = optimisers.freeze(optimisers.setup(optimisers.Descent(), model), "body")
    return model, state


def through_the_body(model):
    return np.sum(model["head"] @ model["body"])


def test_large_frozen_parameters_are_not_copied(large, backend):
    model, state = large
    gradient = train.value_and_grad(through_the_body, state, backend=backend)
    assert_allclose(gradient(model)[1]["head"], model["body"].sum(axis=1))
    tracemalloc.start()
    gradient(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model["body"].nbytes / 4


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body.__setitem__((5, 7), 0.0),
        lambda body: body.__setitem__((-1, -1), 0.0),
        lambda body: body.__setitem__([0, 1], body[[1, 0]]),
        lambda body: np.negative(body, out=body),
        lambda body: body.__setitem__(..., body[::-1].copy()),
    ],
)
def test_a_write_to_a_large_frozen_parameter_is_refused_after_its_use(large, backend, change):
    model, state = large

    def before(model):
        change(model["body"])
        return through_the_body(model)

    def after(model):
        value = through_the_body(model)
        change(model["body"])
        return value

    grads = train.value_and_grad(before, state, backend=backend)(model)[1]
    assert_allclose(grads["head"], model["body"].sum(axis=1))
    model["body"] += 1
    with pytest.raises(GradientError, match="changed body after using it"):
        train.value_and_grad(after, state, backend=backend)(model)


def test_a_write_to_a_small_frozen_parameter_leaves_the_gradient_as_it_was(backend):
    def writing(model):
        value = through_the_body(model)
        model["body"][...] = 0
        return value

    model = {"head": np.ones(200), "body": np.ones((200, 300))}
    state = optimisers.freeze(optimisers.setup(optimisers.Descent(), model), "body")
    assert_allclose(train.value_and_grad(writing, state, backend=backend)(model)[1]["head"], 300)
