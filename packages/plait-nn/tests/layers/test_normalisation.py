import numpy as np
import pytest

from plait import ad, nn

OPTIONS = {"init": nn.init.normal, "rng": 0, "dtype": np.float64}


def standardised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


@pytest.fixture
def x(rng):
    return 2 * rng.standard_normal((2, 3, 5, 6)) + 1


def test_layer_norm_standardises_the_last_axis(x):
    layer = nn.LayerNorm(6, bias=nn.init.normal, **OPTIONS)
    np.testing.assert_allclose(layer(x), standardised(x, -1) * layer.scale + layer.bias)


def test_rms_norm_does_not_centre(x):
    layer = nn.RMSNorm(6, **OPTIONS)
    expected = x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-5) * layer.scale
    np.testing.assert_allclose(layer(x), expected)


def test_group_norm_standardises_runs_of_channels(x):
    layer = nn.GroupNorm(6, 2, nn.tanh, bias=nn.init.normal, **OPTIONS)
    groups = [standardised(part, (1, 2, 3)) for part in np.split(x, 2, axis=-1)]
    expected = np.tanh(np.concatenate(groups, axis=-1) * layer.scale + layer.bias)
    np.testing.assert_allclose(layer(x), expected)


def test_instance_norm_standardises_each_channel(x):
    layer = nn.InstanceNorm(6, bias=False, **OPTIONS)
    np.testing.assert_allclose(layer(x), standardised(x, (1, 2)) * layer.scale)


@pytest.mark.parametrize(
    "layer", [nn.LayerNorm(1), nn.RMSNorm(1), nn.InstanceNorm(1), nn.BatchNorm(1)], ids=repr
)
def test_parameters_are_never_broadcast_over_other_features(layer):
    with pytest.raises(nn.ShapeError, match=r"needs 1 \w+ on the last axis"):
        layer(np.ones((2, 3, 4), np.float32))


def test_a_group_of_one_value_is_refused():
    with pytest.raises(nn.ShapeError, match="more than one value"):
        nn.InstanceNorm(3)(np.ones((2, 3), np.float32))


def test_groups_in_pytorchs_order_are_refused():
    with pytest.raises(ValueError, match="channels first"):
        nn.GroupNorm(2, 8)


def test_a_tuple_of_sizes_normalises_those_axes_together(x):
    layer = nn.LayerNorm((5, 6), bias=nn.init.normal, **OPTIONS)
    np.testing.assert_allclose(layer(x), standardised(x, (2, 3)) * layer.scale + layer.bias)
    with pytest.raises(nn.ShapeError, match=r"LayerNorm\(\(5, 6\)\) .* last axes are \(5, 6\)"):
        layer(np.swapaxes(x, 2, 3))


@pytest.mark.parametrize(
    ("norm", "axis"), [(nn.LayerNorm, 3), (nn.InstanceNorm, (1, 2)), (nn.BatchNorm, (0, 1, 2))]
)
def test_a_norm_that_is_not_affine_has_no_parameters(x, norm, axis):
    layer = nn.trainmode(norm(6, affine=False, dtype=np.float64))
    np.testing.assert_allclose(layer(x), standardised(x, axis))
    assert layer.scale is layer.bias is None
    assert repr(layer) == f"{norm.__name__}(6, affine=False)"
    with pytest.raises(ValueError, match="no scale or bias"):
        norm(6, affine=False, bias=np.ones(6))


@pytest.mark.parametrize("mode", [nn.trainmode, nn.testmode])
@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.RMSNorm, nn.InstanceNorm, nn.BatchNorm])
def test_an_eps_that_is_made_active_gets_its_gradient(x, norm, mode, backend):
    def loss(eps):
        layer = mode(norm(6, **OPTIONS))
        layer.eps = eps
        return np.sum(np.sin(layer(x) + 1))

    expected = (loss(0.5 + 1e-6) - loss(0.5 - 1e-6)) / 2e-6
    assert ad.grad(loss, backend=backend)(0.5) == pytest.approx(expected, abs=1e-6)
