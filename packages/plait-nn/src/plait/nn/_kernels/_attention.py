"""Scaled dot-product attention over several heads, and its gradient."""

import math

import numpy as np

from plait import devices

from .._arrays import narrowed, widened
from .._types import Array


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
    scores = masked_scores(split_heads(q, heads), split_heads(k, heads), mask, causal)
    peaks = np.max(scores, axis=-1, keepdims=True)
    is_empty = peaks == -np.inf
    peaks = np.where(is_empty, 0, peaks)
    weights = np.exp(scores - peaks)
    totals = np.where(is_empty, 1, np.sum(weights, axis=-1, keepdims=True))
    return join_heads(weights @ split_heads(v, heads) / totals, q), (peaks + np.log(totals))[..., 0]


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
    weights = np.exp(masked_scores(queries, keys, mask, causal) - log_totals[..., None])
    average = np.sum(dout * split_heads(y, heads), axis=-1, keepdims=True)
    dscores = weights * (dout @ _transposed(values) - average)
    root = math.sqrt(queries.shape[-1])
    return (
        join_heads(dscores @ keys / root, q),
        join_heads(_transposed(dscores) @ queries / root, k),
        join_heads(_transposed(weights) @ dout, v),
    )


def masked_scores(queries: Array, keys: Array, mask: Array | None, causal: bool) -> Array:
    scores = (queries / math.sqrt(queries.shape[-1])) @ _transposed(keys)
    if causal:
        everything = np.ones_like(devices.unwrap(scores), dtype=bool, shape=scores.shape[-2:])
        mask = np.tril(everything) if mask is None else mask & np.tril(everything)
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
