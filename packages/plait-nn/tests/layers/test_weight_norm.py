import numpy as np
import pytest

from plait import ad, functors, nn
from plait.tracker import Tracker

X = np.random.default_rng(0).normal(size=(2, 5, 3))

each_layer = pytest.mark.parametrize(
    ("inner", "name"),
    [
        (nn.Dense(3, 4, nn.tanh, rng=0, dtype=float), "weight"),
        (nn.Conv((2,), 3, 4, bias=False, rng=0, dtype=float), "weight"),
        (nn.GRU(3, 2, rng=0, dtype=float), "hidden_weight"),
    ],
)


def loss(layer):
    return np.sum(np.sin(layer(X)))


def assert_close(found, expected):
    for pair in zip(functors.trainables(found), functors.trainables(expected), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-6)


@each_layer
def test_it_starts_as_its_layer_and_ignores_the_length_of_the_weight(inner, name):
    layer = nn.WeightNorm(inner, name)
    np.testing.assert_allclose(layer(X), inner(X))
    longer = functors.fmap(lambda leaf: 3 * leaf if leaf is getattr(inner, name) else leaf, layer)
    np.testing.assert_allclose(longer(X), inner(X))


@each_layer
def test_gradients_match_finite_differences(inner, name, backend):
    layer = nn.WeightNorm(inner, name)
    assert_close(
        ad.grad(loss, backend=backend)(layer), ad.grad(loss, backend=ad.FiniteDiff())(layer)
    )


@each_layer
def test_a_gradient_penalty_matches_finite_differences(inner, name):
    def penalty(layer):
        return np.sum(ad.grad(loss, backend=Tracker())(layer).scale ** 2)

    layer = nn.WeightNorm(inner, name)
    assert_close(
        ad.grad(penalty, backend=Tracker())(layer), ad.grad(penalty, backend=ad.FiniteDiff())(layer)
    )


def test_a_weight_that_is_absent_or_zero_is_refused():
    with pytest.raises(ValueError, match="Dense has none named 'bias'"):
        nn.WeightNorm(nn.Dense(2, 2, bias=False), "bias")
    with pytest.raises(ValueError, match="has no direction"):
        nn.WeightNorm(nn.Dense(2, 2, init=nn.init.zeros))
