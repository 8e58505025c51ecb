"""A learnt scale and shift for each feature."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._activations._fused import identity
from .._errors import shape_error
from .._inputs import as_input, as_parameter
from .._module import Module
from .._types import Activation, Array, Seed
from ..init import ones
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, read_shape


class Scale(Module):
    """Give ``activation(scale * x + bias)``, for ``x`` of shape ``(..., *size)``.

    Attributes:
        scale: Of shape ``size``. An axis of size 1 is shared along that axis of the input.
        bias: Of shape ``size``, or None.

    >>> Scale(2, init=[2, 3], bias=[0, 1])(np.ones((1, 2), np.float32))
    array([[2., 4.]], dtype=float32)
    """

    def __init__(
        self,
        size: int | tuple[int, ...],
        activation: Activation = identity,
        *,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = read_shape(self, size)
        check_layer(self, "activation", activation)
        make = ParameterMaker(self, rng, dtype)
        self.scale = make.weight(init, shape, "scale")
        self.bias = make.bias(bias, shape)
        self.activation = activation

    def __call__(self, x: Array) -> Array:
        x, shape = as_input(self, x, self.scale), self.scale.shape
        pairs = zip(reversed(shape), reversed(x.shape), strict=False)
        if x.ndim < len(shape) or any(size not in (1, given) for size, given in pairs):
            raise shape_error(self, f"an input whose last axes are {shape}", x)
        y = self.scale * x
        return self.activation(y if self.bias is None else y + as_parameter(self.bias, x))

    def _settings(self) -> dict[str, Any]:
        shape = self.scale.shape
        return {"size": shape[0] if len(shape) == 1 else shape}
