import numpy as np
import pytest

from plait import ad, nn
from plait.nn import losses


@pytest.mark.parametrize("settings", [{}, {"positive_weight": 1}])
@pytest.mark.filterwarnings("error")
def test_extreme_logits_give_the_limit(settings, backend):
    logits = np.array([np.inf, -np.inf, np.inf, 1e30, -1e30, 0, 40], np.float32)
    target = np.array([1, 0, 0, 0, 1, 1, 1])

    def each(logits):
        return losses.logit_binary_cross_entropy(logits, target, reduction="none", **settings)

    values, pullback = ad.vjp(each, logits, backend=backend)
    np.testing.assert_allclose(
        values, [0, 0, np.inf, 1e30, 1e30, np.log(2), np.exp(-40)], rtol=1e-6
    )
    np.testing.assert_allclose(
        pullback(np.ones_like(values))[0], [0, 0, 1, 1, -1, -0.5, 0], atol=1e-7
    )


def test_weights_and_smoothing_mean_the_same_for_logits_and_probabilities():
    p, target = np.array([[0.2, 0.7], [0.9, 0.4]]), np.array([[True, False], [False, True]])
    settings = {"positive_weight": [2, 3], "label_smoothing": 0.2}
    smooth = np.where(target, 0.9, 0.1)
    expected = pytest.approx(-np.mean([2, 3] * smooth * np.log(p) + (1 - smooth) * np.log(1 - p)))
    assert losses.binary_cross_entropy(p, target, **settings) == expected
    assert losses.logit_binary_cross_entropy(np.log(p / (1 - p)), target, **settings) == expected


@pytest.mark.parametrize("label", [-1, 2])
def test_integer_labels_must_be_0_or_1(label):
    with pytest.raises(ValueError, match=rf"label {label} at target\[1\]"):
        losses.logit_binary_cross_entropy(np.zeros(2), np.array([0, label]))


def test_hinge_refuses_labels_of_0_and_1():
    with pytest.raises(ValueError, match=r"labels of -1 or 1, and got 0\. .*2 \* target - 1"):
        losses.hinge(np.zeros(2), np.array([1, 0]))


def test_a_positive_weight_that_would_broadcast_is_refused():
    with pytest.raises(nn.ShapeError, match=r"positive_weight .* got shape \(2, 1\)"):
        losses.logit_binary_cross_entropy(np.zeros(2), np.ones(2), positive_weight=np.ones((2, 1)))


def test_a_small_probability_in_single_precision_has_its_true_loss():
    p = np.float32([1e-7, 1])
    losses = nn.losses.binary_cross_entropy(p, np.array([1, 1]), reduction="none")
    np.testing.assert_allclose(losses, [7 * np.log(10), 0], rtol=1e-5)


def test_a_probability_that_rounding_took_out_of_range_counts_as_certain(backend):
    f, target = ad.value_and_grad(losses.binary_cross_entropy, backend=backend), np.array([1, 0, 1])
    value, gradient = f(np.float32([1 + 1e-6, -1e-6, 0.5]), target)
    assert value == pytest.approx(np.log(2) / 3)
    np.testing.assert_allclose(gradient, [0, 0, -2 / 3], rtol=1e-6)
