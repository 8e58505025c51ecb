import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from plait.nn._kernels import _normalisation as kernels

from ..twins import Arrays, arrays, channels, check, run

rows = st.sampled_from([1, 2, 17, 50, 2100])


@given(arrays, rows, channels)
def test_moments_match_their_twin(new, rows, width):
    assume(new.flavour != "empty")
    check(kernels.channel_moments, new(rows, width, nan=True))


def test_the_variance_survives_a_large_mean_and_an_outlying_first_row():
    x = Arrays()(100_000, 3) + np.float32(1e5)
    x[0, 0] = 0
    mean, variance = run(kernels.channel_moments, x)
    np.testing.assert_allclose(mean, x.mean(axis=0, dtype=np.float64), rtol=1e-6)
    np.testing.assert_allclose(variance, x.var(axis=0, dtype=np.float64), rtol=1e-5)


@given(arrays, rows, channels, st.sampled_from(["identity", "relu", "silu"]), st.booleans())
def test_batch_norm_matches_its_twins(new, rows, width, activation, training):
    x = new(new.batch(rows), width, nan=True)
    settings = new(width), new(width) ** 2 + 0.1, new(width), new.maybe(width), 1e-5, activation
    check(kernels.batch_norm, x, *settings)
    check(kernels.batch_norm_gradient, new(*x.shape), x, *settings, training)


@given(arrays, rows, channels, st.booleans())
def test_layer_norm_matches_its_twins(new, rows, width, centre):
    x, scale = new(new.batch(rows), width, nan=True), new(width)
    check(kernels.layer_norm, x, scale, new.maybe(width), 1e-2, centre)
    check(kernels.layer_norm_gradient, new(*x.shape), x, scale, 1e-2, centre)


@pytest.mark.parametrize("flavour", ["plain", "layouts", "nan", "empty"])
@pytest.mark.parametrize(
    ("places", "width", "groups", "name"),
    [(1, 6, 2, "identity"), (700, 33, 3, "silu"), (9, 16, 16, "silu")],
)
def test_group_norm_matches_its_twin(places, width, groups, name, flavour):
    new = Arrays(width, flavour)
    x, scale = new(new.batch(3), places, width, nan=True), np.maximum(new(width), 0)
    settings = scale, new.maybe(width), groups, 1e-5, name
    _, mean, variance = check(kernels.group_norm, x, *settings)
    check(kernels.group_norm_gradient, new(*x.shape), x, mean, variance, *settings)
