"""Softmax and its relatives, which stay finite however extreme the logits."""

import numpy as np

from plait import rules
from plait.rules.arrays import masked_product
from plait.rules.engine import fused_rrule

from ._arrays import sums
from ._plain import as_plain
from ._special import check_real
from ._types import Array, Cotangents, Pullback

Axis = int | tuple[int, ...]


def _below_peak(x: Array, axis: Axis) -> tuple[Array, Array]:
    """Give ``x - max(x)`` and the maximum, taking an infinity less itself as 0."""
    x = as_plain(x)
    peak = np.max(x, axis=axis, keepdims=True)
    if peak.dtype.kind != "f":
        check_real(peak)
        peak = peak.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        shifted = x - peak
    if type(peak) is np.ndarray and np.isfinite(peak).all():  # Asking a GPU would wait for it.
        return shifted, peak
    return np.where(x == peak, 0, shifted), peak


def _unless_ignored(y: Array, dy: Array, axis: Axis) -> Array:
    """Give probabilities with zeros for each row of NaN that has no cotangent, such as padding."""
    if type(y) is np.ndarray and not np.isnan(y).any():  # Asking a GPU would wait for it.
        return y
    return np.where(np.isnan(y) & np.all(dy == 0, axis=axis, keepdims=True), 0, y)


@rules.primitive
def _less(x: Array, peak: Array) -> Array:
    return np.where(x == peak, 0, x - peak)


rules.scalar_rule(_less, 1, -1)


def _steps(x: Array, axis: Axis) -> tuple[Array, Array, Array]:
    """Give `_below_peak` and the sum of the exponentials, in steps that a compiler can follow."""
    peak = rules.stop_gradient(np.max(1.0 * x, axis=axis, keepdims=True))
    shifted = _less(x, peak)
    return shifted, peak, np.sum(np.exp(shifted), axis=axis, keepdims=True)


def _softmax(x: Array, axis: Axis = -1) -> Array:
    shifted, _, total = _steps(x, axis)
    y = np.exp(shifted) / total
    return np.where(y == 0, 0, y)  # That stops an infinite cotangent, as the rule does.


def _log_softmax(x: Array, axis: Axis = -1) -> Array:
    shifted, _, total = _steps(x, axis)
    return shifted - np.log(total)


def _logsumexp(x: Array, axis: Axis = -1) -> Array:
    _, peak, total = _steps(x, axis)
    return np.squeeze(peak + np.log(total), axis)[()]


@rules.primitive
def softmax(x: Array, axis: Axis = -1) -> Array:
    """Turn logits into probabilities that sum to 1 along ``axis``. The shape is kept.

    A logit of ``-inf`` gets 0. Logits of ``inf`` share everything equally, as do the logits of a
    row that are all ``-inf``.

    >>> softmax(np.array([0.0, 0.0, -np.inf]))
    array([0.5, 0.5, 0. ])
    """
    weights = np.exp(_below_peak(x, axis)[0])
    weights /= sums(weights, axis)
    return weights


@fused_rrule(softmax, _softmax)
def softmax_rule(x: Array, axis: Axis = -1) -> tuple[Array, Pullback]:
    y = softmax(x, axis)

    def pullback(dy: Array) -> Cotangents:
        # The slope at a probability of 0 is 0, even where dy is infinite, as that of a log is.
        slopes = _unless_ignored(y, dy, axis)
        weighted = masked_product(slopes, dy)
        return weighted - slopes * sums(weighted, axis), None

    return y, pullback


@rules.primitive
def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """Give ``log(softmax(x))``, accurately even where the probability rounds to 0.

    >>> log_softmax(np.array([0.0, -1000.0]))
    array([    0., -1000.])
    """
    shifted, _ = _below_peak(x, axis)
    shifted -= np.log(sums(np.exp(shifted), axis))
    return shifted


@fused_rrule(log_softmax, _log_softmax)
def log_softmax_rule(x: Array, axis: Axis = -1) -> tuple[Array, Pullback]:
    y = log_softmax(x, axis)
    return y, lambda dy: (dy - masked_product(sums(dy, axis), np.exp(y)), None)


@rules.primitive
def logsumexp(x: Array, axis: Axis = -1) -> Array:
    """Give ``log(sum(exp(x)))`` without overflow. The result lacks ``axis``.

    >>> logsumexp(np.array([[1000.0, -np.inf], [-np.inf, -np.inf]]))
    array([1000.,  -inf])
    """
    shifted, peak = _below_peak(x, axis)
    peak += np.log(sums(np.exp(shifted), axis))
    return np.squeeze(peak, axis)[()]


@fused_rrule(logsumexp, _logsumexp)
def logsumexp_rule(x: Array, axis: Axis = -1) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return masked_product(np.expand_dims(dy, axis), softmax(x, axis)), None

    return logsumexp(x, axis), pullback
