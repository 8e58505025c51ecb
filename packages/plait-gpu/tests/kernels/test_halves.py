"""Kernels load and store 16-bit floats, and compute in float32."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from plait import ad, devices, nn, optimisers
from plait.gpu._kernels import _conv, _operands

from ..twins import KERNELS, check_kernel, each_half, on_both, on_card


@each_half
def test_every_value_is_read_and_every_sum_is_rounded_as_on_the_host(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = x.astype(np.float32)
    x = x[~(np.abs(wide) < 1e-37)][:, None]  # A card flushes float32's subnormals.
    ones, bias = np.ones((1, 3), dtype), np.array([0, 1, 3 / 512], dtype)
    found, _ = devices.cpu(on_card("dense", *devices.gpu((x, ones, bias)), "identity", False))
    with np.errstate(all="ignore"):
        expected = devices.f32((devices.f32(x) + devices.f32(bias)).astype(dtype))
    assert found.dtype == dtype
    np.testing.assert_array_equal(devices.f32(found), expected)


@each_half
def test_a_sum_of_many_terms_does_not_stall(dtype):
    dy = devices.gpu(np.ones((4096, 2), dtype))
    _, dbias = devices.cpu(on_card("bias_activation_gradient", dy, None, None, "identity"))
    np.testing.assert_array_equal(dbias, np.full(2, 4096, dtype), strict=True)


@each_half
def test_dense_and_cross_entropy(dtype, rng):
    x, weight, bias, dy = (rng.normal(size=s).astype(dtype) for s in [(5, 3), (3, 7), 7, (5, 7)])
    y, z = check_kernel("dense", x, weight, bias, "gelu", True)
    check_kernel("bias_activation_gradient", dy, z, None, "gelu")
    check_kernel("activation_gradient", dy, None, check_kernel("activation", z, "tanh"), "tanh")
    _, probabilities = check_kernel("cross_entropy", y, np.arange(5))
    check_kernel("cross_entropy_gradient", np.array(0.2, dtype), probabilities, np.arange(5))


@each_half
def test_normalisation_keeps_its_statistics_in_float32(dtype, rng):
    x, dy = rng.normal(0, 300, (2, 3, 9, 6)).astype(dtype)  # Squares too large for float16.
    scale, bias = rng.standard_normal((2, 6)).astype(dtype)
    arguments = x, *check_kernel("channel_moments", x), scale, bias, 1e-3, "silu"
    check_kernel("batch_norm", *arguments)
    check_kernel("batch_norm_gradient", dy, *arguments, True)
    check_kernel("layer_norm", x, scale, bias, 1e-3, True)
    check_kernel("layer_norm_gradient", dy, x, scale, 1e-3, True)
    _, *moments = check_kernel("group_norm", x, scale, bias, 2, 1e-3, "silu")
    check_kernel("group_norm_gradient", dy, x, *moments, scale, bias, 2, 1e-3, "silu")


@each_half
def test_windows(dtype, rng, monkeypatch):
    monkeypatch.setattr(_conv, "NARROW", 1)
    x, settings = rng.standard_normal((2, 7, 4)).astype(dtype), ((2,), ((1, 1),))
    y, chosen = check_kernel("max_pool", x, (3,), *settings, True)
    check_kernel("max_pool_gradient", y, chosen, x.shape, (3,), *settings)
    check_kernel("mean_pool", x, (3,), *settings)
    check_kernel("mean_pool_gradient", y, x.shape, (3,), *settings)
    for groups in (1, 2, 4):
        weight, geometry = rng.normal(size=(3, 4 // groups, 4)).astype(dtype), (*settings, (1,))
        check_kernel("conv", x, weight, None, *geometry, groups, "relu", False)
        check_kernel("conv_input_gradient", y, weight, x.shape, *geometry, groups)
        check_kernel("conv_weight_gradient", y, x, (3,), *geometry, groups)


def test_bfloat16_parameters_are_served_beside_a_float32_input(rng):
    x, weight = rng.standard_normal((4, 3), np.float32), rng.normal(size=(3, 3)).astype(bfloat16)
    check_kernel("dense", x, weight, x[0], "tanh", False)
    check_kernel("conv", x[None], weight[None], None, (1,), ((0, 1),), (1,), 1, "tanh", False)
    check_kernel("layer_norm", x, weight[0], None, 1e-3, False)


@each_half
@pytest.mark.parametrize("rule", [optimisers.AdamW(0.1), optimisers.Momentum(0.1)], ids=repr)
def test_a_model_in_16_bits_trains_as_on_the_host(rule, dtype, rng):
    def loss(model, ids):
        return nn.losses.logit_cross_entropy(model(ids), ids)

    def trained(model, ids):
        state = optimisers.setup(rule, model)
        for _ in range(2):
            optimisers.step(state, model, ad.grad(loss)(model, ids))
        return model(ids).astype(dtype)

    model = nn.Chain(nn.Embedding(5, 4, rng=rng), nn.Dense(4, 5, rng=rng))
    on_both(trained, devices.astype(model, dtype), np.array([1, 4, 1]))


def test_a_step_with_its_memory_in_float16_is_left_to_the_portable_kernel(rng):
    leaves = [[rng.random(5).astype(np.float16)] for _ in range(3)]
    on_both(KERNELS["momentum_step"], *leaves, 0.1, 0.8, False)


def test_cupy_holds_the_bfloat16_that_the_kernels_know(unbacked):
    x = unbacked(4).view(bfloat16)
    assert x.shape == (8,)
    assert _operands.are_served(x)
