"""Attention."""

from plait import rules

from .._kernels import _attention as kernels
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
