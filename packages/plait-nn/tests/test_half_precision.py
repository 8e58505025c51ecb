"""A running sum in float16 stops growing after 2,048 equal terms, so layers must sum wider."""

import numpy as np
import pytest

from plait import ad, devices, nn

COUNT = 8192


@pytest.mark.parametrize(
    "layer",
    [nn.Dense(2, 2), nn.Conv((1,), 2, 2), nn.Scale(2), nn.GroupNorm(2, 1), nn.LayerNorm(2)],
    ids=repr,
)
def test_a_bias_counts_every_example(layer, backend):
    x = np.zeros((COUNT, 1, 2), np.float16)
    grads = ad.grad(lambda layer: np.sum(layer(x)), backend=backend)(devices.f16(layer))
    np.testing.assert_array_equal(grads.bias, np.full(2, COUNT, np.float16), strict=True)


@pytest.mark.parametrize("rows", [2, 100_000])
def test_an_embedding_counts_every_use_of_an_id(rows, backend):
    layer, ids = nn.Embedding(rows, 1, init=nn.init.zeros, dtype=np.float16), np.zeros(COUNT, int)
    grads = ad.grad(lambda layer: np.sum(layer(ids)), backend=backend)(layer)
    assert grads.weight[:2].ravel().tolist() == [COUNT, 0]


def test_the_mean_of_a_large_bag_is_exact():
    layer = nn.EmbeddingBag(1, 1, init=[[100]], dtype=np.float16)
    np.testing.assert_array_equal(layer(np.zeros(COUNT, int)), np.float16([100]), strict=True)


def test_log_softmax_down_a_long_axis_sums_its_whole_cotangent(backend):
    x = np.zeros((COUNT, 2), np.float16)
    dx = ad.grad(lambda x: np.sum(nn.log_softmax(x, axis=0), dtype=np.float32), backend=backend)(x)
    np.testing.assert_allclose(dx, 0, atol=0.01)
