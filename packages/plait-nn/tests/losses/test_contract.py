"""What every loss promises."""

import inspect
from functools import partial

import numpy as np
import pytest

from plait import ad, nn
from plait.nn import losses
from plait.tracker import Tracker

rng = np.random.default_rng(0)
LOGITS = rng.normal(size=(4, 3))
P, Q = rng.dirichlet(np.full(3, 4), size=(2, 4))
LABELS = np.array([0, 2, 1, 2])
BITS = np.eye(3, dtype=int)[LABELS]
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
SIGMOID = 1 / (1 + np.exp(-LOGITS))
ERROR = np.abs(LOGITS - Q)


def binary(p, t, gamma=0):
    return -t * (1 - p) ** gamma * np.log(p) - (1 - t) * p**gamma * np.log(1 - p)


# The prediction, the target, and the losses before they are reduced. CTC has its own tests.
CASES = {
    "mse": (LOGITS, Q, ERROR**2),
    "mae": (LOGITS, Q, ERROR),
    "msle": (P, Q, np.log(P / Q) ** 2),
    "huber": (LOGITS, Q, np.where(ERROR < 1, ERROR**2 / 2, ERROR - 0.5)),
    "poisson": (P, 3 * BITS, P - 3 * BITS * np.log(P)),
    "logit_cross_entropy": (LOGITS, LABELS, -np.log(SOFTMAX[BITS == 1])),
    "cross_entropy": (P, Q, -(Q * np.log(P)).sum(1)),
    "nll": (LOGITS, LABELS, -LOGITS[BITS == 1]),
    "focal": (P, Q, -(Q * (1 - P) ** 2 * np.log(P)).sum(1)),
    "kl_divergence": (P, Q, (Q * np.log(Q / P)).sum(1)),
    "logit_binary_cross_entropy": (LOGITS, Q, binary(SIGMOID, Q)),
    "binary_cross_entropy": (P, BITS, binary(P, BITS)),
    "binary_focal": (P, Q, binary(P, Q, gamma=2)),
    "hinge": (LOGITS, 2 * BITS - 1, np.maximum(0, 1 - LOGITS * (2 * BITS - 1))),
    "squared_hinge": (LOGITS, 2 * BITS - 1, np.maximum(0, 1 - LOGITS * (2 * BITS - 1)) ** 2),
    "siamese_contrastive": (2 * P, BITS, np.where(BITS, np.maximum(0, 1 - 2 * P), 2 * P) ** 2),
    "dice": (P, BITS, 1 - (2 * (P * BITS).sum() + 1) / ((P**2).sum() + 4 + 1)),
    "tversky": (P, BITS, 1 - ((P * BITS).sum() + 1) / (0.7 * P.sum() + 0.3 * 4 + 1)),
}

each_loss = pytest.mark.parametrize("name", CASES)


def test_every_loss_has_a_case():
    assert {*CASES, "ctc"} == set(losses.__all__)


@each_loss
def test_values_follow_the_definition(name):
    f, (prediction, target, expected) = getattr(losses, name), CASES[name]
    assert f(prediction, target) == pytest.approx(np.mean(expected), rel=1e-12)
    assert f(prediction.tolist(), target.tolist()) == pytest.approx(np.mean(expected), rel=1e-12)
    if "reduction" in inspect.signature(f).parameters:
        assert f(prediction, target, reduction="sum") == pytest.approx(np.sum(expected), rel=1e-12)
        np.testing.assert_allclose(f(prediction, target, reduction="none"), expected, strict=True)
        with pytest.raises(ValueError, match="must be 'mean', 'sum' or 'none', and got 'max'"):
            f(prediction, target, reduction="max")


@each_loss
def test_gradients_match_finite_differences(name, backend):
    f, (prediction, target, _) = getattr(losses, name), CASES[name]
    argnums = (0, 1) if target.dtype.kind == "f" else 0
    found = ad.grad(f, argnums, backend=backend)(prediction, target)
    expected = ad.grad(f, argnums, backend=ad.FiniteDiff())(prediction, target)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@each_loss
def test_second_derivatives_match_finite_differences(name):
    f, (x, target, _) = getattr(losses, name), CASES[name]
    gradient = ad.grad(lambda x: f(x, target) ** 2, backend=Tracker())
    found = ad.grad(lambda x: np.sum(gradient(x) * Q), backend=Tracker())(x)
    expected = (gradient(x + 1e-6 * Q) - gradient(x - 1e-6 * Q)) / 2e-6
    np.testing.assert_allclose(found, expected, atol=1e-6)


