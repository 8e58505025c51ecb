"""Batch normalisation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import functors, rules
from plait.rules.context import mapping
from plait.rules.engine import user_line

from .._activations._fused import fused_name, identity
from .._errors import shape_error
from .._inputs import as_input, as_parameter, is_ready
from .._modes import is_training
from .._module import Module
from .._ops._normalisation import batch_norm, batch_norm_training, scale_or_ones
from .._types import Activation, Array, Seed
from ..init import ones
from ._geometry import check_channels
from ._normalisation import affine_settings
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, check_sizes, read_number


class BatchNorm(Module):
    """Normalise each channel of ``(batch, ..., channels)``, then scale, shift and activate it.

    In training it uses the statistics of the batch, and moves the running ones towards them by
    ``momentum``, in place, with the variance unbiased. Otherwise it uses the running ones.

    Attributes:
        scale: ``(channels,)``, made by ``init``, or None with ``affine=False``.
        bias: ``(channels,)``, or None with ``bias=False`` or ``affine=False``.
        running_mean: ``(channels,)``. It does not train.
        running_var: ``(channels,)``. It does not train.

    >>> from plait import nn
    >>> layer = nn.trainmode(BatchNorm(1, eps=0))
    >>> layer(np.array([[1], [3]])).ravel(), layer.running_mean
    (array([-1.,  1.], dtype=float32), array([0.2], dtype=float32))
    """

    trainable: tuple[str, ...] = ("scale", "bias", "activation")

    def __init__(
        self,
        channels: int,
        activation: Activation = identity,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        affine: bool = True,
        bias: Bias = True,
        init: Init = ones,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, channels=channels)
        check_layer(self, "activation", activation)
        make = ParameterMaker(self, rng, dtype)
        self.scale, self.bias = make.affine(affine, init, bias, (channels,))
        self.running_mean = np.zeros(channels, make.dtype)
        self.running_var = np.ones(channels, make.dtype)
        self.activation = activation
        self.momentum = read_number(self, "momentum", momentum, most=1)
        self.eps = read_number(self, "eps", eps)

    def __call__(self, x: Array) -> Array:
        if self.scale is not None or not is_ready(x, None):
            x = as_input(self, x, self.running_mean if self.scale is None else self.scale)
        check_channels(self, x, self.running_mean.shape[0])
        name = fused_name(self.activation)
        settings = scale_or_ones(self.scale, x), self.bias, self.eps, name or "identity"
        if not is_training(self):
            mean, variance = as_parameter(self.running_mean, x), as_parameter(self.running_var, x)
            y = batch_norm(x, mean, variance, *settings)
            return y if name else self.activation(y)
        self._refuse_vmap()
        count = math.prod(x.shape[:-1])
        if count < 2:
            raise shape_error(self, "more than one value for each channel in training", x)
        y, mean, variance = batch_norm_training(x, *settings)
        rules.once(lambda: self._remember(mean, variance * (count / (count - 1))))
        return y if name else self.activation(y)

    def _refuse_vmap(self) -> None:
        if mapping.get():
            raise RuntimeError(
                f"BatchNorm would update its running statistics inside ad.vmap, at {user_line()}, "
                "where it sees one example or one model at a time. Put it in test mode with "
                "nn.testmode, or use GroupNorm or LayerNorm."
            )

    def _remember(self, mean: Array, variance: Array) -> None:
        pairs = (self.running_mean, mean), (self.running_var, variance)
        momentum = self.momentum
        _write_together([(old, (1 - momentum) * old + momentum * new) for old, new in pairs])

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuse a new parameter that the inherited ``trainable`` would silently keep fixed."""
        is_own = name in (*self.trainable, "running_mean", "running_var", "momentum", "eps")
        if not is_own and self.trainable is BatchNorm.trainable and _may_hold_parameters(value):
            raise TypeError(
                f"{type(self).__name__}.{name} would not train, since BatchNorm.trainable does not "
                f"list it. In a subclass, set trainable = (*BatchNorm.trainable, {name!r}), or "
                "list only those that should train."
            )
        super().__setattr__(name, value)

    def _settings(self) -> dict[str, Any]:
        return {"channels": self.running_mean.shape[0], **affine_settings(self)}


def _write_together(writes: list[tuple[Array, Array]]) -> None:
    try:
        _write(writes)
    except KeyboardInterrupt:  # The mean must not move without the variance.
        _write(writes)
        raise


def _write(writes: list[tuple[Array, Array]]) -> None:
    for array, value in writes:
        array[...] = value


def _may_hold_parameters(value: Any) -> bool:
    if isinstance(value, list | dict) and not value:  # It is there to be filled.
        return True
    return any(hasattr(leaf, "dtype") for leaf in functors.trainables(value))
