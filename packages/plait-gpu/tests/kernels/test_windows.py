import numpy as np
import pytest

from plait.gpu._kernels import _conv

from ..twins import KERNELS, check_kernel, each_dtype, each_layout, on_both, strided

# The spatial sizes, the window, the stride, the padding and the dilation.
GEOMETRIES = [
    ((9,), (3,), (1,), ((2, 0),), (2,)),
    ((11,), (2,), (3,), ((0, 0),), (1,)),
    ((7, 8), (3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    ((9, 6), (3, 2), (2, 1), ((1, 2), (0, 1)), (1, 3)),
    ((4, 5), (1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    ((4, 5), (1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    ((5, 3, 4), (2, 3, 2), (2, 1, 3), ((1, 0), (1, 1), (0, 1)), (2, 1, 1)),
]
each_geometry = pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)


@each_dtype
@each_layout
@each_geometry
@pytest.mark.parametrize("patch_elements", [_conv.PATCH_ELEMENTS, 150])
def test_convolution_and_its_gradients(patch_elements, geometry, layout, dtype, rng, monkeypatch):
    monkeypatch.setattr(_conv, "PATCH_ELEMENTS", patch_elements)
    sizes, window, *settings = geometry
    shapes = (5, *sizes, 3), (*window, 3, 4), (4,)
    x, weight, bias = (rng.standard_normal(shape, dtype) for shape in shapes)
    y, _ = check_kernel("conv", x, weight, bias, *settings, 1, "silu", True, transform=layout)
    dz = rng.standard_normal(y.shape, dtype)
    check_kernel("conv_input_gradient", dz, weight, x.shape, *settings, 1, transform=layout)
    check_kernel("conv_weight_gradient", dz, x, window, *settings, 1, transform=layout)


@each_geometry
@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "dtype", "layout"),
    [
        (5, 1, 1, np.float32, np.copy),
        (3, 1, 2, np.float64, strided),
        (2, 3, 2, np.float32, strided),
        (2, 9, 8, np.float32, np.copy),  # These are too wide to be summed directly.
        (3, 7, 11, np.float64, strided),
    ],
)
def test_groups(groups, inputs, outputs, dtype, layout, geometry, rng, monkeypatch):
    monkeypatch.setattr(_conv, "PATCH_ELEMENTS", 1500)
    sizes, window, *settings = *geometry, groups
    shapes = (3, *sizes, groups * inputs), (*window, inputs, groups * outputs), groups * outputs
    x, weight, bias = (rng.standard_normal(shape, dtype) for shape in shapes)
    y, _ = check_kernel("conv", x, weight, bias, *settings, "gelu", True, transform=layout)
    dz = rng.standard_normal(y.shape, dtype)
    check_kernel("conv_input_gradient", dz, weight, x.shape, *settings, transform=layout)
    check_kernel("conv_weight_gradient", dz, x, window, *settings, transform=layout)


def test_a_depthwise_weight_gradient_is_shared_among_blocks(rng):
    x, dz = rng.standard_normal((2, 3, 100, 2), np.float32)
    check_kernel("conv_weight_gradient", dz, x, (3,), (1,), ((1, 1),), (1,), 2)


@each_dtype
@each_layout
@each_geometry
def test_pooling_and_its_gradients(geometry, layout, dtype, rng):
    sizes, *settings, _ = geometry
    x = rng.integers(-3, 3, (3, *sizes, 5)).astype(dtype)  # With many ties.
    check_kernel("mean_pool", x, *settings, transform=layout)
    x[x == 2], x[x == -3] = np.nan, -np.inf
    check_kernel("max_pool", x, *settings, False, transform=layout)
    y, chosen = check_kernel("max_pool", x, *settings, True, transform=layout)
    dy = rng.standard_normal(y.shape, dtype)
    check_kernel("max_pool_gradient", dy, chosen, x.shape, *settings, transform=layout)
    check_kernel("mean_pool_gradient", dy, x.shape, *settings, transform=layout)


def test_a_window_too_large_to_number_in_a_byte_is_left_to_the_portable_kernel(rng):
    x, settings = np.arange(300.0).reshape(1, 300, 1), ((300,), (1,), ((0, 0),))
    on_both(KERNELS["max_pool"], x, *settings, True)
    on_both(KERNELS["max_pool_gradient"], x[:, 1:2], np.array([[[299]]], "i4"), x.shape, *settings)
