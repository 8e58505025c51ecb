"""Normalising each example by its own statistics, alike in training and in testing."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._activations import identity
from .._errors import shape_error
from .._inputs import as_features, as_input
from .._kernels._arrays import narrowed, widened
from .._module import Module
from .._ops._normalisation import layer_norm
from .._parameters import (
    Bias,
    Init,
    ParameterMaker,
    Seed,
    check_activation,
    check_sizes,
    read_number,
)
from .._types import Array
from ..init import ones
from ._geometry import check_channels


class LayerNorm(Module):
    """Give the last axis of ``(..., size)`` mean 0 and variance 1, then scale and shift it.

    Attributes:
        scale: ``(size,)``, made by ``init``.
        bias: ``(size,)``, or None with ``bias=False``.

    >>> LayerNorm(2, eps=0)(np.array([[1, 3], [10, 0]]))
    array([[-1.,  1.],
           [ 1., -1.]], dtype=float32)
    """

    def __init__(
        self,
        size: int,
        *,
        eps: float = 1e-5,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, size=size)
        make = ParameterMaker(self, rng, dtype)
        self.scale = make.weight(init, (size,), "scale")
        self.bias = make.bias(bias, (size,))
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        x = as_features(self, x, self.scale, self.scale.shape[0])
        return layer_norm(x, self.scale, self.bias, self.eps, True)

    def _settings(self) -> dict[str, Any]:
        return {"size": self.scale.shape[0], "eps": self.eps, "bias": self.bias is not None}


class RMSNorm(Module):
    """Divide the last axis of ``(..., size)`` by its root mean square, then scale it.

    Attributes:
        scale: ``(size,)``, made by ``init``.

    >>> RMSNorm(2, eps=0)(np.array([1, 7]))
    array([0.2, 1.4], dtype=float32)
    """

    def __init__(
        self,
        size: int,
        *,
        eps: float = 1e-5,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, size=size)
        self.scale = ParameterMaker(self, rng, dtype).weight(init, (size,), "scale")
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        x = as_features(self, x, self.scale, self.scale.shape[0])
        return layer_norm(x, self.scale, None, self.eps, False)

    def _settings(self) -> dict[str, Any]:
        return {"size": self.scale.shape[0], "eps": self.eps}


class GroupNorm(Module):
    """Normalise each example of ``(batch, ..., channels)`` over each run of channels.

    The channels are split into ``groups`` runs. Each is then scaled, shifted and activated.

    Attributes:
        scale: ``(channels,)``, made by ``init``.
        bias: ``(channels,)``, or None with ``bias=False``.

    >>> GroupNorm(4, 2, eps=0)(np.array([[1, 3, 10, 0]]))
    array([[-1.,  1.,  1., -1.]], dtype=float32)
    """

    def __init__(
        self,
        channels: int,
        groups: int,
        activation: Callable[[Array], Array] = identity,
        *,
        eps: float = 1e-5,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, channels=channels, groups=groups)
        check_activation(self, activation)
        if channels % groups:
            raise ValueError(
                f"GroupNorm cannot share {channels} channels among {groups} groups. Pass the "
                "channels first, and then a number of groups that divides them."
            )
        make = ParameterMaker(self, rng, dtype)
        self.scale = make.weight(init, (channels,), "scale")
        self.bias = make.bias(bias, (channels,))
        self.activation = activation
        self.groups = int(groups)
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        x = as_input(self, x, self.scale)
        check_channels(self, x, self.scale.shape[0])
        places, width = math.prod(x.shape[1:-1]), x.shape[-1] // self.groups
        if x.ndim < 2 or places * width < 2:
            raise shape_error(self, "a batch axis, and more than one value in each group", x)
        grouped = np.reshape(widened(x), (x.shape[0], places, self.groups, width))
        centred = grouped - _group_means(grouped)
        normal = centred / np.sqrt(_group_means(centred * centred) + self.eps)
        y = narrowed(np.reshape(normal, x.shape), x) * self.scale
        return self.activation(y if self.bias is None else y + self.bias)

    def _settings(self) -> dict[str, Any]:
        return {
            "channels": self.scale.shape[0],
            "groups": self.groups,
            "activation": self.activation,
            "eps": self.eps,
            "bias": self.bias is not None,
        }


class InstanceNorm(GroupNorm):
    """Normalise each channel of each example of ``(batch, *sizes, channels)`` over its places.

    This is a `GroupNorm` with one group for each channel, and has the same parameters.

    >>> InstanceNorm(1, eps=0)(np.array([[[1], [3]], [[10], [0]]])).ravel()
    array([-1.,  1.,  1., -1.], dtype=float32)
    """

    def __init__(
        self,
        channels: int,
        activation: Callable[[Array], Array] = identity,
        *,
        eps: float = 1e-5,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(
            channels, channels, activation, eps=eps, bias=bias, init=init, rng=rng, dtype=dtype
        )

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in super()._settings().items() if name != "groups"}


def _group_means(x: Array) -> Array:
    """Average ``(batch, places, groups, width)`` over places, then width, which is quickest."""
    return np.mean(np.mean(x, axis=1, keepdims=True), axis=3, keepdims=True)
