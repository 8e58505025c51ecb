"""``ufunc.at`` and ``reduceat`` are compiled, and treat ties as the general tier does."""

import numpy as np
import pytest

from .comparing import assert_tiers_agree

TARGETS = np.array([2, 0, 2, -1, 0, 2])


def scattered(x):
    high, low = np.full((4, 3), -1.0), x[:4] * 2
    np.maximum.at(high, TARGETS, x)
    np.minimum.at(low, (TARGETS, TARGETS), x[:, 1])
    return np.sum(np.sin(high + 2 * low) * np.arange(1, 4))


def segmented(x, starts):
    rows = np.maximum.reduceat(x, starts) + np.sin(np.add.reduceat(x, starts, axis=0))
    return np.sum(rows**2) + np.sum(np.cos(np.minimum.reduceat(x.T, starts, -1)) * starts)


def values(has_ties):
    x = np.random.default_rng(0).normal(size=(6, 3))
    return np.sign(x) if has_ties else x


@pytest.mark.parametrize("has_ties", [False, True])
def test_at(has_ties):
    assert_tiers_agree(scattered, values(has_ties))


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("starts", [[0, 3, 4], [1, 1, 5, 2, 0]])
def test_reduceat(starts, has_ties):
    assert_tiers_agree(segmented, values(has_ties), np.array(starts))


def test_at_subtracts_and_multiplies():
    def f(x):
        y = x[:4] * 2
        np.subtract.at(y, TARGETS, x)
        np.multiply.at(y, TARGETS, x)
        return np.sum(np.sin(y))

    assert_tiers_agree(f, values(has_ties=False))


def test_a_diagonal_is_filled_from_a_vector():
    def f(x):
        rates = x[:3] * 1.0
        np.fill_diagonal(rates, -rates.sum(axis=1))
        return np.sum(np.sin(rates))

    assert_tiers_agree(f, values(has_ties=False))
