import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait.cpu._kernels import _conv
from plait.cpu._runtime._plans import forget_plans
from plait.nn._kernels import _conv as kernels

from ..twins import Arrays, arrays, channels, check


@pytest.fixture(scope="module", autouse=True, params=["padded", "cut at the borders"])
def borders(request):
    with mock.patch.object(_conv, "_pays_to_cut", lambda *_: request.param != "padded"):
        forget_plans()
        yield
    forget_plans()


@st.composite
def geometries(draw):
    """Draw sizes, window, stride, padding and dilation, such that the window fits."""
    axes = []
    for _ in range(draw(st.sampled_from([1, 2, 2, 3]))):
        taps, stride, gap = (
            draw(st.integers(1, 4)),
            draw(st.integers(1, 3)),
            draw(st.integers(1, 3)),
        )
        padding = draw(st.integers(0, 3)), draw(st.integers(0, 3))
        size = max(1, gap * (taps - 1) + 1 - sum(padding)) + draw(st.integers(0, 5))
        axes.append((size, taps, stride, padding, gap))
    return tuple(zip(*axes, strict=True))


def check_all(new, batch, geometry, inputs, outputs, groups, activation="identity"):
    sizes, window, *settings = geometry
    x = new(new.batch(batch), *sizes, inputs, nan=True)
    weight = new(*window, inputs // groups, outputs, scale=math.prod(window) ** -0.5)
    y, _ = check(kernels.conv, x, weight, new.maybe(outputs), *settings, groups, activation, True)
    check(kernels.conv_input_gradient, new(*y.shape, nan=True), weight, x.shape, *settings, groups)
    check(kernels.conv_weight_gradient, new(*y.shape), x, window, *settings, groups)


@settings(max_examples=120)
@given(
    arrays,
    st.integers(1, 3),
    geometries(),
    channels,
    channels,
    st.integers(1, 3),
    st.sampled_from(["identity", "relu", "gelu"]),
)
def test_convolution_and_both_gradients_match_their_twins(
    new, batch, geometry, inputs, outputs, groups, activation
):
    check_all(new, batch, geometry, inputs * groups, outputs * groups, groups, activation)


@given(arrays, st.integers(1, 3), geometries(), channels, st.sampled_from(["identity", "relu"]))
def test_depthwise_convolution_matches_its_twins(new, batch, geometry, count, activation):
    check_all(new, batch, geometry, count, count, count, activation)


@given(
    arrays,
    geometries(),
    st.sampled_from([(3, 1), (3, 2), (7, 2)]),
    st.tuples(st.integers(0, 7), st.integers(0, 7)),
    st.integers(7, 35),
    channels,
)
def test_depthwise_strips_match_their_twins(new, geometry, kind, padding, width, count):
    last = width, *kind, padding, 1
    geometry = [(*others[1:], own) for others, own in zip(geometry, last, strict=True)]
    check_all(new, 2, geometry, count + 1, count + 1, count + 1, "relu")


@given(arrays, geometries(), st.integers(1, 8), st.integers(1, 8), st.sampled_from([2, 5, 16, 37]))
def test_groups_that_share_a_vector_match_their_twins(new, geometry, inputs, outputs, groups):
    check_all(new, 2, geometry, inputs * groups, outputs * groups, groups, "relu")


def test_depthwise_padding_counts_as_zeros_beside_values_that_are_not_finite():
    x, weight, dz = (np.ones(s, np.float32) for s in [(1, 4, 4, 2), (3, 3, 1, 2), (1, 4, 4, 2)])
    weight[0, 1, 0, 0] = dz[0, 0, 1, 0] = np.inf
    settings = (1, 1), ((1, 1), (1, 1)), (1, 1), 2
    y, _ = check(kernels.conv, x, weight, None, *settings, "identity", False)
    dweight = check(kernels.conv_weight_gradient, dz, x, (3, 3), *settings)
    assert np.isnan(y[0, 0, 1, 0])
    assert np.isnan(dweight[0, 1, 0, 0])


def test_padding_counts_as_zeros_beside_values_that_are_not_finite():
    x, weight, dz = (np.ones(shape, np.float32) for shape in [(1, 4, 2), (3, 2, 2), (1, 4, 2)])
    weight[0, 0, 0] = dz[0, 0, 0] = np.inf
    settings = (1,), ((1, 1),), (1,), 1
    y, _ = check(kernels.conv, x, weight, None, *settings, "identity", False)
    dweight = check(kernels.conv_weight_gradient, dz, x, (3,), *settings)
    assert np.isnan(y[0, 0, 0])
    assert np.isnan(dweight[0, 0, 0])


@pytest.mark.parametrize(
    ("size", "taps", "stride", "inputs", "outputs", "groups"),
    [
        (28, 3, 1, 1, 32, 1),
        (7, 3, 1, 130, 270, 1),
        (45, 7, 2, 3, 64, 1),
        (14, 1, 2, 64, 128, 1),
        (20, 3, 1, 40, 40, 40),
        (30, 5, 1, 12, 20, 4),
        (6, 3, 1, 150, 100, 50),
        (18, 3, 2, 128, 128, 32),
        (50, 3, 16, 5, 3, 1),
    ],
)
def test_layers_large_enough_to_share_match_their_twins(
    size, taps, stride, inputs, outputs, groups
):
    geometry = [(each, each) for each in (size, taps, stride, (taps // 2, taps // 2), 1)]
    check_all(Arrays(), 5, geometry, inputs, outputs, groups, "relu")
