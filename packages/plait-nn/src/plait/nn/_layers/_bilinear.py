"""A layer that is linear in each of two inputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._activations._fused import identity
from .._arrays import rows
from .._errors import shape_error
from .._inputs import as_features, as_parameter
from .._module import Module
from .._types import Activation, Array, Seed
from ..init import glorot_uniform
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, check_sizes


class Bilinear(Module):
    """Give ``activation(x @ weight[:, :, k] @ y + bias[k])`` for each output feature ``k``.

    It takes ``(..., x_features)`` and ``(..., y_features)``, or a tuple of the two, and gives
    ``(..., out_features)``. A lone input is used as both.

    Attributes:
        weight: ``(x_features, y_features, out_features)``.
        bias: ``(out_features,)``, or None.

    >>> Bilinear(3, 4, 2)(np.ones((8, 3), np.float32), np.ones((8, 4), np.float32)).shape
    (8, 2)
    """

    def __init__(
        self,
        x_features: int,
        y_features: int,
        out_features: int,
        activation: Activation = identity,
        *,
        bias: Bias = True,
        init: Init = glorot_uniform,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, x_features=x_features, y_features=y_features, out_features=out_features)
        check_layer(self, "activation", activation)
        make = ParameterMaker(self, rng, dtype)
        self.weight = make.weight(init, (x_features, y_features, out_features))
        self.bias = make.bias(bias, (out_features,))
        self.activation = activation

    def __call__(self, x: Any, y: Array | None = None) -> Array:
        if y is None:
            x, y = x if type(x) is tuple else (x, x)
        x_features, y_features, out_features = self.weight.shape
        x = as_features(self, x, self.weight, x_features)
        y = as_features(self, y, self.weight, y_features)
        if x.shape[:-1] != y.shape[:-1]:
            raise shape_error(self, f"a second input with leading axes {x.shape[:-1]}", y)
        halfway = rows(x) @ np.reshape(self.weight, (x_features, y_features * out_features))
        z = rows(y)[:, None] @ np.reshape(halfway, (len(halfway), y_features, out_features))
        z = np.reshape(z, (*x.shape[:-1], out_features))
        return self.activation(z if self.bias is None else z + as_parameter(self.bias, x))

    def _settings(self) -> dict[str, Any]:
        names = "x_features", "y_features", "out_features"
        return dict(zip(names, self.weight.shape, strict=True))
