import numpy as np
import pytest

from ..twins import ACTIVATIONS, KERNELS, check_kernel, each_dtype, each_layout, on_both

SPECIAL = [0, -0.0, 1e-20, 7, -7, 30, -30, 800, -800, 1e30, -1e30, np.inf, -np.inf, np.nan]


@each_dtype
@pytest.mark.parametrize("name", ACTIVATIONS[1:])
@pytest.mark.parametrize("value", SPECIAL)
def test_limits_and_nans_are_those_of_the_portable_kernel(name, value, dtype):
    x = np.full(2, value, dtype)
    y = check_kernel("activation", x, name)
    check_kernel("activation_gradient", np.array([0, 2], dtype), x, y, name)


@each_dtype
@each_layout
@pytest.mark.parametrize("name", ACTIVATIONS[1:])
@pytest.mark.parametrize("shape", [(), (3, 211)])
def test_activations_and_their_gradients(name, shape, layout, dtype, rng):
    x, dy = (np.array(rng.normal(0, 3, shape), dtype) for _ in range(2))
    y = np.asarray(check_kernel("activation", x, name, transform=layout))
    check_kernel("activation_gradient", dy, x, y, name, transform=layout)


def test_an_array_larger_than_the_grid_is_covered(rng):
    check_kernel("activation", rng.standard_normal(2**20 + 77, np.float32), "relu")


@each_dtype
@each_layout
@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize(("leading", "has_bias"), [((), True), ((3, 101), True), ((5,), False)])
def test_dense_and_the_gradient_of_its_bias(name, leading, has_bias, layout, dtype, rng):
    shapes = (*leading, 4), (4, 37), (37,), (*leading, 37)
    x, weight, bias, dy = (rng.standard_normal(shape, dtype) for shape in shapes)
    arguments = x, weight, bias if has_bias else None, name
    check_kernel("dense", *arguments, False, transform=layout)
    y, z = check_kernel("dense", *arguments, True, transform=layout)
    y = y if z is None and name != "identity" else None
    check_kernel("bias_activation_gradient", dy, z, y, name, transform=layout)


@pytest.mark.parametrize(
    "x", [np.ones(3, np.float16), np.ones((0, 3)), np.ones(3, np.complex64)], ids=repr
)
def test_what_has_no_kernel_is_left_to_the_portable_one(x):
    on_both(KERNELS["activation"], x, "tanh")


def test_mixed_dtypes_and_broadcasts_are_left_to_the_portable_kernel(rng):
    x, gradient = rng.standard_normal((2, 3)), KERNELS["activation_gradient"]
    on_both(gradient, x.astype(np.float32), x, None, "silu")
    on_both(gradient, x, x[0], None, "silu")
