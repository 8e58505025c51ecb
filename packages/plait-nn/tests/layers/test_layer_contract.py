"""What every layer promises, checked on one table of cases."""

import copy
import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest

from plait import ad, devices, functors, nn
from plait.tracker import Tracker


class Case(NamedTuple):
    layer: Any
    shape: tuple[int, ...]
    options: dict[str, Any] | None = None


class TiedOutput(nn.Module):
    def __init__(self, table):
        self.table = table

    def __call__(self, x):
        return self.table.attend(x * self.table(np.array([4, 0, 4])))


MASK = np.array([[True, False, True], [False, False, False], [True, True, True]])
CASES = {
    "dense": Case(nn.Dense(3, 4), (2, 3)),
    "dense_relu": Case(nn.Dense(3, 4, nn.relu), (2, 5, 3)),
    "dense_gelu_no_bias": Case(nn.Dense(3, 4, nn.gelu, bias=False), (2, 3)),
    "dense_plain_no_bias": Case(nn.Dense(3, 4, bias=False), (2, 3)),
    "dense_own_activation": Case(nn.Dense(3, 4, np.sin), (2, 3)),
    "conv_1d": Case(nn.Conv((3,), 2, 3, nn.tanh, padding=[(2, 0)], dilation=2), (2, 7, 2)),
    "conv_2d": Case(nn.Conv((3, 2), 2, 3, nn.silu, stride=(2, 1), padding=1), (2, 6, 4, 2)),
    "conv_3d": Case(nn.Conv((2, 1, 2), 2, 2, bias=False, padding="same"), (2, 3, 2, 3, 2)),
    "conv_pointwise": Case(nn.Conv((1, 1), 3, 2, np.sin, stride=2), (2, 3, 4, 3)),
    "conv_grouped": Case(nn.Conv((2, 2), 4, 6, groups=2), (2, 3, 3, 4)),
    "conv_depthwise": Case(nn.Conv((3,), 3, 3, groups=3, padding=1), (2, 4, 3)),
    "conv_transpose": Case(
        nn.ConvTranspose((3, 2), 4, 2, nn.tanh, stride=2, padding=1, output_padding=1, groups=2),
        (2, 3, 3, 4),
    ),
    "max_pool": Case(nn.MaxPool((3, 2), stride=2, padding=1), (2, 5, 4, 2)),
    "mean_pool": Case(nn.MeanPool((3,), stride=2, padding=1), (2, 6, 2)),
    "adaptive_max_pool": Case(nn.AdaptiveMaxPool((2, 3)), (2, 5, 4, 2)),
    "adaptive_mean_pool": Case(nn.AdaptiveMeanPool((2, 3)), (2, 5, 4, 2)),
    "global_max_pool": Case(nn.GlobalMaxPool(), (2, 3, 3, 2)),
    "global_mean_pool": Case(nn.GlobalMeanPool(), (2, 3, 3, 2)),
    "batch_norm": Case(nn.trainmode(nn.BatchNorm(3, nn.relu)), (2, 4, 3)),
    "batch_norm_gelu": Case(nn.trainmode(nn.BatchNorm(3, nn.gelu, bias=False)), (5, 3)),
    "batch_norm_testing": Case(nn.testmode(nn.BatchNorm(3, nn.sigmoid)), (2, 4, 3)),
    "layer_norm": Case(nn.LayerNorm(4), (2, 3, 4)),
    "layer_norm_two_axes": Case(nn.LayerNorm((3, 4)), (2, 3, 4)),
    "norms_not_affine": Case(
        nn.trainmode(nn.Chain(nn.RMSNorm((3, 4), affine=False), nn.BatchNorm(4, affine=False))),
        (2, 3, 4),
    ),
    "rms_norm": Case(nn.RMSNorm(4), (2, 4)),
    "group_norm": Case(nn.GroupNorm(4, 2, nn.tanh), (2, 3, 4)),
    "instance_norm": Case(nn.InstanceNorm(2), (2, 3, 2, 2)),
    "dropout": Case(nn.trainmode(nn.Dropout(0.3)), (4, 5)),
    "alpha_dropout": Case(nn.trainmode(nn.AlphaDropout(0.3)), (4, 5)),
    "embedding": Case(TiedOutput(nn.Embedding(5, 3)), (2, 3, 3)),
    "large_embedding": Case(TiedOutput(nn.Embedding(40, 3)), (2, 3, 3)),
    "rnn": Case(nn.RNN(2, 3), (2, 4, 2)),
    "rnn_own_activation": Case(nn.RNN(2, 3, nn.gelu), (2, 3, 2)),
    "lstm": Case(nn.LSTM(2, 3), (2, 4, 2)),
    "lstm_with_state": Case(nn.LSTM(2, 3, bias=False), (2, 4, 2), {"return_state": True}),
    "gru": Case(nn.GRU(2, 3), (2, 4, 2), {"reverse": True}),
    "bidirectional": Case(
        nn.Bidirectional(nn.LSTM(2, 3), nn.GRU(2, 2, bias=False)),
        (3, 4, 2),
        {"lengths": [4, 0, 2], "return_state": True},
    ),
    "rnn_cell": Case(nn.RNNCell(2, 3, nn.relu), (2, 2)),
    "lstm_cell": Case(nn.LSTMCell(2, 3), (2, 2)),
    "gru_cell": Case(nn.GRUCell(2, 3), (2, 2)),
    "attention": Case(nn.MultiHeadAttention(4, 2), (2, 3, 4)),
    "attention_masked": Case(nn.MultiHeadAttention(4, 2), (2, 3, 4), {"mask": MASK}),
    "attention_float_mask": Case(
        nn.MultiHeadAttention(4, 2), (2, 3, 4), {"mask": np.where(MASK, 0.5, -np.inf)}
    ),
    "transformer": Case(nn.TransformerBlock(4, 2, 6, causal=True), (2, 3, 4)),
    "scale": Case(nn.Scale((1, 3), nn.tanh), (2, 4, 3)),
    "bilinear": Case(nn.Bilinear(3, 3, 2, nn.tanh), (2, 4, 3)),
    "upsample": Case(nn.Upsample((2, 0.7)), (2, 3, 4, 2)),
    "upsample_linear": Case(nn.Upsample(size=5, mode="linear"), (2, 3, 4, 2)),
    "pixel_shuffle": Case(nn.Chain(nn.Dense(2, 8), nn.PixelShuffle(2)), (2, 3, 2, 2)),
    "weight_norm": Case(nn.WeightNorm(nn.Conv((2,), 3, 4, bias=False)), (2, 5, 3)),
    "weight_norm_recurrent": Case(nn.WeightNorm(nn.GRU(3, 2), "hidden_weight"), (2, 4, 3)),
    "parallel": Case(nn.Parallel(np.multiply, nn.Dense(3, 3), nn.Scale(3), np.sin), (2, 3)),
    "skip_connection": Case(nn.SkipConnection(nn.Dense(3, 3)), (2, 3)),
    "maxout": Case(nn.Maxout(nn.Dense(3, 2), nn.Dense(3, 2)), (4, 3)),
    "pairwise_fusion": Case(nn.PairwiseFusion(np.add, nn.Dense(3, 3), nn.Dense(3, 2)), (2, 3)),
    "chain": Case(nn.Chain(nn.Conv((2,), 2, 2), nn.flatten, nn.Dense(4, 2)), (2, 3, 2)),
}
STEP = 1e-6


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def point(case, rng):
    """The layer and an input in float64, with no parameter at a special value such as 0 or 1."""
    return redrawn((devices.f64(copy.deepcopy(case.layer)), np.empty(case.shape)), rng)


