import math
import pickle
from functools import partial

import numpy as np
import pytest

from plait import ad, nn
from plait.nn._activations._fused import fused_name
from plait.tracker import Tracker

INF = np.inf


def logistic(x):
    return 1 / (1 + math.exp(-x))


def softplus(x):
    return math.log1p(math.exp(x))


def elu(x, alpha=1.0):
    return x if x > 0 else alpha * math.expm1(x)


def gelu_tanh(x):
    return x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

# The definition, the values at -inf and inf, and the slopes there.
ELEMENTWISE = {
    "identity": (lambda x: x, [-INF, INF], [1, 1]),
    "relu": (lambda x: max(x, 0), [0, INF], [0, 1]),
    "relu6": (lambda x: min(max(x, 0), 6), [0, 6], [0, 0]),
    "leaky_relu": (lambda x: max(x, 0.01 * x), [-INF, INF], [0.01, 1]),
    "rrelu": (lambda x: max(x, 11 / 48 * x), [-INF, INF], [11 / 48, 1]),
    "trelu": (lambda x: x if x > 1 else 0, [0, INF], [0, 1]),
    "elu": (elu, [-1, INF], [0, 1]),
    "celu": (elu, [-1, INF], [0, 1]),
    "selu": (
        lambda x: SELU_SCALE * elu(x, SELU_ALPHA),
        [-SELU_SCALE * SELU_ALPHA, INF],
        [0, SELU_SCALE],
    ),
    "gelu": (lambda x: x * math.erfc(-x / math.sqrt(2)) / 2, [0, INF], [0, 1]),
    "gelu_tanh": (gelu_tanh, [0, INF], [0, 1]),
    "gelu_sigmoid": (lambda x: x * logistic(1.702 * x), [0, INF], [0, 1]),
    "silu": (lambda x: x * logistic(x), [0, INF], [0, 1]),
    "mish": (lambda x: x * math.tanh(softplus(x)), [0, INF], [0, 1]),
    "tanh": (math.tanh, [-1, 1], [0, 0]),
    "sigmoid": (logistic, [0, 1], [0, 0]),
    "logsigmoid": (lambda x: math.log(logistic(x)), [-INF, 0], [1, 0]),
    "softplus": (softplus, [0, INF], [0, 1]),
    "softsign": (lambda x: x / (1 + abs(x)), [-1, 1], [0, 0]),
    "softshrink": (lambda x: max(x - 0.5, 0) + min(x + 0.5, 0), [-INF, INF], [1, 1]),
    "tanhshrink": (lambda x: x - math.tanh(x), [-INF, INF], [1, 1]),
    "hardtanh": (lambda x: min(max(x, -1), 1), [-1, 1], [0, 0]),
    "hardsigmoid": (lambda x: min(max(x / 6 + 0.5, 0), 1), [0, 1], [0, 0]),
    "hardswish": (lambda x: x * min(max(x / 6 + 0.5, 0), 1), [0, INF], [0, 1]),
    "lisht": (lambda x: x * math.tanh(x), [INF, INF], [-1, 1]),
    "logcosh": (lambda x: math.log(math.cosh(x)), [INF, INF], [-1, 1]),
}
ALONG_AN_AXIS = ["softmax", "log_softmax", "logsumexp", "glu"]
POINTS = np.linspace(-7.05, 7.15, 24)

each_elementwise = pytest.mark.parametrize("name", ELEMENTWISE)
each_activation = pytest.mark.parametrize("name", [*ELEMENTWISE, *ALONG_AN_AXIS])


def slopes(f, x, backend):
    y, pullback = ad.vjp(f, x, backend=backend)
    return pullback(np.ones_like(y))[0]


@each_elementwise
def test_values_follow_the_definition(name):
    expected = [ELEMENTWISE[name][0](x) for x in POINTS]
    np.testing.assert_allclose(getattr(nn, name)(POINTS), expected, rtol=1e-12, atol=1e-14)


