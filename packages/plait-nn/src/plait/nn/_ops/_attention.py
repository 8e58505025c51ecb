"""Attention."""

from collections.abc import Callable

import numpy as np

from plait import rules

from .._kernels import _attention as kernels
from .._softmax import softmax
from .._types import Array, Cotangents, Pullback


@rules.primitive
def attention(q: Array, k: Array, v: Array, heads: int, mask: Array | None, causal: bool) -> Array:
    """Give each query's weighted mean of the values, head by head."""
    return kernels.attention(q, k, v, heads, mask, causal)[0]


@rules.rrule(attention)
def attention_rule(
    q: Array, k: Array, v: Array, heads: int, mask: Array | None, causal: bool
) -> tuple[Array, Pullback]:
    y, log_totals = kernels.attention(q, k, v, heads, mask, causal)

    def pullback(dy: Array) -> Cotangents:
        dq, dk, dv = kernels.attention_gradient(dy, q, k, v, y, log_totals, heads, mask, causal)
        return dq, dk, dv, None, None, None

    return y, pullback


def unfused_attention(
    q: Array,
    k: Array,
    v: Array,
    heads: int,
    mask: Array | None,
    causal: bool,
    drop: Callable[[Array], Array],
) -> Array:
    """Give `attention` step by step, so that ``mask`` may be floats and weights may be dropped."""
    queries, keys, values = [kernels.split_heads(each, heads) for each in (q, k, v)]
    if mask is None or mask.dtype == np.bool_:
        scores = kernels.masked_scores(queries, keys, mask, causal)
    else:
        scores = kernels.masked_scores(queries, keys, None, causal) + mask.astype(queries.dtype)
    is_empty = np.all(scores == -np.inf, axis=-1, keepdims=True)
    weights = np.where(is_empty, 0, softmax(scores))
    return kernels.join_heads(drop(weights) @ values, q)
