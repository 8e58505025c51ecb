"""Sums of very many terms, whose mean is far from zero, do not drift."""

import numpy as np
import pytest

from plait.nn._kernels import _cross_entropy, _dense, _normalisation, _pooling

from ..twins import check

LONG = 1_000_003


def pressures(*shape):
    return 1013 + 10 * np.random.default_rng(0).standard_normal(shape, np.float32)


def test_means_over_places_and_windows():
    check(_pooling.global_mean_pool, pressures(2, LONG, 3), tolerance=3e-7)
    check(_pooling.global_mean_pool, pressures(3, 700, 70), tolerance=3e-7)
    check(_pooling.mean_pool, pressures(1, 50_000, 2), (50_000,), (1,), ((0, 0),), tolerance=3e-7)


@pytest.mark.parametrize("extreme", [np.inf, np.nan])
def test_a_long_sum_keeps_what_is_not_finite(extreme):
    x = pressures(1, 2000, 2)
    x[0, 5, 0] = extreme
    check(_pooling.mean_pool, x, (2000,), (1,), ((0, 0),))


def test_sums_along_a_row():
    x, scale = pressures(2, LONG), np.ones(LONG, np.float32)
    check(_normalisation.layer_norm, x, scale, None, 1e-5, True, tolerance=4e-6)
    dy = (x[::-1] - 1000) / 10
    check(_normalisation.layer_norm_gradient, dy, x, scale, 1e-5, True, tolerance=4e-6)
    logits = np.full((1, LONG), -2.3, np.float32)
    logits[0, 0] = 0
    check(_cross_entropy.cross_entropy, logits, np.array([0]), tolerance=3e-7)


def test_sums_down_columns():
    tenths, ones = np.full((4 * LONG, 2), 0.1, np.float32), np.ones(2, np.float32)
    check(_dense.bias_activation_gradient, tenths, None, None, "identity", tolerance=3e-6)
    x = pressures(*tenths.shape)
    check(_normalisation.channel_moments, x, tolerance=3e-7)
    operands = x, 1000 * ones, ones, ones, None, 1e-5, "identity", False
    check(_normalisation.batch_norm_gradient, tenths, *operands, tolerance=3e-6)