def redrawn(tree, rng):
    flat = functors.flatten(tree)
    return flat.with_parameters([0.7 * rng.standard_normal(p.shape) for p in flat.parameters])


def moved(tree, direction, step):
    flat = functors.flatten(tree)
    pairs = zip(flat.parameters, functors.trainables(direction), strict=True)
    return flat.with_parameters([p + step * d for p, d in pairs])


def outputs(case, point):
    layer, x = point
    if hasattr(layer, "rng"):
        layer.rng = np.random.default_rng(1)
    return functors.fleaves(layer(x, **case.options or {}))


def loss_of(case):
    def loss(point):
        return sum(np.sum(np.sin(y + 0.3)) for y in outputs(case, point))

    return loss


def test_every_gradient_matches_finite_differences(case, point, backend, rng):
    loss = loss_of(case)
    gradients = functors.trainables(ad.grad(loss, backend=backend)(point))
    flat = functors.flatten(point)
    assert len(gradients) == len(flat.parameters)
    for at, (path, gradient) in enumerate(zip(flat.parameter_paths(), gradients, strict=True)):
        parts = [np.zeros_like(p) for p in flat.parameters]
        parts[at] = rng.standard_normal(gradient.shape)
        rise = loss(moved(point, parts, STEP)) - loss(moved(point, parts, -STEP))
        assert np.vdot(gradient, parts[at]) == pytest.approx(rise / (2 * STEP), abs=1e-6), path


def test_second_derivatives_match_differences_of_gradients(case, point, rng):
    gradient = ad.grad(loss_of(case), backend=Tracker())
    direction = functors.trainables(redrawn(point, rng))

    def slope(point):
        pairs = zip(functors.trainables(gradient(point)), direction, strict=True)
        return sum(np.sum(g * d) for g, d in pairs)

    products = functors.trainables(ad.grad(slope, backend=Tracker())(point))
    ahead = functors.trainables(gradient(moved(point, direction, STEP)))
    behind = functors.trainables(gradient(moved(point, direction, -STEP)))
    for product, a, b in zip(products, ahead, behind, strict=True):
        np.testing.assert_allclose(product, (a - b) / (2 * STEP), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float16, 5e-2)])
