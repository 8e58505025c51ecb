import itertools

import numpy as np
import pytest

from plait import ad, nn
from plait.nn.losses import ctc
from plait.tracker import Tracker

LOGITS = np.random.default_rng(0).normal(size=(4, 5, 3))
TARGET = [[1, 2], [2, 2, 1], [], [1]]
LENGTHS = [5, 4, 3, 1]


def by_enumeration(logits, labels, blank=0):
    probabilities, total = nn.softmax(logits), 0
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == labels:
            total += probabilities[np.arange(len(path)), path].prod()
    return -np.log(total)


def loss(logits):
    return ctc(logits, TARGET, lengths=LENGTHS)


def test_the_loss_sums_over_every_alignment():
    expected = [by_enumeration(x[:n], y) for x, y, n in zip(LOGITS, TARGET, LENGTHS, strict=True)]
    np.testing.assert_allclose(ctc(LOGITS, TARGET, lengths=LENGTHS, reduction="none"), expected)
    assert loss(LOGITS) == pytest.approx(np.mean(np.divide(expected, [2, 3, 1, 1])))


def test_any_class_can_be_the_blank():
    expected = by_enumeration(LOGITS[0], [0, 0, 1], blank=2)
    assert ctc(LOGITS[:1], [[0, 0, 1]], blank=2, reduction="sum") == pytest.approx(expected)


def test_padding_is_never_read(backend):
    is_frame = np.arange(5) < np.array(LENGTHS)[:, None]
    logits = np.where(is_frame[..., None], LOGITS, np.nan).astype(np.float32)
    padded = np.array([[1, 2, -1], [2, 2, 1], [0, 0, 0], [1, 99, 99]])
    f = ad.value_and_grad(ctc, backend=backend)
    value, gradient = f(logits, padded, lengths=LENGTHS, target_lengths=[2, 3, 0, 1])
    assert value.dtype == np.float32 and value == pytest.approx(loss(LOGITS), rel=1e-6)
    np.testing.assert_allclose(gradient, ad.grad(loss, backend=ad.FiniteDiff())(LOGITS), atol=1e-6)


def test_second_derivatives_match_finite_differences():
    gradient, v = ad.grad(loss, backend=Tracker()), np.cos(LOGITS)
    found = ad.grad(lambda x: np.sum(gradient(x) * v), backend=Tracker())(LOGITS)
    expected = (gradient(LOGITS + 1e-6 * v) - gradient(LOGITS - 1e-6 * v)) / 2e-6
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(("zero_infinity", "expected"), [(False, np.inf), (True, 0)])
def test_labels_that_cannot_fit_have_no_gradient(zero_infinity, expected, backend):
    f = ad.value_and_grad(ctc, backend=backend)
    value, gradient = f(LOGITS[:1, :2], [[1, 1]], zero_infinity=zero_infinity)
    assert value == expected and not gradient.any()


@pytest.mark.filterwarnings("error")
def test_impossible_classes_leave_the_gradient_finite(backend):
    logits = np.array([[[0, 0, -np.inf], [-np.inf, 1e30, -np.inf]]])
    value, gradient = ad.value_and_grad(ctc, backend=backend)(logits, [[1]])
    assert value == pytest.approx(0)
    np.testing.assert_allclose(gradient, 0, atol=1e-15)


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ([[1], [2]], {}, "one sequence of labels for each example"),
        ([[1, 0]], {}, "other than the blank.* pass target_lengths"),
        ([[1.0]], {}, "needs integer labels"),
        ([[1, 3]], {}, r"label 3 at target\[0, 1\]"),
        ([[1]], {"blank": 3}, "blank=3"),
        ([[1]], {"lengths": [6]}, r"lengths\[0\] = 6, outside 0 to 5"),
        ([[1]], {"target_lengths": [1, 1]}, "target_lengths to hold one integer"),
    ],
)
def test_bad_arguments_are_refused(target, settings, message):
    with pytest.raises(ValueError, match=message):
        ctc(LOGITS[:1], target, **settings)
