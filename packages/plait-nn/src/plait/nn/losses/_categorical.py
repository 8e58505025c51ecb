"""Losses for a choice of one class among those on the last axis."""

import numpy as np

from plait.rules.engine import inspection

from .._errors import ShapeError
from .._plain import is_foreign
from .._softmax import log_softmax
from .._types import Array
from ._arguments import (
    Reduction,
    as_float_operand,
    as_prediction,
    as_probabilities,
    categorical_pair,
    check_labels,
    checked_smoothing,
    pair,
    reduce,
)
from ._fused import label_losses, mean_label_loss
from ._logarithms import focal_score, guarded_log, weigh


def logit_cross_entropy(
    prediction: Array,
    target: Array,
    *,
    weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_label: int | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Give the cross-entropy of ``softmax(prediction)``, stably however extreme the logits.

    Args:
        prediction: Logits of shape ``(..., classes)``.
        target: Integer labels ``(...)``, which are range-checked, or floats ``(..., classes)``.
        weight: A weight for each class. With integer labels the mean is a weighted mean.
        label_smoothing: The share of each target that is spread evenly over all the classes.
        ignore_label: A label, such as that of padding, which counts in neither the loss nor the
            mean. If every label is ignored, the loss is 0.
        reduction: ``"mean"``, ``"sum"``, or ``"none"`` for losses of shape ``(...)``.

    >>> logits = np.array([[0.0, 0.0], [0.0, -1000.0]])
    >>> logit_cross_entropy(logits, np.array([0, 1]), reduction="none").round(3)
    array([6.93e-01, 1.00e+03])
    """
    if weight is None and ignore_label is None and _is_usual(target, label_smoothing, reduction):
        return mean_label_loss(as_prediction(prediction), target)
    loss = "logit_cross_entropy"
    logits, target = categorical_pair(loss, prediction, target)
    if weight is None and not label_smoothing and _are_labels(target):
        labels, counts = _kept_labels(loss, logits, target, ignore_label)
        return _reduce_counted(weigh(counts, label_losses(logits, labels)), counts, reduction)
    scores = log_softmax(logits)
    return _from_scores(loss, scores, target, weight, label_smoothing, ignore_label, reduction)


def nll(
    prediction: Array,
    target: Array,
    *,
    weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_label: int | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Give `logit_cross_entropy` for a prediction that holds log-probabilities already.

    >>> float(nll(np.array([[-0.5, -1.0]]), np.array([1])))
    1.0
    """
    scores, target = categorical_pair("nll", prediction, target)
    return _from_scores("nll", scores, target, weight, label_smoothing, ignore_label, reduction)


def cross_entropy(
    prediction: Array,
    target: Array,
    *,
    weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_label: int | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Give `logit_cross_entropy` for a prediction that holds probabilities.

    >>> round(float(cross_entropy(np.array([[0.5, 0.5]]), np.array([1]))), 3)
    0.693
    """
    loss = "cross_entropy"
    probabilities, target = categorical_pair(loss, prediction, target)
    probabilities = as_probabilities(loss, probabilities)
    scores = guarded_log(probabilities)
    return _from_scores(loss, scores, target, weight, label_smoothing, ignore_label, reduction)


def focal(
    prediction: Array,
    target: Array,
    *,
    gamma: float = 2.0,
    weight: Array | None = None,
    ignore_label: int | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Give `cross_entropy` with each term scaled by ``(1 - p)**gamma``, so easy cases count less.

    >>> round(float(focal(np.array([[0.5, 0.5]]), np.array([1]))), 3)
    0.173
    """
    probabilities, target = categorical_pair("focal", prediction, target)
    probabilities = as_probabilities("focal", probabilities)
    scores = focal_score(probabilities, gamma)
    return _from_scores("focal", scores, target, weight, 0.0, ignore_label, reduction)


def kl_divergence(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give ``sum(target * log(target / prediction))`` for probabilities ``(..., classes)``.

    >>> round(float(kl_divergence(np.array([[0.5, 0.5]]), np.array([[1.0, 0.0]]))), 3)
    0.693
    """
    prediction, target = pair("kl_divergence", prediction, target)
    prediction = as_probabilities("kl_divergence", prediction)
    log_ratio = guarded_log(target) - guarded_log(prediction)
    return reduce(np.sum(target * log_ratio, axis=-1), reduction)


@inspection
def _is_usual(target: Array, label_smoothing: float, reduction: Reduction) -> bool:
    is_plain_mean = not label_smoothing and reduction == "mean"
    return is_plain_mean and not is_foreign(target) and _are_labels(target)


@inspection
def _are_labels(target: Array) -> bool:
    return hasattr(target, "dtype") and target.dtype.kind in "iu"


def _from_scores(
    loss: str,
    scores: Array,
    target: Array,
    weight: Array | None,
    smoothing: float,
    ignore_label: int | None,
    reduction: Reduction,
) -> Array:
    """Give ``-sum(weight * target * scores)``, where the scores are like log-probabilities."""
    classes, smoothing = scores.shape[-1], checked_smoothing(loss, smoothing)
    if weight is not None:
        weight = as_float_operand(scores, weight)
        if weight.shape != (classes,):
            raise ShapeError(
                f"{loss} needs one weight for each of {classes} classes, and got shape "
                f"{weight.shape}. To weight examples, use reduction='none' and weight the result."
            )
        scores = weigh(weight, scores)
    if not _are_labels(target):
        if ignore_label is not None:
            raise ValueError(f"{loss} got ignore_label with float targets. Give integer labels.")
        if smoothing:
            target = (1 - smoothing) * target + smoothing / classes
        return reduce(0 - np.sum(weigh(target, scores), axis=-1), reduction)

    labels, counts = _kept_labels(loss, scores, target, ignore_label)
    chosen = np.take_along_axis(scores, labels[..., None], axis=-1)[..., 0]
    losses = 0 - weigh(counts * (1 - smoothing), chosen)
    if smoothing:
        losses = losses - weigh(counts * smoothing, np.mean(scores, axis=-1))
    return _reduce_counted(losses, counts if weight is None else counts * weight[labels], reduction)


def _kept_labels(
    loss: str, scores: Array, labels: Array, ignore_label: int | None
) -> tuple[Array, Array]:
    """Give labels that are safe to index with, and a count for each: 0 if it is ignored, or 1."""
    is_kept = np.ones_like(labels, dtype=bool) if ignore_label is None else labels != ignore_label
    labels = np.where(is_kept, labels, 0)
    check_labels(loss, labels, scores.shape[-1])
    return labels, is_kept.astype(scores.dtype)


def _reduce_counted(losses: Array, counts: Array, reduction: Reduction) -> Array:
    if reduction != "mean" or not counts.size:
        return reduce(losses, reduction)
    share = np.mean(counts)  # A ratio of means, since sums overflow in half precision.
    return np.mean(losses) / np.where(share == 0, 1, share)