def test_precision_is_kept(case, point, backend, dtype, tolerance):
    narrow = devices.astype(point, dtype)
    for y, exact in zip(outputs(case, narrow), outputs(case, point), strict=True):
        assert y.dtype == dtype
        np.testing.assert_allclose(y, exact, rtol=tolerance, atol=tolerance)
    value, gradients = ad.value_and_grad(loss_of(case), backend=backend)(narrow)
    assert {each.dtype for each in (value, *functors.trainables(gradients))} == {np.dtype(dtype)}


def test_bfloat16_is_stored_narrow_and_computed_in_float32(case, point, backend):
    narrow = devices.bf16(point)
    wide = devices.f32(narrow)
    # One branch of that case is np.sin, which gives bfloat16 for bfloat16.
    given = (narrow[0], wide[1]) if case is CASES["parallel"] else narrow
    for y, exact in zip(outputs(case, given), outputs(case, wide), strict=True):
        np.testing.assert_allclose(y, exact, rtol=1e-5, atol=1e-5, strict=True)
    gradient = ad.grad(loss_of(case), backend=backend)
    found, expected = functors.trainables(gradient(narrow)), functors.trainables(gradient(wide))
    for part, exact in zip(found, expected, strict=True):
        assert functors.is_bfloat16(part.dtype)
        np.testing.assert_allclose(devices.f32(part), exact, rtol=2**-8, atol=1e-5)
    by_input = ad.grad(lambda x: loss_of(case)((narrow[0], x)), backend=backend)(wide[1])
    np.testing.assert_allclose(by_input, expected[-1], rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "name",
    [
        *("dense", "conv_2d", "conv_transpose", "scale", "bilinear", "batch_norm", "layer_norm"),
        *("group_norm", "rnn", "rnn_own_activation", "lstm", "gru", "transformer"),
    ],
)
def test_assigning_a_wider_bias_does_not_widen_the_layer(name, backend, rng):
    def widen(path, leaf):
        return devices.f64(leaf) if str(path).endswith(("bias", "hidden_weight")) else leaf

    case = CASES[name]
    narrow = devices.f32(redrawn((copy.deepcopy(case.layer), np.empty(case.shape)), rng))
    mixed = functors.fmap_with_path(widen, narrow)
    assert outputs(case, mixed)[0].dtype == np.float32
    gradient = ad.grad(loss_of(case), backend=backend)
    found, expected = functors.trainables(gradient(mixed)), functors.trainables(gradient(narrow))
    for a, b, parameter in zip(found, expected, functors.trainables(mixed), strict=True):
        assert a.dtype == parameter.dtype
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def test_a_gradient_call_gives_the_plain_value_and_changes_no_argument(case, point, backend):
    before = copy.deepcopy(point)
    value, _ = ad.value_and_grad(loss_of(case), backend=backend)(point)
    assert value == pytest.approx(loss_of(case)(point), rel=1e-12)
    np.testing.assert_equal(functors.trainables(point), functors.trainables(before))


def test_writing_to_the_input_and_output_afterwards_does_not_change_the_gradient(
    case, point, backend
):
    def overwriting(point):
        x = np.copy(point[1])
        results = outputs(case, (point[0], x))
        x *= 5
        for y in results:
            y += 0.3
        return sum(np.sum(np.sin(y)) for y in results)

    found = functors.trainables(ad.grad(overwriting, backend=backend)(point))
    expected = functors.trainables(ad.grad(loss_of(case), backend=backend)(point))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)


def test_an_empty_batch_gives_an_empty_result(case, point, backend):
    layer, x = nn.testmode(point[0]), point[1][:0]
    case = case._replace(options=dict(case.options or {}))
    if "lengths" in case.options:
        case.options["lengths"] = []
    assert all(len(y) == 0 for y in outputs(case, (layer, x)))
    gradients = ad.grad(loss_of(case), backend=backend)((layer, x))
    assert not any(gradient.any() for gradient in functors.trainables(gradients))


def test_strides_do_not_matter(case, point):
    layer, x = point
    for y, expected in zip(
        outputs(case, (layer, np.asfortranarray(x))), outputs(case, point), strict=True
    ):
        np.testing.assert_allclose(y, expected, atol=1e-12)


def test_a_pickled_layer_computes_and_prints_the_same(case, point):
    restored = pickle.loads(pickle.dumps(point))
    assert str(restored[0]) == str(point[0])
    np.testing.assert_equal(outputs(case, restored), outputs(case, point))


def test_a_gradient_prints(case, point, backend):
    gradient, _ = ad.grad(loss_of(case), backend=backend)(point)
    assert repr(gradient).startswith(type(case.layer).__name__ + "(")
