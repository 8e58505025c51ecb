"""In float32, a layer that sums very many terms agrees with itself in float64."""

import numpy as np
import pytest

from plait import ad, devices, functors, nn

IMAGE, TALL, WIDE = (1, 721, 1440, 2), (300_001, 2), (2, 300_001)
CASES = {
    "InstanceNorm": (nn.InstanceNorm(2), IMAGE),
    "GroupNorm": (nn.GroupNorm(2, 1), (2, 200_003, 2)),
    "BatchNorm": (nn.BatchNorm(2), TALL),
    "LayerNorm": (nn.LayerNorm(WIDE[1]), WIDE),
    "RMSNorm": (nn.RMSNorm(2), TALL),
    "GlobalMeanPool": (nn.GlobalMeanPool(), (2, *TALL)),
    "MeanPool": (nn.MeanPool((50_000,)), (1, 50_000, 2)),
    "AdaptiveMeanPool": (nn.AdaptiveMeanPool((2,)), (1, *TALL)),
    "Scale": (nn.Scale(2), TALL),
    "WeightNorm": (nn.WeightNorm(nn.Scale(TALL, init=nn.init.ones), "scale"), TALL),
    "softmax": (lambda x: nn.softmax(x / 1024, axis=0), TALL),
    "log_softmax": (lambda x: nn.log_softmax(x / 1024, axis=0), TALL),
}


def value_and_gradients(layer, x):
    def loss(both):
        y = both[0](both[1])
        return np.sum(np.cos(np.arange(y.size)).reshape(y.shape).astype(y.dtype) * y + y * y), y

    (_, y), gradients = ad.value_and_grad(loss, has_aux=True)((layer, x))
    return [y, *functors.trainables(gradients)]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_do_not_drift(name):
    layer, shape = CASES[name]
    x = 1013 + 10 * np.random.default_rng(0).standard_normal(shape, np.float32)
    if name == "LayerNorm":
        x = np.asfortranarray(x)  # So that the sums go across memory, as the others' do.
    with devices.portable():
        (y, *gradients) = value_and_gradients(layer, x)
        (exact_y, *exact_gradients) = value_and_gradients(*devices.f64((layer, x)))
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, exact_y, rtol=0, atol=2e-6 * np.abs(exact_y).max())
    for found, exact in zip(gradients, exact_gradients, strict=True):
        # A normalised channel sums to zero, so its bias's gradient is as small as its rounding.
        size = max(np.abs(exact).max(), y.size / 2 if exact.shape == (2,) else 0)
        np.testing.assert_allclose(found, exact, rtol=0, atol=2e-5 * size)


def test_the_gradient_of_a_bias_counts_every_row():
    layer, x = nn.Dense(1, 2, rng=0), np.ones((1_000_003, 1), np.float32)
    with devices.portable():
        gradient = ad.grad(lambda layer: np.sum(layer(x) * np.float32(0.1)))(layer)
    np.testing.assert_allclose(gradient.bias, len(x) / 10, rtol=1e-6)


@pytest.mark.parametrize("count", [3, 2_000_000])  # A large table is read by plain indexing.
def test_the_gradient_of_an_embedding_counts_every_use(count, backend):
    table, ids = nn.Embedding(count, 2, rng=0), np.tile([2, 0, 2], (70_001, 1))
    ids[0, 0] = 1
    gradient = ad.grad(lambda table: np.sum(table(ids) * np.float32(0.1)), backend=backend)(table)
    expected = np.bincount(ids.ravel(), minlength=count) / 10
    np.testing.assert_allclose(gradient.weight[:, 1], expected, rtol=1e-6)


def test_the_mean_of_a_long_bag_does_not_drift():
    bag = nn.EmbeddingBag(2, 3, rng=0)
    np.testing.assert_allclose(bag(np.repeat([[0], [1]], 200_000, axis=1)), bag.weight, rtol=1e-6)
