import math
from functools import partial

import numpy as np
import pytest

from plait import nn
from plait.nn import init

RANDOM = [
    init.glorot_normal,
    init.glorot_uniform,
    init.kaiming_normal,
    init.kaiming_uniform,
    init.lecun_normal,
    init.normal,
    init.orthogonal,
    init.truncated_normal,
    init.uniform,
    partial(init.sparse, sparsity=0.5),
]


@pytest.mark.parametrize("initialiser", RANDOM)
def test_a_seed_decides_a_layers_weights(initialiser):
    first, again, other = (nn.Dense(5, 4, init=initialiser, rng=seed).weight for seed in (0, 0, 1))
    assert first.shape == (5, 4) and first.dtype == np.float32
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize(
    ("initialiser", "variance"),
    [
        (init.glorot_uniform, 2 / (360 + 900)),
        (init.glorot_normal, 2 / (360 + 900)),
        (init.kaiming_uniform, 2 / 360),
        (init.kaiming_normal, 2 / 360),
        (init.lecun_normal, 1 / 360),
        (partial(init.glorot_uniform, gain=3), 18 / (360 + 900)),
        (partial(init.kaiming_normal, gain=1), 1 / 360),
    ],
)
def test_variance_counts_the_kernel_among_the_fans(initialiser, variance):
    values = initialiser(0, (3, 3, 40, 100))
    assert values.var() == pytest.approx(variance, rel=0.03)
    assert abs(values.mean()) < 0.02 * math.sqrt(variance)


@pytest.mark.parametrize(
    ("low", "high"), [(-2, 2), (-0.1, 1.5), (0.5, 4), (9, np.inf), (-12, -11.9), (-np.inf, -1)]
)
def test_truncated_normal_has_the_right_mean_in_any_range(low, high):
    values = (
        init.truncated_normal(0, (40_000,), mean=1, std=2, low=1 + 2 * low, high=1 + 2 * high) - 1
    ) / 2
    near, far = (low, high) if high > 0 else (-high, -low)
    mass = (math.erfc(near / math.sqrt(2)) - math.erfc(far / math.sqrt(2))) / 2
    mean = (math.exp(-(low**2) / 2) - math.exp(-(high**2) / 2)) / math.sqrt(2 * math.pi) / mass
    assert low <= values.min() and values.max() <= high
    assert values.mean() == pytest.approx(mean, abs=0.02 * values.std())


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (2, 2, 3, 5)])
def test_orthogonal_has_equal_singular_values(shape):
    values = init.orthogonal(0, shape, gain=2)
    assert values.shape == shape
    np.testing.assert_allclose(np.linalg.svdvals(values.reshape(-1, shape[-1])), 2)


def test_orthogonal_favours_no_sign():
    corners = [init.orthogonal(seed, (3, 3))[0, 0] for seed in range(200)]
    assert abs(np.mean(np.sign(corners))) < 0.2


def test_sparse_zeros_different_weights_for_each_input():
    is_zero = init.sparse(0, (50, 100), sparsity=0.07) == 0
    assert (is_zero.sum(axis=1) == 7).all()
    assert is_zero.sum(axis=0).max() < 15


def test_identity_makes_layers_pass_their_input_on():
    x = np.random.default_rng(0).normal(size=(2, 5, 5, 3)).astype(np.float32)
    for size in 1, 2, 3:
        layer = nn.Conv((size, size), 3, 3, padding="same", init=init.identity, bias=init.identity)
        np.testing.assert_array_equal(layer(x), x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: init.orthogonal(0, (3,)), "orthogonal makes weights with at least two axes"),
        (lambda: init.sparse(0, (3, 3), sparsity=2), "between 0 and 1"),
        (lambda: init.truncated_normal(0, (3,), low=1, high=1), "low < high"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
