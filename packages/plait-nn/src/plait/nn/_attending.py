"""Attention and rotary positions, as functions of ``(batch, time, heads, depth)`` arrays."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import rules

from ._activations._fused import identity
from ._arrays import narrowed, widened
from ._errors import ShapeError, name_layer, shape_error
from ._inputs import as_input, beside, range_beside
from ._ops import _attention as ops
from ._plain import as_plain
from ._types import Array


def attention(
    q: Array, k: Array, v: Array, *, mask: Array | None = None, causal: bool = False
) -> Array:
    """Give ``softmax(q @ k.T / sqrt(depth)) @ v`` for each head, in the shape of ``q``.

    ``q`` is ``(batch, queries, heads, depth)``. ``k`` and ``v`` are
    ``(batch, keys, kv_heads, depth)``, and each of their heads is shared by
    ``heads // kv_heads`` consecutive heads of ``q``.

    ``mask`` and ``causal`` are as for `MultiHeadAttention`. Memory grows linearly with the
    length, in the gradient too, unless the mask holds floats.

    >>> q, k = np.ones((5, 3, 4, 8), np.float32), np.ones((5, 7, 2, 8), np.float32)
    >>> attention(q, k, k).shape
    (5, 3, 4, 8)
    """
    q, k, v = as_input("attention", q), as_input("attention", k), as_input("attention", v)
    if not _fit_together(q.shape, k.shape, v.shape):
        raise ShapeError(
            "attention needs q of shape (batch, queries, heads, depth), and k and v of shape "
            "(batch, keys, kv_heads, depth), with one or more keys and with kv_heads dividing "
            f"heads. It got {q.shape}, {k.shape} and {v.shape}."
        )
    if not q.dtype == k.dtype == v.dtype:
        dtype = np.result_type(q.dtype, k.dtype, v.dtype)
        q, k, v = q.astype(dtype), k.astype(dtype), v.astype(dtype)
    heads = q.shape[2]
    y = attend("attention", _merged(q), _merged(k), _merged(v), heads, mask, bool(causal))
    return np.reshape(y, q.shape)


def _fit_together(q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...]) -> bool:
    if len(q) != 4 or len(k) != 4 or k != v or 0 in k[1:] or not q[2]:
        return False
    return q[0] == k[0] and q[3] == k[3] and q[2] % k[2] == 0


def _merged(x: Array) -> Array:
    batch, time, heads, depth = x.shape
    return np.reshape(x, (batch, time, heads * depth))


def attend(
    caller: Any,
    q: Array,
    k: Array,
    v: Array,
    heads: int,
    mask: Any,
    causal: bool,
    past: int | None = None,
    drop: Callable[[Array], Array] | None = None,
) -> Array:
    """Give `attention` of checked arrays, whose heads lie side by side on the last of three axes.

    ``past`` is the number of keys that come before the first query, if there is a cache.
    """
    if mask is not None:
        mask = _checked_mask(caller, mask, (q.shape[0], heads, q.shape[1], k.shape[1]), q)
    if causal and past is not None:
        mask, causal = _after_cache(mask, past, q, k)
    if k.shape[2] != q.shape[2]:
        k, v = _shared(k, q.shape[2], heads), _shared(v, q.shape[2], heads)
    if drop is None and (mask is None or mask.dtype == np.bool_):
        return ops.attention(q, k, v, heads, mask, causal)
    return ops.unfused_attention(q, k, v, heads, mask, causal, identity if drop is None else drop)


def _shared(x: Array, size: int, heads: int) -> Array:
    """Repeat each head of keys or values for the heads of queries that it serves."""
    batch, time, own_size = x.shape
    depth = size // heads
    x = np.reshape(x, (batch, time, own_size // depth, 1, depth))
    x = np.broadcast_to(x, (batch, time, own_size // depth, size // own_size, depth))
    return np.reshape(x, (batch, time, size))


def _after_cache(mask: Array | None, past: int, q: Array, k: Array) -> tuple[Array | None, bool]:
    """Give the ``mask`` and ``causal`` that hide the future from queries that follow some keys."""
    if not past:
        return mask, True
    return mask if k.shape[1] <= past + 1 else _without_future(mask, past, q, k), False


def _without_future(mask: Array | None, past: int, q: Array, k: Array) -> Array:
    queries, keys = past + range_beside(q.shape[1], q), range_beside(k.shape[1], q)
    is_seen = (keys <= queries[:, None])[None, None]
    if mask is None:
        return is_seen
    return mask & is_seen if mask.dtype == np.bool_ else np.where(is_seen, mask, -np.inf)


def _checked_mask(caller: Any, mask: Any, full: tuple[int, ...], like: Array) -> Array:
    """Give the mask with four axes, on the device of the inputs."""
    mask = as_plain(mask)
    mask = mask if hasattr(mask, "dtype") else np.asarray(mask)
    if mask.dtype.kind not in "bf" or (mask.dtype.kind == "f" and _holds_flags(mask)):
        raise TypeError(
            f"{name_layer(caller)} needs a boolean mask, true where a query may attend, or "
            f"floats to add to the scores, and got flags of {mask.dtype}. Make them boolean "
            "with a comparison, such as mask > 0."
        )
    spread = mask[:, None] if mask.ndim == 3 else mask[None, None] if mask.ndim == 2 else mask
    sizes = zip(spread.shape, full, strict=False)
    if spread.ndim != 4 or any(given not in (1, wanted) for given, wanted in sizes):
        forms = f"{full[2:]}, {(full[0], *full[2:])} or {full}"
        raise shape_error(caller, f"a mask of shape {forms}, in which any size may be 1", mask)
    return beside(spread, like)


@rules.non_differentiable
def _holds_flags(mask: Array) -> bool:
    """Catch ``np.tri(n)`` and its like, which would mask nothing. Asking a GPU would wait."""
    if type(mask) is not np.ndarray:
        return False
    is_one = mask == 1
    return bool(is_one.any() and (is_one | (mask == 0)).all())


def rotary(x: Array, positions: Array, *, base: float = 10_000.0) -> Array:
    """Rotate queries or keys, so that their products depend only on how far apart they are.

    ``x`` is ``(batch, time, heads, depth)``, and ``positions`` is ``(time,)`` or
    ``(batch, time)``. Features ``i`` and ``i + depth // 2`` make a pair, which turns by the angle
    ``position * base ** (-2 * i / depth)``. That is the convention of Llama in ``transformers``.

    >>> rotary(np.array([[[[1.0, 0.0]]]]), [np.pi / 2]).round(6)
    array([[[[0., 1.]]]])
    """
    x = as_input("rotary", x)
    if x.ndim != 4 or x.shape[3] % 2:
        raise shape_error("rotary", "4 axes, (batch, time, heads, depth), with an even depth", x)
    positions = as_plain(positions)
    positions = positions if hasattr(positions, "dtype") else np.asarray(positions)
    batch, time, _, depth = x.shape
    if positions.shape not in ((time,), (1, time), (batch, time)):
        raise shape_error("rotary", f"positions of shape {(time,)} or {(batch, time)}", positions)
    check_base("rotary", base)
    half = depth // 2
    # In float32, the angle at position 100,000 would be out by a hundredth of a radian.
    angles = beside(positions, x)[..., None, None] * base ** (-range_beside(half, x) / half)
    wide = widened(x)
    cos, sin = np.cos(angles).astype(wide.dtype), np.sin(angles).astype(wide.dtype)
    first, second = wide[..., :half], wide[..., half:]
    turned = np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return narrowed(turned, x)


def check_base(caller: str, base: Any) -> None:
    if (
        isinstance(base, bool)
        or not isinstance(base, numbers.Real)
        or not 0 < float(base) < math.inf
    ):
        raise ValueError(
            f"{caller} needs a positive base for its angles, such as 10_000, and got {base!r}."
        )
