"""Dropping elements at random in training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import devices, functors, rules

from .._activations._piecewise import SELU_FLOOR
from .._errors import shape_error
from .._inputs import as_input
from .._kernels._dropout import dropout_mask
from .._modes import is_training
from .._module import Module
from .._types import Array, Seed
from ._settings import read_number


class _Dropping(Module):
    def __init__(
        self, p: float, *, shared_axes: int | Sequence[int] = (), rng: Seed = None
    ) -> None:
        self.p = read_number(self, "probability p", p, most=1)
        self.shared_axes = tuple(np.ravel(shared_axes).tolist())
        self.rng = np.random.default_rng(rng)

    def _draw_kept(self, x: Array) -> Array:
        shape = list(x.shape)
        for axis in self.shared_axes:
            if not -x.ndim <= axis < x.ndim:
                raise shape_error(self, f"an axis {axis} to share its mask along", x)
            shape[axis] = 1
        return rules.once(lambda: _mask_for(x, tuple(shape), self.p, self.rng))

    def _settings(self) -> dict[str, Any]:
        return {"p": self.p, "shared_axes": self.shared_axes}


@rules.non_differentiable
def _mask_for(x: Array, shape: tuple[int, ...], p: float, rng: Any) -> Array:
    return dropout_mask(devices.unwrap(x), shape, p, rng)


class Dropout(_Dropping):
    """In training, zero each element with probability ``p`` and divide the rest by ``1 - p``.

    The mask is the same all along ``shared_axes``: ``(1, 2)`` drops whole channels of images.
    Without ``shared_axes``, ``x`` may be a sparse matrix, and the result is then sparse too.

    Attributes:
        rng: The generator, which each training call advances.

    >>> from plait import nn
    >>> layer = Dropout(0.5, rng=0)
    >>> layer(np.ones(4)), nn.trainmode(layer)(np.ones(4))
    (array([1., 1., 1., 1.]), array([2., 2., 2., 0.]))
    """

    def __call__(self, x: Array) -> Array:
        if self.p == 0 or not is_training(self):
            return x
        if functors.is_sparse(x) and not self.shared_axes:
            x = x.tocoo(copy=True)
            x.sum_duplicates()  # So that each element gets one draw.
            x.data = self(x.data)
            return x
        x = as_input(self, x)
        gain = 1 / (1 - self.p) if self.p < 1 else 0.0
        return x * gain * self._draw_kept(x)


class AlphaDropout(_Dropping):
    """A `Dropout` for networks of `selu`, which keeps a mean of 0 and a variance of 1.

    >>> from plait import nn
    >>> x = np.random.default_rng(0).standard_normal(100_000)
    >>> print(f"{nn.trainmode(AlphaDropout(0.2, rng=1))(x).std():.1f}")
    1.0
    """

    def __call__(self, x: Array) -> Array:
        if self.p == 0 or not is_training(self):
            return x
        x, p = as_input(self, x), self.p
        gain = ((1 - p) * (1 + p * SELU_FLOOR**2)) ** -0.5 if p < 1 else 0.0
        return (np.where(self._draw_kept(x), x, SELU_FLOOR) - p * SELU_FLOOR) * gain
