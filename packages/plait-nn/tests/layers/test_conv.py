import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import nn


def conv_by_definition(layer, x):
    """Compute one output number at a time."""
    *kernel, width, out_channels = layer.weight.shape
    x = np.pad(x, [(0, 0), *layer.padding, (0, 0)])
    reach = [gap * (k - 1) + 1 for k, gap in zip(kernel, layer.dilation, strict=True)]
    places = [
        len(range(0, n - r + 1, s))
        for n, r, s in zip(x.shape[1:], reach, layer.stride, strict=False)
    ]
    y = np.zeros((len(x), *places, out_channels))
    for image, *place, channel in np.ndindex(y.shape):
        first = channel // (out_channels // layer.groups) * width
        axes = zip(place, layer.stride, reach, layer.dilation, strict=True)
        window = [slice(at * step, at * step + r, gap) for at, step, r, gap in axes]
        seen = x[image, *window, first : first + width]
        y[image, *place, channel] = np.sum(seen * layer.weight[..., channel])
    return y


@st.composite
def convolutions(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(values):
        return draw(st.tuples(*[values] * rank))

    small = st.integers(1, 3 if rank < 3 else 2)
    kernel, groups = per_axis(small), draw(small)
    options = {
        "stride": per_axis(small),
        "dilation": per_axis(st.integers(1, 2)),
        "padding": per_axis(st.tuples(st.integers(0, 2), st.integers(0, 1))),
        "groups": groups,
    }
    channels = groups * draw(st.integers(1, 2)), groups * draw(st.integers(1, 2))
    sizes = [2 * k - 1 + draw(st.integers(0, 2)) for k in kernel]
    return kernel, channels, options, (2, *sizes, channels[0])


@settings(max_examples=40, deadline=None)
@given(convolutions())
def test_conv_is_a_cross_correlation(drawn):
    kernel, channels, options, shape = drawn
    layer = nn.Conv(kernel, *channels, **options, rng=0, dtype=np.float64)
    x = np.random.default_rng(1).standard_normal(shape)
    np.testing.assert_allclose(layer(x), conv_by_definition(layer, x), atol=1e-12, strict=True)


@settings(max_examples=40, deadline=None)
@given(convolutions())
def test_conv_transpose_is_the_adjoint_of_conv(drawn):
    kernel, channels, options, shape = drawn
    rng = np.random.default_rng(1)
    forward = nn.Conv(kernel, *channels, **options, rng=0, dtype=np.float64)
    axes = zip(shape[1:], kernel, forward.padding, forward.dilation, forward.stride, strict=False)
    unread = [(n + sum(pad) - gap * (k - 1) - 1) % step for n, k, pad, gap, step in axes]
    backward = nn.ConvTranspose(
        kernel, *channels[::-1], **options, output_padding=unread, init=forward.weight, dtype=float
    )
    x = rng.standard_normal(shape)
    y = rng.standard_normal(forward(x).shape)
    assert backward(y).shape == shape
    assert np.vdot(forward(x), y) == pytest.approx(np.vdot(x, backward(y)))


@pytest.mark.parametrize("kernel", [1, 2, 3, 4])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_same_padding_scales_the_size_by_the_stride_alone(kernel, stride):
    x, options = np.ones((1, 7, 1), np.float32), {"stride": stride, "dilation": 2}
    assert nn.Conv((kernel,), 1, 1, padding="same", **options)(x).shape[1] == -(-7 // stride)
    assert nn.ConvTranspose((kernel,), 1, 1, padding="same", **options)(x).shape[1] == 7 * stride


def test_same_padding_puts_the_odd_zero_at_the_end():
    layer = nn.Conv((2,), 1, 1, padding="same", init=[[[1]], [[10]]])
    np.testing.assert_array_equal(layer([[[1], [2]]]).ravel(), [21, 2])


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((8, 8, 3), r"4 axes, \(batch, height, width, channels\)"),
        ((1, 3, 8, 8), "3 channels on the last axis"),
        ((1, 8, 2, 3), r"spatial sizes of at least \(3, 3\)"),
    ],
)
def test_a_wrong_shape_is_explained(shape, words):
    with pytest.raises(nn.ShapeError, match=rf"Conv\(\(3, 3\), 3, 5\) needs {words}"):
        nn.Conv((3, 3), 3, 5)(np.ones(shape, np.float32))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.Conv(3, 1, 1), "tuple of 1 to 3 sizes"),
        (lambda: nn.Conv((1, 1, 1, 1), 1, 1), "tuple of 1 to 3 sizes"),
        (lambda: nn.Conv((3, 3), 1, 1, stride=0), "stride"),
        (lambda: nn.Conv((3, 3), 1, 1, dilation=(1, 1, 1)), "dilation"),
        (lambda: nn.Conv((3, 3), 1, 1, padding=-1), "padding"),
        (lambda: nn.Conv((3, 3), 1, 1, padding="full"), "padding"),
        (lambda: nn.Conv((3, 3), 4, 6, groups=4), "divides both"),
        (lambda: nn.ConvTranspose((3,), 1, 1, stride=2, output_padding=2), "less than its stride"),
        (lambda: nn.ConvTranspose((1,), 1, 1, padding=2)([[[1]]]), "reduce to nothing"),
    ],
)
def test_bad_settings_are_refused(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def test_reflected_padding_mirrors_the_input_about_its_edge():
    layer = nn.Conv((1,), 1, 1, padding=((2, 1),), padding_mode="reflect", init=[[[1]]])
    assert layer(np.arange(3).reshape(1, 3, 1)).ravel().tolist() == [2, 1, 0, 1, 2, 1]
    assert "padding_mode='reflect'" in repr(layer)
    with pytest.raises(nn.ShapeError, match=r"at least \(3,\) to reflect"):
        layer(np.ones((1, 2, 1), np.float32))
    with pytest.raises(ValueError, match="padding_mode"):
        nn.Conv((1,), 1, 1, padding_mode="mirror")
