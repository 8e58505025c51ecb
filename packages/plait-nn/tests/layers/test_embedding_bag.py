import numpy as np
import pytest

from plait import ad, nn
from plait.tracker import Tracker

TABLE = np.random.default_rng(0).normal(size=(5, 3))
BAGS = [[0, 2, 2], [], [4], [1, 0]]

each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "max"])


def make(reduction="mean", table=TABLE):
    return nn.EmbeddingBag(5, 3, reduction, init=table, dtype=table.dtype)


def loss(layer):
    return np.sum(np.sin(layer(BAGS)))


@each_reduction
def test_every_way_of_giving_bags_agrees_with_a_loop(reduction):
    layer, pool = make(reduction), getattr(np, reduction)
    expected = [pool(TABLE[bag], axis=0) if bag else np.zeros(3) for bag in BAGS]
    np.testing.assert_allclose(layer(BAGS), expected)
    np.testing.assert_allclose(layer(tuple(BAGS)), expected)
    np.testing.assert_allclose(layer(np.array([0, 2, 2, 4, 1, 0]), [0, 3, 3, 4]), expected)
    for ids in np.array([3, 1]), np.arange(12).reshape(2, 2, 3) % 5:
        np.testing.assert_allclose(layer(ids), pool(TABLE[ids], axis=-2), strict=True)
    np.testing.assert_array_equal(layer([[], []]), np.zeros((2, 3)))


@each_reduction
def test_gradients_match_finite_differences(reduction, backend):
    found = ad.grad(loss, backend=backend)(make(reduction)).weight
    expected = ad.grad(loss, backend=ad.FiniteDiff())(make(reduction)).weight
    np.testing.assert_allclose(found, expected, atol=1e-7)


@each_reduction
def test_second_derivatives_match_finite_differences(reduction):
    gradient, v = ad.grad(loss, backend=Tracker()), np.cos(TABLE)
    found = ad.grad(lambda layer: np.sum(gradient(layer).weight * v), backend=Tracker())(
        make(reduction)
    )
    up, down = (gradient(make(reduction, TABLE + step * v)).weight for step in (1e-6, -1e-6))
    np.testing.assert_allclose(found.weight, (up - down) / 2e-6, atol=1e-7)


def test_the_maximum_passes_nan_on():
    table = np.where(np.arange(5)[:, None] == 2, np.nan, TABLE)
    assert np.isnan(make("max", table)(BAGS)[:, 0]).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("ids", "offsets", "message"),
    [
        ([[0], [5]], None, "ids from 0 to 4, and got 5"),
        ([[0], [-1]], None, "ids from 0 to 4, and got -1"),
        ([0, 1, 2], [1, 2], "offsets that start at 0"),
        ([0, 1, 2], [0, 2, 1], "never fall"),
        ([0, 1, 2], [0, 4], "offsets from 0 to 3, and got 4"),
        ([0, 1], [], "one for each bag"),
        ([[0, 1]], [0], "a vector with offsets"),
    ],
)
def test_bad_bags_are_refused(ids, offsets, message):
    with pytest.raises(ValueError, match=rf"EmbeddingBag\(5, 3\) needs .*{message}"):
        make()(ids, offsets)
