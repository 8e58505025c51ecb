"""Cross-entropies from logits, as primitives: each is one operation to an engine."""

import numpy as np

from plait import devices, rules

from .._kernels import _cross_entropy as kernels
from .._special import check_real, logistic
from .._types import Array, Cotangents, Pullback
from ._arguments import categorical_pair, check_labels
from ._logarithms import weigh


def _run_kernel(logits: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Give the losses, the probabilities and the labels, with all leading axes as one."""
    if logits.ndim != 2:
        logits, labels = np.reshape(logits, (labels.size, logits.shape[-1])), np.ravel(labels)
    return *kernels.cross_entropy(logits, labels), labels


@rules.primitive
def label_losses(logits: Array, labels: Array) -> Array:
    """Give the loss of each row of logits ``(..., classes)``, for labels that are in range."""
    return np.reshape(_run_kernel(logits, labels)[0], labels.shape)


@rules.rrule(label_losses)
def label_losses_rule(logits: Array, labels: Array) -> tuple[Array, Pullback]:
    shape = logits.shape
    losses, probabilities, labels = _run_kernel(logits, labels)

    def pullback(dlosses: Array) -> Cotangents:
        dlogits = kernels.cross_entropy_gradient(np.ravel(dlosses), probabilities, labels)
        return np.reshape(dlogits, shape), None

    return np.reshape(losses, shape[:-1]), pullback


@rules.primitive
def mean_label_loss(logits: Array, labels: Array) -> Array:
    """The usual case with its checks as one operation: in a small model each operation counts."""
    _check_shapes(logits, labels)
    return mean_cross_entropy(logits, labels)[0]


@rules.rrule(mean_label_loss)
def mean_label_loss_rule(logits: Array, labels: Array) -> tuple[Array, Pullback]:
    _check_shapes(logits, labels)
    shape = logits.shape
    loss, probabilities = mean_cross_entropy(logits, labels)
    labels = labels if len(shape) == 2 else np.ravel(labels)
    share = 1 / max(labels.size, 1)

    def pullback(dloss: Array) -> Cotangents:
        dlogits = kernels.cross_entropy_gradient(dloss * share, probabilities, labels)
        return dlogits if len(shape) == 2 else np.reshape(dlogits, shape), None

    return loss, pullback


def _check_shapes(logits: Array, labels: Array) -> None:
    if type(logits) is not type(labels) or not logits.ndim or labels.shape != logits.shape[:-1]:
        categorical_pair("logit_cross_entropy", logits, labels)


@devices.kernel("mean_cross_entropy")
def mean_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Give the mean loss of logits ``(..., classes)``, and their softmax as ``(rows, classes)``.

    Unlike "cross_entropy", it raises if a label is out of range.
    """
    check_labels("logit_cross_entropy", labels, logits.shape[-1])
    losses, probabilities, _ = _run_kernel(logits, labels)
    return _mean(losses), probabilities


def _mean(losses: Array) -> Array:
    """Give ``np.mean`` without its overhead, except in half precision, where a sum may overflow."""
    return losses.sum() / losses.size if losses.dtype.itemsize > 2 else np.mean(losses)


@rules.primitive
def binary_losses(logits: Array, target: Array) -> Array:
    """Give ``-target * log(p) - (1 - target) * log(1 - p)``, where ``p = sigmoid(logits)``."""
    check_real(logits)
    return weigh((logits > 0) - target, logits) + np.log1p(np.exp(-np.abs(logits)))


rules.scalar_rule(binary_losses, lambda x, target, y: logistic(x) - target, lambda x, target, y: -x)
