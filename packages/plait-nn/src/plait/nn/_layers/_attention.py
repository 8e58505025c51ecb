"""Attention, and the transformer block that is built on it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import rules

from .._activations._fused import gelu, identity
from .._errors import ShapeError, name_layer, shape_error
from .._inputs import as_features, as_input, beside
from .._modes import is_training
from .._module import Module
from .._ops._attention import attention, unfused_attention
from .._ops._residual import add_residual
from .._plain import as_plain
from .._types import Activation, Array, Seed
from ..init import glorot_uniform
from ._dense import Dense
from ._dropout import Dropout
from ._normalisation import LayerNorm
from ._parameters import Bias, Init
from ._settings import check_sizes, read_number


class MultiHeadAttention(Module):
    """Let each query take a weighted mean of values, in several heads at once.

    Attributes:
        query, key, value: The `Dense` layers that project the inputs. Each head has a run of
            ``size // heads`` of their outputs.
        output: The `Dense` layer that mixes the heads.
        dropout: The `Dropout` for the weights of that mean, or None.

    >>> layer = MultiHeadAttention(8, 2)
    >>> words, context = np.ones((5, 3, 8), np.float32), np.ones((5, 7, 8), np.float32)
    >>> layer(words, causal=True).shape, layer(words, context).shape
    ((5, 3, 8), (5, 3, 8))
    """

    def __init__(
        self,
        size: int,
        heads: int,
        *,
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
        rng = np.random.default_rng(rng)
        self.query, self.key, self.value, self.output = (
            Dense(size, size, bias=bias, init=init, rng=rng, dtype=dtype) for _ in range(4)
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
    ) -> Array:
        """Attend from ``q``, ``(batch, queries, size)``, giving an array of the same shape.

        ``k`` and ``v`` are ``(batch, keys, size)``. ``k`` defaults to ``q``, and ``v`` to ``k``.

        A boolean ``mask`` is true where a query may attend, and one of floats is added to the
        scores. It is ``(queries, keys)``, ``(batch, queries, keys)`` or
        ``(batch, heads, queries, keys)``, and any of its sizes may be 1. With ``causal``, query
        ``i`` sees only keys up to ``i``. A query that may attend to nothing takes zeros.
        """
        q = _as_sequence(self, q, self.query)
        k = q if k is None else _as_sequence(self, k, self.key)
        v = k if v is None else _as_sequence(self, v, self.value)
        q, k, v = self.query(q), self.key(k), self.value(v)
        batch, _, size = q.shape
        if (
            k.shape != v.shape
            or k.shape[::2] != (batch, size)
            or size % self.heads
            or not k.shape[1]
        ):
            raise ShapeError(
                f"{name_layer(self)} needs one batch size, a value for each of one or more keys, "
                f"and one size that its heads divide, and got projections of shapes {q.shape}, "
                f"{k.shape} and {v.shape}."
            )
        if mask is not None:
            mask = self._checked_mask(mask, q, k)
        arguments = q, k, v, self.heads, mask, bool(causal)
        if self.dropout is not None and is_training(self.dropout):
            return self.output(unfused_attention(*arguments, self.dropout))
        if mask is not None and mask.dtype != np.bool_:
            return self.output(unfused_attention(*arguments, identity))
        return self.output(attention(*arguments))

    def _checked_mask(self, mask: Any, q: Array, k: Array) -> Array:
        """Give the mask with four axes, on the device of the inputs."""
        mask = as_plain(mask)
        mask = mask if hasattr(mask, "dtype") else np.asarray(mask)
        if mask.dtype.kind not in "bf" or (mask.dtype.kind == "f" and _holds_flags(mask)):
            raise TypeError(
                f"{name_layer(self)} needs a boolean mask, true where a query may attend, or "
                f"floats to add to the scores, and got flags of {mask.dtype}. Make them boolean "
                "with a comparison, such as mask > 0."
            )
        full = (q.shape[0], self.heads, q.shape[1], k.shape[1])
        spread = mask[:, None] if mask.ndim == 3 else mask[None, None] if mask.ndim == 2 else mask
        sizes = zip(spread.shape, full, strict=False)
        if spread.ndim != 4 or any(given not in (1, wanted) for given, wanted in sizes):
            forms = f"{full[2:]}, {(full[0], *full[2:])} or {full}"
            raise shape_error(self, f"a mask of shape {forms}, in which any size may be 1", mask)
        return beside(spread, q)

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
    attention's weights.

    Attributes:
        attention_norm, attention: The first term's `LayerNorm` and `MultiHeadAttention`.
        mlp_norm, expand, contract: The second term's `LayerNorm` and two `Dense` layers.

    >>> TransformerBlock(8, 2, 32, causal=True)(np.ones((5, 3, 8), np.float32)).shape
    (5, 3, 8)
    """

    def __init__(
        self,
        size: int,
        heads: int,
        hidden: int,
        *,
        causal: bool = False,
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
            size, heads, dropout=attention_dropout, init=init, **shared
        )
        self.mlp_norm = LayerNorm(size, eps=eps, **shared)
        self.expand = Dense(size, hidden, activation, init=init, **shared)
        self.contract = Dense(hidden, size, init=init, **shared)
        self.dropout = _optional_dropout(self, dropout, rng)
        self.causal = bool(causal)

    def __call__(self, x: Array, *, mask: Array | None = None) -> Array:
        """Apply the block. ``mask`` is as for `MultiHeadAttention`."""
        x = _as_sequence(self, x, self.attention_norm)
        attended = self.attention(self.attention_norm(x), mask=mask, causal=self.causal)
        x = add_residual(x, self._dropped(attended))
        return add_residual(x, self._dropped(self.contract(self.expand(self.mlp_norm(x)))))

    def _dropped(self, x: Array) -> Array:
        return x if self.dropout is None else self.dropout(x)


def _optional_dropout(layer: Module, p: float, rng: Seed) -> Dropout | None:
    return Dropout(p, rng=rng) if read_number(layer, "dropout", p, most=1) > 0 else None


@rules.non_differentiable
def _holds_flags(mask: Array) -> bool:
    """Catch ``np.tri(n)`` and its like, which would mask nothing. Asking a GPU would wait."""
    if type(mask) is not np.ndarray:
        return False
    is_one = mask == 1
    return bool(is_one.any() and (is_one | (mask == 0)).all())


def _as_sequence(layer: Module, x: Array, reader: Any) -> Array:
    """Check an input for the sublayer that reads it, which a user may have wrapped or replaced."""
    if isinstance(reader, Dense):
        x = as_features(layer, x, reader.weight, reader.weight.shape[0])
    elif isinstance(reader, LayerNorm) and isinstance(reader.size, int):
        x = as_features(layer, x, reader.scale, reader.size)
    if np.ndim(x) != 3:
        raise shape_error(layer, "3 axes, (batch, time, features)", as_input(layer, x))
    return as_plain(x)
