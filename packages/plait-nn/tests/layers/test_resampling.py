import numpy as np
import pytest

from plait import ad, functors, nn

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 5, 4))


def test_nearest_repeats_each_pixel():
    np.testing.assert_array_equal(nn.Upsample((2, 3))(IMAGES), IMAGES.repeat(2, 1).repeat(3, 2))


def test_aligned_linear_interpolation_keeps_a_ramp_straight():
    layer = nn.Upsample(size=7, mode="linear", align_corners=True)
    np.testing.assert_allclose(layer(np.arange(3.0).reshape(1, 3, 1)).ravel(), np.linspace(0, 2, 7))


@pytest.mark.parametrize(
    "layer",
    [
        nn.Upsample(1),
        nn.Upsample((0.4, 2.5)),
        nn.Upsample(3, mode="linear"),
        nn.Upsample(size=(1, 2), mode="linear"),
        nn.PixelShuffle(2),
    ],
    ids=repr,
)
def test_the_pullback_is_the_transpose(layer, backend):
    y, pullback = ad.vjp(layer, IMAGES, backend=backend)
    dy, v = np.cos(y), np.sin(3 * IMAGES)
    assert np.vdot(pullback(dy)[0], v) == pytest.approx(np.vdot(dy, layer(v)))


def test_an_infinite_value_spreads_only_to_its_neighbours():
    y = nn.Upsample(2, mode="linear")(np.array([0, np.inf, 0, 0]).reshape(1, 4, 1))
    assert y.ravel().tolist() == [0, np.inf, np.inf, np.inf, np.inf, 0, 0, 0]


def test_a_numpy_scale_does_not_train():
    assert functors.trainables(nn.Upsample(np.float64(1.5))) == []


def test_pixel_shuffle_spreads_neighbouring_channels_along_a_signal():
    y = nn.PixelShuffle(2)(np.arange(8).reshape(1, 2, 4))
    assert y[0].T.tolist() == [[0, 1, 4, 5], [2, 3, 6, 7]]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.Upsample((2, 2, 2)), "3 spatial axes"),
        (nn.Upsample(0.1), "large enough to scale by 0.1"),
        (nn.PixelShuffle(3), r"PixelShuffle\(3\) needs a multiple of 9 channels"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(layer, message):
    with pytest.raises(nn.ShapeError, match=message):
        layer(IMAGES)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scale": 2, "size": 4},
        {"scale": -1},
        {"size": 2.5},
        {"scale": 2, "mode": "cubic"},
        {"scale": 2, "align_corners": True},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises((TypeError, ValueError), match=r"^Upsample"):
        nn.Upsample(**settings)
