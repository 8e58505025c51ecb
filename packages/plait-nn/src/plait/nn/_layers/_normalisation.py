"""Normalising each example by its own statistics, alike in training and in testing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._activations._fused import fused_name, identity
from .._errors import shape_error
from .._inputs import as_features, as_input, as_parameter
from .._module import Module
from .._ops._normalisation import group_norm, layer_norm, scale_or_ones
from .._types import Activation, Array, Seed, Sizes
from ..init import ones
from ._geometry import check_channels
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, check_sizes, read_number, read_shape


class _FeatureNorm(Module):
    """Normalises the last axes, whose shape is ``size``."""

    size: int | Sizes
    scale: Array | None
    eps: float

    def _normalised(self, x: Array, bias: Array | None, centre: bool) -> Array:
        size, scale = self.size, self.scale
        if isinstance(size, int):
            x = as_features(self, x, scale, size)
            return layer_norm(x, scale_or_ones(scale, x), bias, self.eps, centre)
        x = as_input(self, x, scale)
        if x.shape[-len(size) :] != size:
            raise shape_error(self, f"an input whose last axes are {size}", x)
        merged = np.reshape(x, (*x.shape[: -len(size)], math.prod(size)))
        scale, bias = [None if each is None else np.ravel(each) for each in (scale, bias)]
        y = layer_norm(merged, scale_or_ones(scale, merged), bias, self.eps, centre)
        return np.reshape(y, x.shape)

    def _settings(self) -> dict[str, Any]:
        return affine_settings(self)


class LayerNorm(_FeatureNorm):
    """Give the last axis of ``(..., size)`` mean 0 and variance 1, then scale and shift it.

    A tuple of sizes normalises that many last axes together.

    Attributes:
        scale: Of shape ``size``, made by ``init``, or None with ``affine=False``.
        bias: Of shape ``size``, or None with ``bias=False`` or ``affine=False``.

    >>> LayerNorm(2, eps=0)(np.array([[1, 3], [10, 0]]))
    array([[-1.,  1.],
           [ 1., -1.]], dtype=float32)
    """

    def __init__(
        self,
        size: int | Sequence[int],
        *,
        eps: float = 1e-5,
        affine: bool = True,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = read_shape(self, size)
        self.scale, self.bias = ParameterMaker(self, rng, dtype).affine(affine, init, bias, shape)
        self.size = shape if len(shape) > 1 else shape[0]
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        return self._normalised(x, self.bias, True)


class RMSNorm(_FeatureNorm):
    """Divide the last axis of ``(..., size)`` by its root mean square, then scale it.

    Attributes:
        scale: As for `LayerNorm`, whose forms of ``size`` it takes.

    >>> RMSNorm(2, eps=0)(np.array([1, 7]))
    array([0.2, 1.4], dtype=float32)
    """

    def __init__(
        self,
        size: int | Sequence[int],
        *,
        eps: float = 1e-5,
        affine: bool = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = read_shape(self, size)
        self.scale, _ = ParameterMaker(self, rng, dtype).affine(affine, init, False, shape)
        self.size = shape if len(shape) > 1 else shape[0]
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        return self._normalised(x, None, False)


class GroupNorm(Module):
    """Normalise each example of ``(batch, ..., channels)`` over each group of channels.

    A group is ``channels // groups`` consecutive channels. The result is then scaled, shifted and
    activated.

    Attributes:
        scale: ``(channels,)``, made by ``init``, or None with ``affine=False``.
        bias: ``(channels,)``, or None with ``bias=False`` or ``affine=False``.

    >>> GroupNorm(4, 2, eps=0)(np.array([[1, 3, 10, 0]]))
    array([[-1.,  1.,  1., -1.]], dtype=float32)
    """

    def __init__(
        self,
        channels: int,
        groups: int,
        activation: Activation = identity,
        *,
        eps: float = 1e-5,
        affine: bool = True,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, channels=channels, groups=groups)
        check_layer(self, "activation", activation)
        if channels % groups:
            raise ValueError(
                f"GroupNorm cannot share {channels} channels among {groups} groups. Pass the "
                "channels first, and then a number of groups that divides them."
            )
        make = ParameterMaker(self, rng, dtype)
        self.scale, self.bias = make.affine(affine, init, bias, (channels,))
        self.activation = activation
        self.channels, self.groups = int(channels), int(groups)
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        x = as_input(self, x, self.scale)
        check_channels(self, x, self.channels)
        places, width = math.prod(x.shape[1:-1]), x.shape[-1] // self.groups
        if x.ndim < 2 or places * width < 2:
            raise shape_error(self, "a batch axis, and more than one value in each group", x)
        name, scale = fused_name(self.activation), scale_or_ones(self.scale, x)
        examples = np.reshape(x, (x.shape[0], places, self.channels))
        bias = as_parameter(self.bias, x)
        y = group_norm(examples, scale, bias, self.groups, self.eps, name or "identity")
        y = np.reshape(y, x.shape)
        return y if name else self.activation(y)

    def _settings(self) -> dict[str, Any]:
        return affine_settings(self)


class InstanceNorm(GroupNorm):
    """Normalise each channel of each example of ``(batch, *sizes, channels)`` over its pixels.

    This is a `GroupNorm` with one group for each channel, and has the same parameters.

    >>> InstanceNorm(1, eps=0)(np.array([[[1], [3]], [[10], [0]]])).ravel()
    array([-1.,  1.,  1., -1.], dtype=float32)
    """

    def __init__(
        self,
        channels: int,
        activation: Activation = identity,
        *,
        eps: float = 1e-5,
        affine: bool = True,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        options: dict[str, Any] = {"bias": bias, "init": init, "rng": rng, "dtype": dtype}
        super().__init__(channels, channels, activation, eps=eps, affine=affine, **options)


def affine_settings(norm: Any) -> dict[str, Any]:
    """Give the arguments that say that a normalisation has no parameters, if it has none."""
    if norm.scale is not None:
        return {}
    return {"affine": False, "bias": None} if hasattr(norm, "bias") else {"affine": False}
