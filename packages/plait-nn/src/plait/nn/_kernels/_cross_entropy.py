"""Softmax and the cross-entropy against integer labels, in one pass over the logits."""

import numpy as np

from plait import devices
from plait.rules.arrays import masked_product

from .._softmax import log_softmax
from .._types import Array


@devices.kernel("cross_entropy")
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Give each row's loss, ``-log(softmax(logits))[label]``, and ``softmax(logits)``.

    Args:
        logits: Floats of shape ``(rows, classes)``.
        labels: Integers of shape ``(rows,)``, already known to lie in ``range(classes)``.

    Returns:
        New arrays of shapes ``(rows,)`` and ``(rows, classes)``, in the dtype of ``logits``.

    With ``z = logits - max(logits)`` along a row, the loss is ``log(sum(exp(z))) - z[label]``. An
    element equal to the maximum has ``z = 0`` even if it is infinite. NaN makes its whole row NaN.
    """
    log_probabilities = log_softmax(logits)
    return 0 - log_probabilities[_range(len(labels), labels), labels], np.exp(log_probabilities)


@devices.kernel("cross_entropy_gradient")
def cross_entropy_gradient(dlosses: Array, probabilities: Array, labels: Array) -> Array:
    """Give the logits' cotangent, ``dlosses[:, None] * (probabilities - one_hot(labels))``.

    A row whose cotangent is 0 gets zeros, even if its probabilities are NaN.

    Args:
        dlosses: Of shape ``(rows,)``, or one number (perhaps a 0-d array) that serves every row.
        probabilities: The second result of `cross_entropy`, which is left unchanged.
        labels: As given to `cross_entropy`.
    """
    is_label = labels[:, None] == _range(probabilities.shape[1], labels)
    return masked_product(
        dlosses[:, None] if np.ndim(dlosses) else dlosses, probabilities - is_label
    )


def _range(count: int, like: Array) -> Array:
    return np.arange(count, like=devices.unwrap(like))
