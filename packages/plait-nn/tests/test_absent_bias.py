"""With bias=False the parameter does not exist."""

from functools import partial

import numpy as np
import pytest

from plait import ad, devices, functors, nn, optimisers, tracker

MAKERS = [
    partial(nn.Dense, 2, 2),
    partial(nn.Conv, (2,), 2, 2),
    partial(nn.ConvTranspose, (2,), 2, 2),
    partial(nn.BatchNorm, 2),
    partial(nn.LayerNorm, 2),
    partial(nn.GroupNorm, 2, 1),
    partial(nn.RNN, 2, 2),
    partial(nn.LSTM, 2, 2),
    partial(nn.GRU, 2, 2),
]


@pytest.fixture(params=MAKERS, ids=lambda make: make.func.__name__)
def make(request):
    return partial(request.param, rng=0)


def test_it_stays_absent_through_conversions(make):
    layer = make(bias=False)
    for convert in devices.f64, devices.cpu, tracker.track:
        assert convert(layer).bias is None
    assert not any("bias" in name for name in nn.state(layer))


def test_it_has_no_gradient_and_no_update(make, backend, rng):
    layer, x = make(bias=False), rng.standard_normal((2, 3, 2), np.float32)
    grads = ad.grad(lambda layer: np.sum(np.sin(layer(x))), backend=backend)(layer)
    optimisers.step(optimisers.setup(optimisers.Adam(), layer), layer, grads)
    assert grads.bias is layer.bias is None
    size = sum(parameter.size for parameter in functors.trainables(layer))
    assert len(optimisers.destructure(layer)[0]) == size < len(optimisers.destructure(make())[0])


def test_it_computes_as_a_bias_of_zeros(make, rng):
    x = rng.standard_normal((2, 3, 2), np.float32)
    np.testing.assert_allclose(make(bias=False)(x), make()(x), atol=1e-6)


def test_a_bias_cannot_be_loaded_into_it_or_left_out_of_another(make):
    with pytest.raises(ValueError, match="bias is given, but is absent from the model"):
        nn.load_state(make(bias=False), nn.state(make()))
    with pytest.raises(ValueError, match="bias is missing"):
        nn.load_state(make(), nn.state(make(bias=False)))
