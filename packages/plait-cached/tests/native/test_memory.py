"""Compiled code keeps within `Cached(memory=...)`."""

import numpy as np
import pytest

from plait import ad, functors
from plait.cached import Cached
from plait.compiler._runtime import workspace

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, normal


def relaxes(rates, steps):
    u = np.linspace(0, 1, len(rates))
    for _ in range(steps):
        u = u + 0.01 * np.sin(rates * u[::-1])
    return u @ u


def in_two_long_stages(rates, steps):
    total, stage = 0.0, 0
    while stage < 2:
        total, stage = total + relaxes(rates + total / 1e4, steps // 2), stage + 1
    return total


@pytest.fixture
def sizes(monkeypatch):
    """Those of the workspaces that are made."""
    made, make = [], workspace.Workspace.__init__
    monkeypatch.setattr(
        workspace.Workspace, "__init__", lambda self, size: made.append(size) or make(self, size)
    )
    return made


@pytest.mark.parametrize("f", [relaxes, in_two_long_stages])
def test_a_long_loop_keeps_within_the_limit(f, sizes):
    rates, steps = normal(100), 3000  # Every step together is 2.4 MB or more.
    found = ad.value_and_grad(f, backend=Cached(memory=4e5))(rates, steps)
    assert 0 < max(sizes) <= 4e5
    assert_trees_close(found, ad.value_and_grad(f, backend=GENERAL)(rates, steps))


def test_a_limit_that_cannot_be_kept_still_gives_the_gradient():
    def f(x):
        return np.sum(np.sin(np.outer(x, x) + 1) @ x)

    x, small = normal(100), Cached(native=True, memory=1)
    expected = ad.grad(f, backend=GENERAL)(x)
    assert_trees_close(ad.grad(f, backend=small)(x), expected)
    assert_trees_close(ad.vjp(f, x, backend=small)[1](1.0)[0], expected)


@pytest.mark.parametrize("memory", [0, -1e9, "2 GB", True, np.nan])
def test_a_limit_must_be_a_number_of_bytes(memory):
    with pytest.raises(ValueError, match="number of bytes"):
        Cached(memory=memory)


@functors.functor
class Layer:
    def __init__(self, w):
        self.w = w

    def __call__(self, x):
        return np.tanh(self.w * x)


def test_a_checkpointed_function_or_layer_is_compiled():
    step = ad.checkpoint(lambda x, *, by: np.sin(x * by))
    assert_tiers_agree(lambda x: np.sum(step(step(x, by=x), by=2.0)), normal(3))
    assert_tiers_agree(
        lambda layer, x: np.sum(layer(x)), ad.checkpoint(Layer(normal(3))), normal(3)
    )


def test_a_checkpoint_that_is_made_where_it_is_called_is_compiled():
    def f(layer, x):
        for _ in range(3):
            x = ad.checkpoint(lambda y: np.sin(y) * x)(ad.checkpoint(layer)(x))  # noqa: B023
        return np.sum(ad.checkpoint(np.tanh)(x))

    assert_tiers_agree(f, Layer(normal(3)), normal(3))
