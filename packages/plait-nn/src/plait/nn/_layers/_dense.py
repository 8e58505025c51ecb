"""The fully connected layer."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import functors
from plait.rules.arrays import sparse_matmul
from plait.rules.engine import inspection

from .._activations._fused import fused_name, identity
from .._arrays import narrowed, widened
from .._inputs import as_features, as_parameter, as_sparse_rows, is_ready
from .._module import Module
from .._ops._dense import dense
from .._types import Activation, Array, Seed
from ..init import glorot_uniform
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, check_sizes


class Dense(Module):
    """Give ``activation(x @ weight + bias)``, from ``(..., in)`` to ``(..., out)``.

    ``x`` may be a SciPy sparse matrix or array of any format, which is never made dense.

    Attributes:
        weight: ``(in, out)``.
        bias: ``(out,)``, or None with ``bias=False``.

    >>> layer = Dense(2, 1, init=[[1.0], [10.0]], bias=[0.5])
    >>> layer(np.array([1, 2]))
    array([21.5], dtype=float32)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        activation: Activation = identity,
        *,
        bias: Bias = True,
        init: Init = glorot_uniform,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, in_features=in_features, out_features=out_features)
        check_layer(self, "activation", activation)
        make = ParameterMaker(self, rng, dtype)
        self.weight = make.weight(init, (in_features, out_features))
        self.bias = make.bias(bias, (out_features,))
        self.activation = activation

    def __call__(self, x: Array) -> Array:
        weight, bias, activation = self.weight, self.bias, self.activation
        if (name := _name_if_ready(x, weight, bias, activation)) is not None:
            return dense(x, weight, bias, name)
        if functors.is_sparse(x):
            return activation(self._from_sparse(x))
        x = as_features(self, x, weight, weight.shape[0])
        name = fused_name(activation)
        y = dense(x, weight, as_parameter(bias, x), name or "identity")
        return y if name else activation(y)

    def _from_sparse(self, x: Any) -> Array:
        weight, bias = self.weight, self.bias
        rows = as_sparse_rows(self, x, weight, weight.shape[0])
        z = narrowed(sparse_matmul(rows, widened(weight)), weight)
        z = np.reshape(z, (*x.shape[:-1], weight.shape[1]))
        return z if bias is None else z + as_parameter(bias, z)

    def _settings(self) -> dict[str, Any]:
        return {"in_features": self.weight.shape[0], "out_features": self.weight.shape[1]}


@inspection
def _name_if_ready(
    x: Array, weight: Array, bias: Array | None, activation: Activation
) -> str | None:
    """Name the activation if the layer is one kernel call, with nothing to convert or refuse."""
    is_alike = bias is None or getattr(bias, "dtype", None) is weight.dtype
    return fused_name(activation) if is_alike and is_ready(x, weight, weight.shape[0]) else None
