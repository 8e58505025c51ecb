"""Arithmetic on models compiles, so an inner step of meta-learning does."""

import numpy as np
import pytest

from plait import ad, functors, nn
from plait.cached import Declined, build_rrule

X = np.random.default_rng(0).normal(size=(5, 2))


def error(model, x):
    return nn.losses.mse(model(x), np.sin(x))


def adapted_error(model, x):
    for _ in range(2):
        gradient = ad.grad(error)(model, x)
        model = functors.fmap_trainables(lambda w, dw: w - 0.1 * dw, model, gradient)
    return error(model, x[::-1] + 1)


def blended(first, second):
    blend = functors.fmap_trainables(lambda a, b: a * np.sin(b), first, second)
    return np.sum(blend["w"][blend["ids"]]) * blend["rate"] * blend["count"]


def network():
    options = {"dtype": np.float64, "rng": 0}
    first = nn.Dense(2, 3, np.tanh, **options)
    last = nn.Dense(3, 2, bias=False, **options)
    return nn.Chain(first, last)


def parameters(**changes):
    return {"w": X[:, 0].copy(), "ids": np.array([1, 1]), "rate": 0.3, "count": 2, **changes}


def assert_as_tracker(f, make, other):
    value, gradient = build_rrule(f, make(), other, argnums=0, native=True).value_and_grad(
        make(), other
    )
    expected = ad.value_and_grad(f, backend="tracker")(make(), other)
    for pair in zip(*map(functors.trainables, [(value, gradient), expected]), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-9)


def test_inner_steps_on_a_network():
    assert_as_tracker(adapted_error, network, X)


def penalty(model, scale):
    weights = enumerate(functors.trainables(model), 1)
    return scale * sum(place * np.sum(w**2) for place, w in weights)


@pytest.mark.parametrize("make", [network, parameters])
def test_a_penalty_on_every_parameter(make):
    assert_as_tracker(penalty, make, 0.1)


def test_a_penalty_counts_a_tied_parameter_once_after_it_is_compiled():
    derived, w = build_rrule(penalty, [X[0], X[1]], 1.0), np.ones(2)
    compiled = build_rrule(penalty, [X[0], X[1]], 1.0, native=True)
    assert derived.value_and_grad([w, w], 1.0)[0] == 2
    assert compiled.value_and_grad([w, w.copy()], 1.0)[0] == 6
    with pytest.raises(Declined, match="one array twice"):
        compiled.value_and_grad([w, w], 1.0)


def test_only_leaves_that_train_are_mapped():
    assert_as_tracker(blended, parameters, parameters(ids=None, count=None, rate=2.0))


@pytest.mark.parametrize("other", [parameters(rate=None), parameters(extra=1.0), 2.0])
def test_trees_that_do_not_pair_off_are_left_to_the_general_tier(other):
    with pytest.raises(Declined, match="same parameters"):
        build_rrule(blended, parameters(), other, argnums=0, native=True)


def test_tied_parameters_are_left_to_the_general_tier():
    shared = X[:, 0].copy()
    with pytest.raises(Declined, match="one array twice"):
        build_rrule(blended, *[parameters(w=shared, again=shared)] * 2, argnums=0, native=True)
