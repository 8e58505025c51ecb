import numpy as np
import pytest

from plait import devices

from ..twins import ACTIVATIONS, KERNELS, check_kernel, each_dtype, each_layout, on_card, strided

each_shape = pytest.mark.parametrize("shape", [(3, 1), (5, 70), (3, 10, 13, 5)], ids=str)


@each_dtype
@each_layout
@each_shape
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_batch_norm_and_its_gradients(name, shape, layout, dtype, rng):
    x, dy = rng.standard_normal((2, *shape), dtype)
    scale, bias = rng.standard_normal((2, shape[-1]), dtype)
    moments = check_kernel("channel_moments", x, transform=layout)
    for training in (True, False):
        arguments = x, *moments, scale, bias if training else None, 1e-3, name
        check_kernel("batch_norm", *arguments, transform=layout)
        check_kernel("batch_norm_gradient", dy, *arguments, training, transform=layout)


def test_a_long_row_is_summed_without_drift(rng):
    x, scale = rng.normal(1013, 10, (1, 1_000_003)), np.ones(1_000_003)
    expected = KERNELS["layer_norm"].portable(x, scale, None, 1e-5, True)
    found = KERNELS["layer_norm"](*devices.gpu(devices.f32((x, scale))), None, 1e-5, True)
    np.testing.assert_allclose(devices.cpu(found), expected, rtol=0, atol=3e-5)


def test_the_variance_survives_a_large_mean(rng):
    x = rng.normal(1e4, 1, (2000, 3)).astype(np.float32)
    _, variance = devices.cpu(KERNELS["channel_moments"](devices.gpu(x)))
    np.testing.assert_allclose(variance, x.astype(float).var(axis=0), rtol=1e-4)


@each_dtype
@each_layout
@pytest.mark.parametrize("shape", [(7,), (3, 2), (5, 70), (3, 90, 5)], ids=str)
@pytest.mark.parametrize("centre", [True, False])
def test_layer_norm_and_its_gradients(centre, shape, layout, dtype, rng):
    x, dy = rng.standard_normal((2, *shape), dtype)
    scale, bias = rng.standard_normal((2, shape[-1]), dtype)
    check_kernel("layer_norm", x, scale, bias if centre else None, 1e-2, centre, transform=layout)
    check_kernel("layer_norm_gradient", dy, x, scale, 1e-2, centre, transform=layout)


@each_dtype
@pytest.mark.parametrize(
    ("shape", "groups", "name", "layout"),
    [
        ((1, 1, 2), 1, "identity", strided),
        ((3, 7, 6), 2, "tanh", strided),
        ((2, 5, 3), 3, "relu", np.copy),
        ((2, 3, 70), 2, "gelu", np.copy),
        ((3, 270, 4), 2, "silu", np.copy),
    ],
)
def test_group_norm_and_its_gradients(shape, groups, name, layout, dtype, rng):
    x, dy = 3 + rng.standard_normal((2, *shape), dtype)
    scale, bias = rng.standard_normal((2, shape[-1]), dtype)
    settings = scale, None if name == "gelu" else bias, groups, 1e-2, name
    _, *moments = check_kernel("group_norm", x, *settings, transform=layout)
    check_kernel("group_norm_gradient", dy, x, *moments, *settings, transform=layout)


def test_the_variance_of_a_group_survives_a_large_mean(rng):
    x = rng.normal(1e4, 1, (1, 1000, 2)).astype(np.float32)
    found = on_card("group_norm", *devices.gpu((x, x[0, 0])), None, 1, 1e-5, "identity")
    np.testing.assert_allclose(devices.cpu(found[2]), x.astype(float).var(), rtol=1e-4)
