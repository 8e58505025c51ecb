import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plait.nn._kernels import _pooling as kernels

from ..twins import Arrays, arrays, channels, check, run


@st.composite
def geometries(draw):
    axes = []
    for _ in range(draw(st.integers(1, 3))):
        taps, stride = draw(st.integers(1, 4)), draw(st.integers(1, 4))
        padding = draw(st.integers(0, taps // 2)), draw(st.integers(0, taps // 2))
        axes.append((taps + draw(st.integers(0, 6)), taps, stride, padding))
    return tuple(zip(*axes, strict=True))


LARGE = (40, 41), (3, 3), (2, 2), ((1, 1), (1, 1))


@given(arrays, geometries(), channels, st.booleans())
@example(Arrays(), LARGE, 70, True)
def test_max_pooling_matches_its_twins(new, geometry, count, keep):
    sizes, *settings = geometry
    x = new.laid_out(np.round(new(new.batch(2), *sizes, count, nan=True)))  # Rounded, for ties.
    y, chosen = check(kernels.max_pool, x, *settings, keep, tolerance=0)
    if keep:
        check(kernels.max_pool_gradient, new(*y.shape, nan=True), chosen, x.shape, *settings)


@given(arrays, geometries(), channels)
@example(Arrays(), LARGE, 70)
def test_mean_pooling_matches_its_twins(new, geometry, count):
    sizes, *settings = geometry
    x = new(new.batch(2), *sizes, count, nan=True)
    y = check(kernels.mean_pool, x, *settings)
    check(kernels.mean_pool_gradient, new(*y.shape, nan=True), x.shape, *settings)


@given(arrays, st.sampled_from([1, 49, 700]), channels)
def test_global_mean_pooling_matches_its_twins(new, places, count):
    y = check(kernels.global_mean_pool, new(new.batch(3), places, count, nan=True))
    check(kernels.global_mean_pool_gradient, new(*y.shape, nan=True), places)


def test_the_largest_window_that_a_byte_can_number_is_served_and_a_larger_is_declined():
    x = np.arange(300, dtype=np.float32).reshape(1, 300, 1)
    assert run(kernels.max_pool, x, (256,), (256,), ((0, 0),), True)[1].item() == 255
    assert run(kernels.max_pool, x, (257,), (257,), ((0, 0),), True, fast=False)[1].item() == 256


def test_a_window_as_long_as_its_input_is_planned_in_linear_memory():
    size = 300_000
    settings = (size,), (size,), ((0, 0),)
    assert run(kernels.mean_pool, np.ones((1, size, 1), np.float32), *settings) == pytest.approx(1)
    dy = np.full((1, 1, 1), size, np.float32)
    np.testing.assert_allclose(
        run(kernels.mean_pool_gradient, dy, (1, size, 1), *settings), 1, 1e-6
    )
