"""A float that cannot train is refused, where it would have had no gradient."""

import ml_dtypes
import numpy as np
import pytest

from plait import ad, devices, nn, optimisers, tracker


def loss(model):
    return np.sum(model(np.ones((2, 1), np.float32)))


@pytest.fixture(params=[ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def model(request):
    model = nn.Chain(nn.Dense(1, 1), nn.Dense(1, 1))
    model[1].bias = np.ones(1, request.param)
    return model


def test_a_gradient_call_refuses_it_by_path_every_time(model, backend):
    for _ in range(40):  # Often enough for the tree's structure to be remembered.
        with pytest.raises(TypeError, match=f"layers.1.bias has dtype {model[1].bias.dtype}"):
            ad.grad(loss, backend=backend)(model)


@pytest.mark.parametrize(
    "use", [tracker.track, optimisers.destructure, lambda m: optimisers.setup(optimisers.Adam(), m)]
)
def test_whatever_else_prepares_to_train_refuses_it(model, use):
    with pytest.raises(TypeError, match=r"layers\.1\.bias has dtype"):
        use(model)


def test_it_trains_once_converted(model, backend):
    grads = ad.grad(loss, backend=backend)(devices.f32(model))
    np.testing.assert_array_equal(grads[1].bias, np.float32([2]), strict=True)


def test_constants_of_such_types_are_allowed(backend):
    class Scaled(nn.Module):
        trainable = ("scale", "codes")

        def __init__(self):
            self.scale, self.codes = np.ones(1, np.float32), np.ones(1, ml_dtypes.int4)
            self.table = np.full(1, 3, ml_dtypes.bfloat16)

        def __call__(self, x):
            return x * self.scale * self.table.astype(np.float32)

    assert ad.grad(loss, backend=backend)(Scaled()).scale == 6
