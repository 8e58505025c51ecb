"""Frozen parameters in a loop of one's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plait import ad, optimisers, train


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
