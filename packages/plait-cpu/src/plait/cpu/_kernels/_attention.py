"""Attention."""

from typing import Any

import numpy as np

from plait.jit import threads

from .._registers import registers
from .._runtime._buffers import empty
from .._runtime._launch import routine
from ._contraction import calls, offsets
from ._operands import Array, Floats, Statistics, serves, shaped

_ATTEND = routine("attention.attend")
_BAND = 64
_CAUSAL_BAND = 32  # A narrower band skips more of what a short sequence may not see.
_NO_MASK = np.array([-1, 0, 0, 0])


def _agree(q: Array, k: Array, v: Array, heads: int, mask: Any) -> bool:
    if not (q.ndim == k.ndim == 3 and k.shape == v.shape and q.shape[::2] == k.shape[::2]):
        return False
    if heads < 1 or q.shape[2] % heads:
        return False
    if mask is None:
        return True
    if type(mask) is not np.ndarray or mask.dtype != bool or mask.ndim != 4:
        return False
    whole = (q.shape[0], heads, q.shape[1], k.shape[1])
    return all(size in (1, full) for size, full in zip(mask.shape, whole, strict=True))


def _attend(heads: int, mask: Any, causal: bool, *arrays: Any, backward: bool) -> None:
    batch, queries, size = arrays[0].shape
    keys, lanes = arrays[1].shape[1], registers().lanes
    band = min(
        _CAUSAL_BAND if causal and keys <= 2 * _BAND else _BAND, -(-queries // lanes) * lanes
    )
    strides = _NO_MASK
    if mask is not None:
        # One vector's worth of queries stands for them all in a mask of padding.
        step, width = (0, lanes) if mask.shape[2] == 1 else (1, queries)
        shape = (*mask.shape[:2], mask.shape[3], width)
        mask = np.ascontiguousarray(np.broadcast_to(np.swapaxes(mask, 2, 3), shape))
        strides = np.array([*np.broadcast_to(mask, (batch, heads, keys, width)).strides[:3], step])

    parts = min(batch * heads, 4 * threads())
    longest = max(band, keys, size)
    _ATTEND(
        parts,
        batch * queries * keys * (size // 4 + 4 * heads),
        calls(),
        *(parts, batch, heads, queries, keys, size, band),
        *(offsets((longest, step)) for step in (1, size, band)),
        empty((parts, 2, keys, band)),
        *(mask, strides, bool(causal)),
        *arrays,
        backward,
    )


@serves("attention", statistics=(1,))
def attention(q: Floats, k: Floats, v: Floats, heads: int, mask: Any, causal: bool) -> Any:
    if not _agree(q, k, v, heads, mask):
        return NotImplemented
    y, log_totals = empty(q.shape), empty((q.shape[0], heads, q.shape[1]))
    _attend(heads, mask, causal, q, k, v, y, log_totals, None, None, None, backward=False)
    return y, log_totals


@serves("attention_gradient")
def attention_gradient(
    dy: Floats,
    q: Floats,
    k: Floats,
    v: Floats,
    y: Floats,
    log_totals: Statistics,
    heads: int,
    mask: Any,
    causal: bool,
) -> Any:
    if not _agree(q, k, v, heads, mask) or not shaped(q.shape, dy, y):
        return NotImplemented
    if log_totals.shape != (q.shape[0], heads, q.shape[1]):
        return NotImplemented
    cotangents = empty(q.shape), empty(k.shape), empty(v.shape)
    _attend(heads, mask, causal, q, k, v, dy, log_totals, *cotangents, backward=True)
    return cotangents
