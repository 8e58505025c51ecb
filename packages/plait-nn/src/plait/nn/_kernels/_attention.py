"""Scaled dot-product attention over several heads, and its gradient."""

import math

import numpy as np

from plait import devices

from .._arrays import narrowed, widened
from .._types import Array

_SCORES_AT_ONCE = 2**18
_LEAST_BAND = 64  # Fewer queries would make the matrix products slow.


@devices.kernel("attention")
def attention(
    q: Array, k: Array, v: Array, heads: int, mask: Array | None, causal: bool
) -> tuple[Array, Array]:
    """Give ``(y, log_totals)``, where each head's ``y`` is ``softmax(q @ k.T / sqrt(depth)) @ v``.

    ``q`` and ``y`` are ``(batch, queries, size)``; ``k`` and ``v`` are ``(batch, keys, size)``,
    with at least one key. Each head is a run of ``depth = size // heads`` consecutive features.

    ``mask`` is None, or a boolean array with four axes that broadcasts to
    ``(batch, heads, queries, keys)`` and is true where a query may attend. With ``causal``, query
    ``i`` attends only to keys ``j <= i``. A query that may attend to nothing gives zeros.

    ``log_totals`` is ``(batch, heads, queries)``, and float32 for float16: the log of the sum of
    the exponentials of each query's allowed scores, or 0 if it has none.
    """
    queries, keys, values = (split_heads(each, heads) for each in (q, k, v))
    ys, log_totals = [], []
    for band in _bands(queries, keys):
        scores = _scores_of(band, queries, keys, mask, causal)
        peaks = np.max(scores, axis=-1, keepdims=True)
        is_empty = peaks == -np.inf
        peaks = np.where(is_empty, 0, peaks)
        weights = np.exp(scores - peaks)
        totals = np.where(is_empty, 1, np.sum(weights, axis=-1, keepdims=True))
        ys.append(weights @ values / totals)
        log_totals.append((peaks + np.log(totals))[..., 0])
    return join_heads(_joined(ys), q), _joined(log_totals)


@devices.kernel("attention_gradient")
def attention_gradient(
    dy: Array,
    q: Array,
    k: Array,
    v: Array,
    y: Array,
    log_totals: Array,
    heads: int,
    mask: Array | None,
    causal: bool,
) -> tuple[Array, Array, Array]:
    """Give ``(dq, dk, dv)`` for "attention". The weights are found again, so none need be kept."""
    queries, keys, values, dout = (split_heads(each, heads) for each in (q, k, v, dy))
    averages = np.sum(dout * split_heads(y, heads), axis=-1, keepdims=True)
    dqs, dk, dv = [], 0, 0
    for band in _bands(queries, keys):
        scores = _scores_of(band, queries, keys, mask, causal)
        weights = np.exp(scores - log_totals[:, :, band, None])
        dscores = weights * (dout[:, :, band] @ _transposed(values) - averages[:, :, band])
        dqs.append(dscores @ keys)
        dk = dk + _transposed(dscores) @ queries[:, :, band]
        dv = dv + _transposed(weights) @ dout[:, :, band]
    root = math.sqrt(queries.shape[-1])
    return join_heads(_joined(dqs) / root, q), join_heads(dk / root, k), join_heads(dv, v)


def _bands(queries: Array, keys: Array) -> list[slice]:
    """Cut the queries into runs, so that the scores of a long sequence are never held at once."""
    batch, heads, count, _ = queries.shape
    height = max(_LEAST_BAND, _SCORES_AT_ONCE // max(1, batch * heads * keys.shape[2]))
    return [slice(top, top + height) for top in range(0, max(1, count), height)]


def _scores_of(band: slice, queries: Array, keys: Array, mask: Array | None, causal: bool) -> Array:
    if mask is not None and mask.shape[2] > 1:
        mask = mask[:, :, band]
    return masked_scores(queries[:, :, band], keys, mask, causal, band.start)


def _joined(bands: list[Array]) -> Array:
    return bands[0] if len(bands) == 1 else np.concatenate(bands, axis=2)


def masked_scores(
    queries: Array, keys: Array, mask: Array | None, causal: bool, first: int = 0
) -> Array:
    """``first`` is the position of the first of these queries."""
    scores = (queries / math.sqrt(queries.shape[-1])) @ _transposed(keys)
    if causal:
        everything = np.ones_like(devices.unwrap(scores), dtype=bool, shape=scores.shape[-2:])
        is_past = np.tril(everything, first)
        mask = is_past if mask is None else mask & is_past
    return scores if mask is None else np.where(mask, scores, -np.inf)


def split_heads(x: Array, heads: int) -> Array:
    """View ``(batch, time, size)`` as ``(batch, heads, time, depth)``."""
    batch, time, size = x.shape
    return np.swapaxes(np.reshape(widened(x), (batch, time, heads, size // heads)), 1, 2)


def join_heads(x: Array, like: Array) -> Array:
    """Undo `split_heads`."""
    return narrowed(np.reshape(np.swapaxes(x, 1, 2), like.shape), like)


def _transposed(x: Array) -> Array:
    return np.swapaxes(x, -1, -2)
