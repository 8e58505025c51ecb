"""Attention, and the transformer block that is built on it."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._activations._fused import gelu
from .._attending import attend, check_base, rotary
from .._errors import ShapeError, name_layer, shape_error
from .._inputs import as_features, as_input, range_beside
from .._modes import is_training
from .._module import Module
from .._ops._residual import add_residual
from .._plain import as_plain
from .._types import Activation, Array, Seed
from ..init import glorot_uniform
from ._dense import Dense
from ._dropout import Dropout
from ._normalisation import LayerNorm
from ._parameters import Bias, Init
from ._settings import check_sizes, read_number

Cache: TypeAlias = tuple[Array, Array]


class MultiHeadAttention(Module):
    """Let each query take a weighted mean of values, in several heads at once.

    With ``kv_heads``, keys and values have that many heads, each shared by consecutive
    query heads. With ``rotary_base``, queries and keys go through `rotary` with that base.

    Attributes:
        query, key, value: The `Dense` layers that project the inputs. Each head takes
            ``size // heads`` consecutive outputs.
        output: The `Dense` layer that mixes the heads.
        dropout: The `Dropout` for the attention weights, or None.

    >>> layer = MultiHeadAttention(8, 2)
    >>> words, context = np.ones((5, 3, 8), np.float32), np.ones((5, 7, 8), np.float32)
    >>> layer(words, causal=True).shape, layer(words, context).shape
    ((5, 3, 8), (5, 3, 8))
    """

    # Only a layer that sets these holds them, so its tree matches those in older checkpoints.
    kv_heads: int | None = None
    rotary_base: Any = None

    def __init__(
        self,
        size: int,
        heads: int,
        *,
        kv_heads: int | None = None,
        rotary_base: float | None = None,
        dropout: float = 0.0,
        bias: Bias = True,
        init: Init = glorot_uniform,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, size=size, heads=heads)
        if size % heads:
            raise ValueError(
                f"MultiHeadAttention cannot share {size} features among {heads} heads. Choose a "
                "number of heads that divides the size."
            )
        depth, kv_size = size // heads, size
        if kv_heads is not None:
            check_sizes(self, kv_heads=kv_heads)
            if heads % kv_heads:
                raise ValueError(
                    f"MultiHeadAttention cannot share {kv_heads} heads of keys among {heads} heads "
                    "of queries. Choose kv_heads that divides heads."
                )
            self.kv_heads, kv_size = int(kv_heads), depth * kv_heads
        if rotary_base is not None:
            check_base("MultiHeadAttention", rotary_base)
            if depth % 2:
                raise ValueError(
                    f"Rotary positions turn features in pairs, and each head has {depth}. Choose a "
                    "size and heads whose quotient is even."
                )
            self.rotary_base = float(rotary_base)
        rng = np.random.default_rng(rng)
        self.query, self.key, self.value, self.output = (
            Dense(size, width, bias=bias, init=init, rng=rng, dtype=dtype)
            for width in (size, kv_size, kv_size, size)
        )
        self.dropout = _optional_dropout(self, dropout, rng)
        self.heads = int(heads)

    def __call__(
        self,
        q: Array,
        k: Array | None = None,
        v: Array | None = None,
        *,
        mask: Array | None = None,
        causal: bool = False,
        positions: Array | None = None,
        cache: Cache | None = None,
        return_cache: bool = False,
    ) -> Any:
        """Attend from ``q``, ``(batch, queries, size)``, giving an array of the same shape.

        ``k`` and ``v`` are ``(batch, keys, size)``. ``k`` defaults to ``q``, and ``v`` to ``k``.

        A boolean ``mask`` is true where a query may attend, and one of floats is added to the
        scores. It is ``(queries, keys)``, ``(batch, queries, keys)`` or
        ``(batch, heads, queries, keys)``, and any of its sizes may be 1. With ``causal``, query
        ``i`` sees only keys up to ``i``. If all keys are masked, the attention result is zero.

        With ``return_cache`` the result is ``(y, cache)``. The cache holds the projected keys and
        values so far, each ``(batch, keys, kv_heads * depth)``. Pass it as ``cache`` with the next
        tokens, which then follow those in it: ``causal`` and the positions count from there, and
        a mask covers the cached keys too. ``positions`` replaces that count in `rotary`.
        """
        q = _as_sequence(self, q, self.query)
        k = q if k is None else _as_sequence(self, k, self.key)
        v = k if v is None else _as_sequence(self, v, self.value)
        q, k, v = self.query(q), self.key(k), self.value(v)
        self._check_projections(q, k, v)
        cache = None if cache is None else self._checked_cache(cache, k)
        past = None if cache is None else cache[0].shape[1]
        if self.rotary_base is not None:
            depth = q.shape[2] // self.heads
            q, k = (
                self._rotated(q, depth, positions, past),
                self._rotated(k, depth, positions, past),
            )
        elif positions is not None:
            raise TypeError(
                f"{name_layer(self)} got positions, and has no use for them. Make it with "
                "rotary_base=10_000, or leave them out."
            )
        if cache is not None:
            k, v = np.concatenate([cache[0], k], axis=1), np.concatenate([cache[1], v], axis=1)
        drop = self.dropout if self.dropout is not None and is_training(self.dropout) else None
        y = self.output(attend(self, q, k, v, self.heads, mask, bool(causal), past, drop))
        return (y, (k, v)) if return_cache else y

    def _rotated(self, x: Array, depth: int, positions: Array | None, past: int | None) -> Array:
        batch, time, size = x.shape
        start = 0 if past is None else past
        positions = start + range_beside(time, x) if positions is None else positions
        heads = np.reshape(x, (batch, time, size // depth, depth))
        return np.reshape(rotary(heads, positions, base=self.rotary_base), x.shape)

    def _check_projections(self, q: Array, k: Array, v: Array) -> None:
        batch, _, size = q.shape
        kv_size = size if self.kv_heads is None else size // self.heads * self.kv_heads
        if (
            k.shape != v.shape
            or k.shape[::2] != (batch, kv_size)
            or size % self.heads
            or not k.shape[1]
        ):
            raise ShapeError(
                f"{name_layer(self)} needs one batch size, a value for each of one or more keys, "
                f"and one size that its heads divide, and got projections of shapes {q.shape}, "
                f"{k.shape} and {v.shape}."
            )

    def _checked_cache(self, cache: Any, k: Array) -> Cache:
        if not isinstance(cache, tuple | list) or len(cache) != 2:
            raise TypeError(
                f"{name_layer(self)} needs a cache that is a pair (keys, values), and got a "
                f"{type(cache).__name__}. Pass what return_cache=True gave, or None to begin."
            )
        keys, values = as_input(self, cache[0], k), as_input(self, cache[1], k)
        if keys.ndim != 3 or keys.shape[::2] != k.shape[::2] or values.shape != keys.shape:
            raise ShapeError(
                f"{name_layer(self)} needs a cache of two arrays of shape ({k.shape[0]}, time, "
                f"{k.shape[2]}), and got {keys.shape} and {values.shape}."
            )
        return keys, values

    def _settings(self) -> dict[str, Any] | None:
        if any(type(part) is not Dense for part in (self.query, self.key, self.value, self.output)):
            return None
        return {
            "size": self.output.weight.shape[1],
            "dropout": None if self.dropout is None else self.dropout.p,
            "bias": self.output.bias is not None,
        }


class TransformerBlock(Module):
    """Self-attention and then a two-layer network, each normalised first and added to its input.

    It maps ``(batch, time, size)`` to the same shape. ``hidden`` is the width of the network.
    ``dropout`` applies to each of the two terms that are added, and ``attention_dropout`` to the
    attention's weights. With ``norm_first=False`` each sum is normalised instead, as in BERT.
    ``kv_heads`` and ``rotary_base`` are those of the `MultiHeadAttention`.

    Attributes:
        attention_norm, attention: The first term's `LayerNorm` and `MultiHeadAttention`.
        mlp_norm, expand, contract: The second term's `LayerNorm` and two `Dense` layers.

    >>> TransformerBlock(8, 2, 32, causal=True)(np.ones((5, 3, 8), np.float32)).shape
    (5, 3, 8)
    """

    norm_first = True  # Only a post-norm block holds its own, as in `MultiHeadAttention`.

    def __init__(
        self,
        size: int,
        heads: int,
        hidden: int,
        *,
        causal: bool = False,
        norm_first: bool = True,
        kv_heads: int | None = None,
        rotary_base: float | None = None,
        activation: Activation = gelu,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        eps: float = 1e-5,
        bias: Bias = True,
        init: Init = glorot_uniform,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, size=size, heads=heads, hidden=hidden)
        rng = np.random.default_rng(rng)
        shared: dict[str, Any] = {"bias": bias, "rng": rng, "dtype": dtype}
        self.attention_norm = LayerNorm(size, eps=eps, **shared)
        self.attention = MultiHeadAttention(
            size,
            heads,
            kv_heads=kv_heads,
            rotary_base=rotary_base,
            dropout=attention_dropout,
            init=init,
            **shared,
        )
        self.mlp_norm = LayerNorm(size, eps=eps, **shared)
        self.expand = Dense(size, hidden, activation, init=init, **shared)
        self.contract = Dense(hidden, size, init=init, **shared)
        self.dropout = _optional_dropout(self, dropout, rng)
        self.causal = bool(causal)
        if not norm_first:
            self.norm_first = False

    def __call__(
        self,
        x: Array,
        *,
        mask: Array | None = None,
        positions: Array | None = None,
        cache: Cache | None = None,
        return_cache: bool = False,
    ) -> Any:
        """Apply the block. The keywords are as for `MultiHeadAttention`."""
        x = _as_sequence(self, x, self.attention_norm)
        options: dict[str, Any] = {"mask": mask, "causal": self.causal}
        if positions is not None or cache is not None or return_cache:
            # A user's replacement for the attention need not take these.
            options.update(positions=positions, cache=cache, return_cache=return_cache)
        attended = self.attention(self.attention_norm(x) if self.norm_first else x, **options)
        if return_cache:
            attended, cache = attended
        x = add_residual(x, self._dropped(attended))
        if self.norm_first:
            x = add_residual(x, self._mlp(self.mlp_norm(x)))
        else:
            x = self.attention_norm(x)
            x = self.mlp_norm(add_residual(x, self._mlp(x)))
        return (x, cache) if return_cache else x

    def _mlp(self, x: Array) -> Array:
        return self._dropped(self.contract(self.expand(x)))

    def _dropped(self, x: Array) -> Array:
        return x if self.dropout is None else self.dropout(x)


def _optional_dropout(layer: Module, p: float, rng: Seed) -> Dropout | None:
    return Dropout(p, rng=rng) if read_number(layer, "dropout", p, most=1) > 0 else None


def _as_sequence(layer: Module, x: Array, reader: Any) -> Array:
    """Check an input for the sublayer that reads it, which a user may have wrapped or replaced."""
    if isinstance(reader, Dense):
        x = as_features(layer, x, reader.weight, reader.weight.shape[0])
    elif isinstance(reader, LayerNorm) and isinstance(reader.size, int):
        x = as_features(layer, x, reader.scale, reader.size)
    if np.ndim(x) != 3:
        raise shape_error(layer, "3 axes, (batch, time, features)", as_input(layer, x))
    return as_plain(x)