@each_elementwise
def test_numbers_and_integers_are_accepted(name):
    f, definition = getattr(nn, name), ELEMENTWISE[name][0]
    assert f(-0.75) == pytest.approx(definition(-0.75))
    np.testing.assert_allclose(f(np.array([-2, 3])), [definition(-2), definition(3)])
    np.testing.assert_allclose(f(np.array([3], np.uint32)), [definition(3)])


@pytest.mark.parametrize(("f", "expected"), [(nn.hardsigmoid, 1), (nn.softsign, 255 / 256)])
def test_a_byte_does_not_wrap_around(f, expected):
    assert f(np.array([255], np.uint8)) == expected


@each_activation
def test_gradients_match_finite_differences(name, backend):
    def loss(x):
        return np.sum(np.sin(getattr(nn, name)(x)))

    x = POINTS.reshape(6, 4)
    expected = ad.grad(loss, backend=ad.FiniteDiff())(x)
    np.testing.assert_allclose(ad.grad(loss, backend=backend)(x), expected, atol=1e-6)


@each_activation
def test_second_derivatives_match_finite_differences(name):
    gradient = ad.grad(lambda x: np.sum(np.sin(getattr(nn, name)(x))), backend=Tracker())
    x, v = POINTS.reshape(6, 4), np.cos(POINTS).reshape(6, 4)
    found = ad.grad(lambda x: np.sum(gradient(x) * v), backend=Tracker())(x)
    expected = (gradient(x + 1e-6 * v) - gradient(x - 1e-6 * v)) / 2e-6
    np.testing.assert_allclose(found, expected, atol=1e-6)


@each_elementwise
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.filterwarnings("error")
def test_extreme_inputs_give_the_limits(name, dtype, backend):
    f, (_, values, limits) = getattr(nn, name), ELEMENTWISE[name]
    np.testing.assert_allclose(f(np.array([-INF, INF], dtype)), values, rtol=1e-6)
    assert np.isfinite(f(np.array([-1e30, 1e30], dtype))).all()
    found = slopes(f, np.array([-INF, INF, -1e30, 1e30], dtype), backend)
    np.testing.assert_allclose(found, limits * 2, atol=1e-6)


@each_activation
def test_nan_is_passed_on(name):
    assert np.isnan(getattr(nn, name)(np.array([np.nan, np.nan]))).all()


@each_activation
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_precision_is_kept(name, dtype):
    f, x = getattr(nn, name), POINTS.astype(dtype)
    assert f(x).dtype == dtype
    np.testing.assert_allclose(f(x), f(x.astype(float)), atol=16 * np.finfo(dtype).eps)


@each_activation
def test_activations_pickle_and_print_by_name(name):
    layer = pickle.loads(pickle.dumps(nn.Dense(2, 2, getattr(nn, name))))
    assert layer.activation is getattr(nn, name)
    assert repr(layer) == ("Dense(2, 2)" if name == "identity" else f"Dense(2, 2, {name})")


@pytest.mark.parametrize(
    ("dtype", "lowest", "rtol"), [(np.float64, -37, 1e-12), (np.float32, -12, 2e-5)]
)
def test_gelu_is_accurate_far_into_the_tail(dtype, lowest, rtol):
    x = np.linspace(lowest, 9, 4001).astype(dtype)
    expected = [ELEMENTWISE["gelu"][0](float(each)) for each in x]
    np.testing.assert_allclose(nn.gelu(x), expected, rtol=rtol)


def test_an_activation_with_settings_prints_by_name():
    layer = nn.Dense(2, 2, partial(nn.leaky_relu, slope=0.2))
    assert repr(layer) == "Dense(2, 2, partial(leaky_relu, slope=0.2))"


@each_activation
def test_a_complex_input_has_the_right_gradient_or_is_refused(name, backend):
    def loss(z):
        return np.sum(np.sin(np.real((1 + 2j) * getattr(nn, name)(z))))

    z = np.array([1.3 + 0.4j, -0.7 - 0.6j])
    try:
        found = ad.grad(loss, backend=backend)(z)
    except TypeError as error:
        assert "is for real numbers, and got complex128" in str(error)
    else:
        np.testing.assert_allclose(found, ad.grad(loss, backend=ad.FiniteDiff())(z), atol=1e-6)


