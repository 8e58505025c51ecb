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


class Counter(nn.Module):
    trainable = ()

    def __init__(self):
        self.calls = np.full(1, COUNT, np.float32)

    def __call__(self, x):
        self.calls[...] += 1
        return x


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_cast_inside_a_loss_updates_the_models_own_state(dtype, affine, backend):
    model = nn.Chain(nn.BatchNorm(1, momentum=1e-4, affine=affine), Counter(), nn.Dense(1, 1))
    x = np.array([[1], [3]], dtype)

    def loss(model):
        y = devices.astype(model, dtype)(x)
        assert y.dtype == dtype
        return np.sum(y)

    ad.grad(loss, backend=backend)(model)
    np.testing.assert_allclose(model[0].running_mean, np.float32([2e-4]), rtol=1e-3, strict=True)
    np.testing.assert_allclose(model[0].running_var, [1.0001], rtol=1e-6)
    assert model[1].calls == COUNT + 1
    with nn.mode("test"):
        ad.grad(loss, backend=backend)(model)


def test_a_cast_inside_a_loss_converts_a_fixed_sublayer(backend):
    class Finetuned(nn.Module):
        trainable = ("head",)

        def __init__(self):
            self.backbone, self.head = nn.Dense(1, 1), nn.Dense(1, 1)

    def loss(model):
        assert devices.f16(model).backbone.weight.dtype == np.float16
        return np.sum(model.head.weight)

    ad.grad(loss, backend=backend)(Finetuned())


def test_a_cast_outside_a_loss_has_its_own_statistics():
    layer = nn.BatchNorm(1)
    nn.trainmode(devices.f32(layer))(np.float32([[1], [3]]))
    assert layer.running_mean == 0
