import numpy as np
import pytest

from plait import ad, nn
from plait.nn import losses

LOGITS = np.random.default_rng(0).normal(size=(2, 3, 4))
LABELS = np.array([[0, 3, 1], [2, 2, 0]])
SURPRISE = np.log(np.exp(LOGITS).sum(-1, keepdims=True)) - LOGITS
ONE_HOT = np.eye(4)[LABELS]
WEIGHT = np.array([0.5, 1.0, 2.0, 0.0])


@pytest.mark.parametrize(
    "settings",
    [{}, {"label_smoothing": 0.2}, {"weight": WEIGHT}, {"weight": WEIGHT, "label_smoothing": 0.2}],
)
def test_labels_and_one_hot_targets_agree(settings, backend):
    f = ad.value_and_grad(losses.logit_cross_entropy, backend=backend)
    value, gradient = f(LOGITS, LABELS, reduction="sum", **settings)
    dense_value, dense_gradient = f(LOGITS, ONE_HOT, reduction="sum", **settings)
    smoothing = settings.get("label_smoothing", 0)
    target = ONE_HOT * (1 - smoothing) + smoothing / 4
    assert value == pytest.approx(np.sum(settings.get("weight", 1) * target * SURPRISE))
    assert dense_value == pytest.approx(value)
    np.testing.assert_allclose(gradient, dense_gradient, atol=1e-14)


def test_class_weights_give_a_weighted_mean():
    expected = np.average((ONE_HOT * SURPRISE).sum(-1), weights=WEIGHT[LABELS])
    assert losses.logit_cross_entropy(LOGITS, LABELS, weight=WEIGHT) == pytest.approx(expected)


@pytest.mark.parametrize("ignored", [-100, 2])
@pytest.mark.parametrize("settings", [{}, {"weight": WEIGHT, "label_smoothing": 0.1}])
def test_an_ignored_label_is_as_if_its_row_were_not_there(ignored, settings, backend):
    f, kept = ad.value_and_grad(losses.logit_cross_entropy, backend=backend), LABELS != 2
    logits = np.where(kept[..., None], LOGITS, [-np.inf, 0, np.inf, 0])
    value, gradient = f(logits, np.where(kept, LABELS, ignored), ignore_label=ignored, **settings)
    expected_value, expected_gradient = f(LOGITS[kept], LABELS[kept], **settings)
    assert value == pytest.approx(expected_value)
    np.testing.assert_allclose(gradient[kept], expected_gradient)
    assert not gradient[~kept].any()


def test_a_batch_of_only_ignored_labels_costs_nothing(backend):
    f = ad.value_and_grad(losses.logit_cross_entropy, backend=backend)
    value, gradient = f(LOGITS, np.full((2, 3), -1), ignore_label=-1)
    assert value == 0 and not gradient.any()


def test_a_lone_example_needs_no_batch_axis(backend):
    value, gradient = ad.value_and_grad(losses.logit_cross_entropy, backend=backend)(np.zeros(2), 1)
    assert value == pytest.approx(np.log(2)) and gradient.tolist() == [0.5, -0.5]


@pytest.mark.parametrize("as_target", [np.array, lambda labels: np.eye(3)[labels]])
@pytest.mark.parametrize(
    ("logits", "label", "loss", "slopes"),
    [
        ([1e30, -1e30, 0], 1, 2e30, [1, -1, 0]),
        ([1e30, 1e30, 0], 0, np.log(2), [-0.5, 0.5, 0]),
        ([0, 0, -np.inf], 0, np.log(2), [-0.5, 0.5, 0]),
        ([np.inf, 0, -np.inf], 0, 0, [0, 0, 0]),
        ([np.inf, 0, 0], 1, np.inf, [1, -1, 0]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_extreme_logits_give_the_limit(logits, label, loss, slopes, as_target, backend):
    f = ad.value_and_grad(losses.logit_cross_entropy, backend=backend)
    value, gradient = f(np.array([logits], np.float32), as_target([label]))
    assert value == pytest.approx(loss)
    np.testing.assert_allclose(gradient, [slopes], atol=1e-7)


@pytest.mark.parametrize(
    "f", [losses.logit_cross_entropy, losses.cross_entropy, losses.nll, losses.focal]
)
@pytest.mark.parametrize("settings", [{}, {"ignore_label": -100}, {"weight": WEIGHT}])
@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_out_of_range_is_named(f, settings, label):
    labels = np.array([[0, 1, 2], [3, label, 0]], np.int8)
    with pytest.raises(ValueError, match=rf"label {label} at target\[1, 1\].* 4 classes"):
        f(nn.softmax(LOGITS), labels, **settings)


def test_float_targets_are_not_range_checked():
    expected = -2 * losses.logit_cross_entropy(LOGITS, LABELS)
    assert losses.logit_cross_entropy(LOGITS, -2 * ONE_HOT) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (LABELS.astype(float), {}, r"Give integer labels of shape \(2, 3\)"),
        (ONE_HOT.astype(int), {}, r"float targets of shape \(2, 3, 4\)"),
        (LABELS, {"weight": np.ones(3)}, "one weight for each of 4 classes"),
        (LABELS, {"label_smoothing": 1.5}, "label_smoothing between 0 and 1"),
        (ONE_HOT, {"ignore_label": 0}, "ignore_label with float targets"),
    ],
)
def test_bad_arguments_are_refused(target, settings, message):
    with pytest.raises(ValueError, match=message):
        losses.logit_cross_entropy(LOGITS, target, **settings)


def test_changing_the_labels_afterwards_does_not_change_the_gradient(backend):
    def loss(logits):
        labels = np.array([1])
        value = losses.logit_cross_entropy(logits, labels)
        labels[0] = 0
        return value

    assert ad.grad(loss, backend=backend)(np.zeros((1, 2))).tolist() == [[0.5, -0.5]]