def test_logcosh_does_not_cancel_near_zero():
    assert nn.logcosh(np.float32(1e-4)) == pytest.approx(5e-9, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("f", "slope"), [(nn.relu, 0), (nn.relu6, 0), (nn.elu, 1), (nn.celu, 1), (nn.softplus, 0.5)]
)
def test_slope_at_zero(f, slope, backend):
    assert slopes(f, np.zeros(2), backend).tolist() == [slope, slope]


def test_relu_shields_its_input_from_an_infinite_slope(backend):
    with np.errstate(divide="ignore"):
        found = slopes(lambda x: np.sqrt(nn.relu(x)), np.array([-1.0, 4.0]), backend)
    assert found.tolist() == [0, 0.25]


@pytest.mark.parametrize("f", [nn.sigmoid, nn.tanh, nn.gelu, nn.silu, nn.softplus])
def test_an_unused_nan_does_not_poison_the_gradient(f, backend):
    found = slopes(lambda x: np.where(np.isnan(x), 0, f(x)), np.array([np.nan, 1.0]), backend)
    assert found[0] == 0 and found[1] > 0


def test_the_slope_of_leaky_relu_can_be_learnt(backend):
    x = np.array([-2.0, 5.0, -1.0])
    assert ad.grad(lambda slope: np.sum(nn.leaky_relu(x, slope)), backend=backend)(0.1) == -3


def test_rrelu_draws_a_slope_for_each_element(backend):
    x = -np.ones(1000, np.float32)
    y = nn.rrelu(x, rng=0)
    assert y.dtype == np.float32
    assert 1 / 8 <= -y.max() < 0.13 and 0.33 < -y.min() <= 1 / 3
    np.testing.assert_array_equal(slopes(lambda x: nn.rrelu(x, rng=0), x, backend), -y)


def test_the_range_of_rrelu_can_be_learnt(backend):
    shares = np.random.default_rng(0).random(3)
    found = ad.grad(lambda high: np.sum(nn.rrelu(-np.ones(3), 0, high, rng=0)), backend=backend)
    assert found(0.5) == pytest.approx(-shares.sum())


@pytest.mark.filterwarnings("error")
def test_softmax_is_stable_at_extreme_logits(backend):
    x = np.array(
        [[1e30, 1e30, 0], [INF, 0, -INF], [INF, INF, 1], [-INF] * 3, [3e38, -3e38, 0]], np.float32
    )
    expected = [[0.5, 0.5, 0], [1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3, [1, 0, 0]]
    np.testing.assert_allclose(nn.softmax(x), expected)
    np.testing.assert_allclose(np.exp(nn.log_softmax(x)), expected, rtol=1e-6)
    np.testing.assert_allclose(nn.logsumexp(x), [1e30, INF, INF, -INF, 3e38])
    np.testing.assert_allclose(slopes(nn.logsumexp, x, backend), expected)


@pytest.mark.parametrize("axis", [0, -2, (0, 2)])
def test_softmax_runs_along_any_axes(axis):
    x = POINTS.reshape(2, 3, 4)
    totals = np.exp(x).sum(axis, keepdims=True)
    np.testing.assert_allclose(nn.softmax(x, axis=axis), np.exp(x) / totals)
    np.testing.assert_allclose(nn.logsumexp(x, axis=axis), np.log(totals).squeeze(axis))


def test_softmax_counts_past_the_range_of_half_precision():
    assert nn.log_softmax(np.zeros(100_000, np.float16))[0] == pytest.approx(-math.log(1e5), 1e-3)


def test_glu_refuses_an_odd_size():
    with pytest.raises(nn.ShapeError, match=r"glu halves axis -1, and got shape \(2, 3\)"):
        nn.glu(np.ones((2, 3)))


def test_only_the_real_activations_are_fused():
    def relu(x):
        return x

    functions = [nn.identity, nn.swish, np.tanh, nn.mish, relu, nn.Dense(1, 1)]
    assert list(map(fused_name, functions)) == ["identity", "silu", "tanh", None, None, None]
