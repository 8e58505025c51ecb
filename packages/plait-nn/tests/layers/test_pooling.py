import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from plait import ad, nn


@pytest.mark.parametrize(
    ("pool", "reduce", "fill"), [(nn.MaxPool, np.max, -np.inf), (nn.MeanPool, np.mean, 0)]
)
def test_each_window_is_reduced(pool, reduce, fill, rng):
    x = rng.standard_normal((2, 7, 6, 3)) - 5
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=fill)
    windows = sliding_window_view(padded, (3, 2), axis=(1, 2))[:, ::2, ::3]
    y = pool((3, 2), stride=(2, 3), padding=1)(x)
    np.testing.assert_allclose(y, reduce(windows, axis=(-2, -1)), strict=True)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_an_integer_window_serves_every_spatial_axis(rank, rng):
    x, options = rng.standard_normal((2, *[5] * rank, 3)), {"stride": 2, "padding": 1}
    np.testing.assert_array_equal(
        nn.MaxPool(3, **options)(x), nn.MaxPool((3,) * rank, **options)(x)
    )


def test_an_integer_window_takes_its_axes_from_another_setting(rng):
    x = rng.standard_normal((2, 5, 5, 3))
    expected = nn.MaxPool((3, 3), stride=(1, 2))(x)
    np.testing.assert_array_equal(nn.MaxPool(3, stride=(1, 2))(x), expected, strict=True)


def test_the_gradient_never_goes_to_the_padding(backend):
    x = np.full((1, 4, 4, 1), -np.inf, np.float32)
    y, pullback = ad.vjp(nn.MaxPool(3, stride=2, padding=1), x, backend=backend)
    (dx,) = pullback(np.ones_like(y))
    assert np.argwhere(dx[0, :, :, 0]).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_the_stride_is_the_window_and_a_remainder_is_dropped():
    x = np.arange(5, dtype=np.uint8).reshape(1, 5, 1)
    expected = np.array([1, 3], np.float32)
    np.testing.assert_array_equal(nn.MaxPool((2,))(x).ravel(), expected, strict=True)


@pytest.mark.parametrize(
    "layer", [nn.MaxPool((3, 3)), nn.GlobalMaxPool(), nn.AdaptiveMaxPool((1, 2))], ids=repr
)
def test_the_gradient_follows_the_first_of_equal_values(layer, backend):
    x = np.array([[0.0, 0, 0], [0, 1, 1], [1, 1, 0]]).reshape(1, 3, 3, 1)
    dx = ad.grad(lambda x: np.mean(layer(x)), backend=backend)(x)
    np.testing.assert_array_equal(dx[0, :, :, 0], [[0, 0, 0], [0, 1, 0], [0, 0, 0]])


def test_a_window_of_more_than_256_elements_finds_its_last(backend):
    x = np.arange(300.0).reshape(1, 300, 1)
    dx = ad.grad(lambda x: np.sum(nn.MaxPool((300,))(x)), backend=backend)(x)
    assert np.flatnonzero(dx).tolist() == [299]


@pytest.mark.parametrize("at", [0, 1, 2])
def test_nan_is_never_hidden(at, backend):
    x, layer = np.ones((1, 3, 1)), nn.MaxPool((3,))
    x[0, at] = np.nan
    assert np.isnan(layer(x)).all()
    assert np.isnan(ad.vjp(layer, x, backend=backend)[0]).all()


@pytest.mark.parametrize("pool", [nn.MaxPool, nn.MeanPool])
def test_a_window_of_one_gives_a_new_array(pool):
    x = np.ones((1, 2, 1))
    assert not np.shares_memory(pool((1,))(x), x)


@pytest.mark.parametrize(
    ("size", "means", "maxima"),
    [
        (3, [0.5, 2, 3.5], [1, 3, 4]),
        (1, [2], [4]),
        (6, [0, 0.5, 1.5, 2.5, 3.5, 4], [0, 1, 2, 3, 4, 4]),
    ],
)
def test_adaptive_windows_cover_the_input(size, means, maxima):
    x = np.arange(5.0).reshape(1, 5, 1)
    np.testing.assert_allclose(nn.AdaptiveMeanPool((size,))(x).ravel(), means)
    np.testing.assert_allclose(nn.AdaptiveMaxPool((size,))(x).ravel(), maxima)


def test_global_pools_drop_the_spatial_axes(rng):
    x = rng.standard_normal((2, 3, 4, 5))
    np.testing.assert_allclose(nn.GlobalMeanPool()(x), x.mean(axis=(1, 2)), strict=True)
    np.testing.assert_allclose(nn.GlobalMaxPool()(x), x.max(axis=(1, 2)), strict=True)


def test_flatten_keeps_the_batch_even_when_it_is_empty():
    assert nn.flatten(np.ones((0, 3, 4))).shape == (0, 12)
    with pytest.raises(nn.ShapeError, match="batch axis"):
        nn.flatten(np.float32(1))


@pytest.mark.parametrize(
    "layer", [nn.MaxPool((2, 2)), nn.AdaptiveMeanPool((2,)), nn.GlobalMeanPool()], ids=repr
)
def test_an_input_with_no_spatial_axis_is_refused(layer):
    with pytest.raises(nn.ShapeError, match=type(layer).__name__):
        layer(np.ones((4, 4)))


def test_a_window_of_padding_alone_is_refused():
    with pytest.raises(ValueError, match="less than its window"):
        nn.MaxPool((2, 2), padding=2)