@each_loss
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_predictions_precision_is_kept(name, dtype, backend):
    f, (prediction, target, expected) = getattr(losses, name), CASES[name]
    value, gradient = ad.value_and_grad(f, backend=backend)(prediction.astype(dtype), target)
    assert value.dtype == gradient.dtype == f(prediction.astype(dtype), target).dtype == dtype
    assert value == pytest.approx(np.mean(expected), abs=16 * float(np.finfo(dtype).eps))


@each_loss
@pytest.mark.parametrize("misshape", [partial(np.expand_dims, axis=-1), lambda target: target[:1]])
def test_shapes_that_would_broadcast_are_refused(name, misshape):
    prediction, target, _ = CASES[name]
    with pytest.raises(nn.ShapeError, match=rf"^{name} .*\(4, 3\)"):
        getattr(losses, name)(prediction, misshape(target))


@pytest.mark.parametrize(
    "name", ["cross_entropy", "focal", "kl_divergence", "binary_cross_entropy", "binary_focal"]
)
class TestLossesOfProbabilities:
    def test_logits_are_refused(self, name):
        with pytest.raises(ValueError, match=f"{name} takes probabilities"):
            getattr(losses, name)(LOGITS, Q)

    @pytest.mark.filterwarnings("error")
    def test_certainty_is_finite_whether_right_or_wrong(self, name, backend):
        certain = np.array([[1, 0], [1, 0]], np.float32)
        value, gradient = ad.value_and_grad(getattr(losses, name), backend=backend)(
            certain, np.eye(2)
        )
        assert 1 < value < 100 and np.isfinite(gradient).all()


def test_a_number_serves_as_a_target_of_any_shape():
    assert losses.mse(LOGITS, 1) == pytest.approx(np.mean((LOGITS - 1) ** 2))


def test_unsigned_integers_do_not_wrap_around():
    assert losses.mae(np.array([1], np.uint8), np.array([3], np.uint8)) == 2


def test_mse_of_complex_numbers_is_real(backend):
    value, gradient = ad.value_and_grad(losses.mse, backend=backend)(
        np.array([3 + 4j]), np.zeros(1)
    )
    assert value == 25 and gradient == [6 + 8j]


def check_second_row_is_ignored(loss, prediction, backend):
    """Whatever that row holds, the value and the gradient are those for an ordinary row."""
    value, gradient = ad.value_and_grad(loss, backend=backend)(prediction)
    assert not gradient[1].any()
    spoilt = prediction.copy()
    spoilt[1] = np.nan
    found = ad.value_and_grad(loss, backend=backend)(spoilt)
    np.testing.assert_allclose(found[0], value, rtol=1e-6)
    np.testing.assert_allclose(found[1], gradient, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("dice", "tversky")])
def test_nan_in_a_row_that_is_left_out_has_no_gradient(name, backend):
    f, (prediction, target, _) = getattr(losses, name), CASES[name]
    check_second_row_is_ignored(
        lambda x: np.sum(f(x, target, reduction="none")[[0, 2, 3]]), prediction, backend
    )


IGNORING = {
    "label": lambda x: losses.logit_cross_entropy(x, np.array([0, -1, 1, 2]), ignore_label=-1),
    "smoothed": lambda x: losses.logit_cross_entropy(
        x, LABELS, ignore_label=2, label_smoothing=0.1
    ),
    "weight": lambda x: losses.logit_cross_entropy(x, LABELS, weight=[1.0, 2.0, 0.0]),
    "zero target": lambda x: losses.logit_cross_entropy(x, Q * [[1], [0], [1], [1]]),
    "nll": lambda x: losses.nll(nn.log_softmax(x), LABELS, ignore_label=2),
    "softmax": lambda x: losses.cross_entropy(nn.softmax(x), LABELS, ignore_label=2),
    "focal": lambda x: losses.focal(nn.softmax(x), LABELS, ignore_label=2),
    "logsumexp": lambda x: np.sum(nn.logsumexp(x)[[0, 2]]),
    "ctc": lambda x: losses.ctc(x[:, None], [[1]] * 4, reduction="none")[0],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("way", IGNORING)
def test_nan_logits_in_an_ignored_row_have_no_gradient(way, dtype, backend):
    check_second_row_is_ignored(IGNORING[way], LOGITS.astype(dtype), backend)


def test_nan_logits_in_a_row_that_counts_give_a_nan_gradient(backend):
    for loss in IGNORING.values():
        spoilt = np.where([[True], [False], [False], [False]], np.nan, LOGITS)
        assert np.isnan(ad.grad(loss, backend=backend)(spoilt)[0]).all()
