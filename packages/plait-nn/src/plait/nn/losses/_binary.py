"""Losses for a yes or no at each element. Prediction and target have one shape."""

import numpy as np

from plait import devices, rules

from .._errors import ShapeError
from .._special import log1p_exp, rectify
from .._types import Array
from ._arguments import (
    Reduction,
    as_float_operand,
    as_operand,
    as_prediction,
    as_probabilities,
    binary_pair,
    checked_smoothing,
    pair,
    reduce,
)
from ._fused import binary_losses
from ._logarithms import focal_score, guarded_log, weigh


def logit_binary_cross_entropy(
    prediction: Array,
    target: Array,
    *,
    positive_weight: Array | None = None,
    label_smoothing: float = 0.0,
    reduction: Reduction = "mean",
) -> Array:
    """Give the cross-entropy of ``sigmoid(prediction)``, stably however extreme the logits.

    Args:
        prediction: Logits of any shape.
        target: Of the same shape: integers, which must be 0 or 1, booleans, or floats.
        positive_weight: The weight of a positive target, relative to a negative one. It is a
            number, or one for each position on the last axis.
        label_smoothing: Each target becomes ``(1 - s) * target + s / 2``, for this value ``s``.
        reduction: ``"mean"``, ``"sum"``, or ``"none"`` to keep the shape.

    >>> logit_binary_cross_entropy(np.array([np.inf, -1000.0]), np.array([1, 1]), reduction="none")
    array([   0., 1000.])
    """
    loss = "logit_binary_cross_entropy"
    logits, target = binary_pair(loss, prediction, target)
    target = _smoothed(loss, target, label_smoothing)
    if positive_weight is None:
        return reduce(binary_losses(logits, target), reduction)
    yes = target * _positive_weight(loss, logits, positive_weight)
    return reduce(weigh(yes, log1p_exp(-logits)) + weigh(1 - target, log1p_exp(logits)), reduction)


def binary_cross_entropy(
    prediction: Array,
    target: Array,
    *,
    positive_weight: Array | None = None,
    label_smoothing: float = 0.0,
    reduction: Reduction = "mean",
) -> Array:
    """Give `logit_binary_cross_entropy` for a prediction that holds probabilities.

    >>> round(float(binary_cross_entropy(np.array([0.5, 0.5]), np.array([0, 1]))), 3)
    0.693
    """
    loss = "binary_cross_entropy"
    p, target = binary_pair(loss, prediction, target)
    p = as_probabilities(loss, p)
    target = _smoothed(loss, target, label_smoothing)
    yes = target if positive_weight is None else target * _positive_weight(loss, p, positive_weight)
    return reduce(-yes * guarded_log(p) - (1 - target) * guarded_log(1 - p), reduction)


def binary_focal(
    prediction: Array, target: Array, *, gamma: float = 2.0, reduction: Reduction = "mean"
) -> Array:
    """Give `binary_cross_entropy` with each term scaled by its error to the power ``gamma``.

    >>> round(float(binary_focal(np.array([0.5]), np.array([1]))), 3)
    0.173
    """
    p, target = binary_pair("binary_focal", prediction, target)
    p = as_probabilities("binary_focal", p)
    scores = target * focal_score(p, gamma) + (1 - target) * focal_score(1 - p, gamma)
    return reduce(-scores, reduction)


def hinge(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give ``max(0, 1 - prediction * target)``, for targets of -1 or 1 in the same shape.

    >>> hinge(np.array([2.0, 0.5]), np.array([1, -1]), reduction="none")
    array([0. , 1.5])
    """
    return reduce(_shortfall("hinge", prediction, target), reduction)


def squared_hinge(prediction: Array, target: Array, *, reduction: Reduction = "mean") -> Array:
    """Give the square of `hinge` at each element.

    >>> squared_hinge(np.array([2.0, 0.5]), np.array([1, -1]), reduction="none")
    array([0.  , 2.25])
    """
    return reduce(np.square(_shortfall("squared_hinge", prediction, target)), reduction)


def siamese_contrastive(
    prediction: Array, target: Array, *, margin: float = 1.0, reduction: Reduction = "mean"
) -> Array:
    """Pull distances with target 0 towards 0, and push those with target 1 out to ``margin``.

    >>> siamese_contrastive(np.array([0.25, 0.25]), np.array([0, 1]), reduction="none")
    array([0.0625, 0.5625])
    """
    if not margin >= 0:
        raise ValueError(f"siamese_contrastive needs a margin of at least 0, and got {margin}.")
    distance, target = binary_pair("siamese_contrastive", prediction, target)
    too_near = rectify(float(margin) - distance)
    return reduce((1 - target) * np.square(distance) + target * np.square(too_near), reduction)


def dice(prediction: Array, target: Array, *, smooth: float = 1.0) -> Array:
    """Give one minus the Dice overlap of two masks of one shape, taken over all their elements.

    That is ``1 - (2 * sum(p * t) + smooth) / (sum(p**2) + sum(t**2) + smooth)``.

    >>> float(dice(np.array([1.0, 0.0, 0.0]), np.array([1, 1, 0])))
    0.25
    """
    p, t = binary_pair("dice", prediction, target)
    smooth = float(smooth) / max(p.size, 1)  # Means, since sums overflow in half precision.
    return 1 - (2 * np.mean(p * t) + smooth) / (np.mean(p * p + t * t) + smooth)


def tversky(prediction: Array, target: Array, *, beta: float = 0.7, smooth: float = 1.0) -> Array:
    """Give one minus the Tversky overlap of two masks of one shape, over all their elements.

    A false positive costs ``beta``, and a false negative ``1 - beta``.

    >>> round(float(tversky(np.array([1.0, 1.0]), np.array([1, 0]), beta=0.5)), 6)
    0.2
    """
    p, t = binary_pair("tversky", prediction, target)
    beta = float(beta)
    hits = np.mean(p * t) + float(smooth) / max(p.size, 1)
    misses = np.mean(beta * p * (1 - t) + (1 - beta) * (1 - p) * t)
    return misses / (hits + misses)


def _smoothed(loss: str, target: Array, smoothing: float) -> Array:
    smoothing = checked_smoothing(loss, smoothing)
    return (1 - smoothing) * target + smoothing / 2 if smoothing else target


def _positive_weight(loss: str, prediction: Array, weight: Array) -> Array:
    weight = as_float_operand(prediction, weight)
    if weight.shape not in ((), prediction.shape[-1:]):
        raise ShapeError(
            f"{loss} needs a positive_weight that is a number or of shape {prediction.shape[-1:]}, "
            f"and got shape {weight.shape}."
        )
    return weight


def _shortfall(loss: str, prediction: Array, target: Array) -> Array:
    prediction = as_prediction(prediction)
    given = as_operand(prediction, target)
    if given.dtype.kind in "iub":
        _check_signs(loss, given)
    prediction, target = pair(loss, prediction, target)
    return rectify(1 - prediction * target)


@rules.non_differentiable
def _check_signs(loss: str, labels: Array) -> None:
    is_sign = np.abs(labels) == 1
    devices.extend.require(
        np.all(is_sign),
        lambda: ValueError(
            f"{loss} takes labels of -1 or 1, and got {devices.cpu(labels[~is_sign])[0]}. For "
            "labels of 0 or 1, pass 2 * target - 1."
        ),
    )
