"""Making a layer's parameters."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import functors

from .._errors import ShapeError
from .._types import Array, Seed, Sizes
from ..init import ones

Init: TypeAlias = Callable[[np.random.Generator, Sizes], ArrayLike] | ArrayLike
Bias: TypeAlias = Init | bool | None


class ParameterMaker:
    """Makes the parameters of one layer, in one dtype and from one generator."""

    def __init__(self, layer: object, rng: Seed, dtype: DTypeLike) -> None:
        self._layer = type(layer).__name__
        self._rng = np.random.default_rng(rng)
        self.dtype = np.dtype(dtype)
        if self.dtype.kind != "f" and not functors.is_bfloat16(self.dtype):
            raise TypeError(f"{self._layer} needs a real float dtype, and got {self.dtype}.")

    def weight(self, init: Init, shape: Sizes, name: str = "weight") -> Array:
        """Make a parameter by calling ``init(rng, shape)``, or as a copy of an array."""
        value: Any = init(self._rng, shape) if callable(init) else init
        if isinstance(value, np.ndarray) or not functors.is_array(value):
            value = np.asarray(value)  # A subclass, such as np.memmap, is not kept.
        if value.dtype.kind not in "fiub" and not functors.is_bfloat16(value.dtype):
            raise TypeError(
                f"The {name} of {self._layer} must be real numbers, and got {value.dtype}. Pass an "
                "array, or an initialiser such as nn.init.glorot_uniform."
            )
        if value.shape != shape:
            raise ShapeError(
                f"The {name} of {self._layer} must have shape {shape}, and got {value.shape}. Pass "
                "an array of that shape, or a function of (rng, shape) that makes one."
            )
        return value.astype(self.dtype, order="C")

    def bias(self, bias: Bias, shape: Sizes, name: str = "bias") -> Array | None:
        """Make zeros for True and nothing for False or None, and otherwise act as `weight`."""
        if bias is None or isinstance(bias, bool | np.bool_):
            return np.zeros(shape, self.dtype) if bias else None
        return self.weight(bias, shape, name)

    def affine(
        self, is_wanted: bool, init: Init, bias: Bias, shape: Sizes
    ) -> tuple[Array | None, Array | None]:
        """Make the scale and the bias of a normalisation, or neither."""
        if is_wanted:
            return self.weight(init, shape, "scale"), self.bias(bias, shape)
        if init is not ones or not isinstance(bias, bool | None):
            raise ValueError(
                f"{self._layer} has no scale or bias with affine=False, and got an init or a bias "
                "for them. Leave out one or the other."
            )
        return None, None
