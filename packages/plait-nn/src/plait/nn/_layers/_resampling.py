"""Layers that enlarge signals, images and volumes."""

from __future__ import annotations

import math
import numbers
from typing import Any, Literal

import numpy as np

from .._errors import shape_error
from .._inputs import as_input
from .._module import Module
from .._ops._resampling import Grid, resample
from .._types import Array
from ._settings import check_sizes


class Upsample(Module):
    """Resize the axes between batch and channels, by a factor ``scale`` or to a ``size``.

    Either is one number, or a tuple with one for each axis. ``"linear"`` interpolates along every
    axis, so it is bilinear for images. ``align_corners`` makes it match the centres of the corner
    pixels, in place of their outer edges. The arithmetic is that of PyTorch's ``interpolate``.

    >>> signal = np.array([[[0.0], [4.0]]])
    >>> Upsample(2)(signal).ravel(), Upsample(2, mode="linear")(signal).ravel()
    (array([0., 0., 4., 4.]), array([0., 1., 3., 4.]))
    """

    def __init__(
        self,
        scale: float | tuple[float, ...] | None = None,
        *,
        size: int | tuple[int, ...] | None = None,
        mode: Literal["nearest", "linear"] = "nearest",
        align_corners: bool = False,
    ) -> None:
        if (scale is None) == (size is None):
            raise TypeError("Upsample needs either a scale or a size, and not both.")
        if mode not in ("nearest", "linear") or (align_corners and mode != "linear"):
            raise ValueError(
                f"Upsample got {mode=} and {align_corners=}. The mode is 'nearest', or 'linear' "
                "for any number of axes, and only 'linear' can align corners."
            )
        self.scale = _mapped(_checked_scale, scale)
        self.size = _mapped(self._checked_size, size)
        self.mode = mode
        self.align_corners = align_corners

    def __call__(self, x: Array) -> Array:
        x = as_input(self, x)
        given = self.size if self.scale is None else self.scale
        amounts = given if isinstance(given, tuple) else (given,) * (x.ndim - 2)
        if not amounts or x.ndim != len(amounts) + 2 or 0 in x.shape[1:-1]:
            axes = len(amounts) or "1 or more"
            raise shape_error(self, f"an input (batch, {axes} spatial axes, channels)", x)
        for axis, amount in enumerate(amounts, start=1):
            old = x.shape[axis]
            new = amount if self.scale is None else math.floor(old * amount)
            if new == 0:
                raise shape_error(self, f"an input large enough to scale by {amount}", x)
            step = (old, new) if self.scale is None else (1, amount)
            x = resample(x, axis, Grid(old, new, step, self.mode, self.align_corners), False)
        return x

    def _checked_size(self, size: int) -> int:
        check_sizes(self, size=size)
        return int(size)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("scale", "size", "mode", "align_corners")}


class PixelShuffle(Module):
    """Trade channels for resolution: ``(batch, h, w, c * r**2)`` to ``(batch, h * r, w * r, c)``.

    ``r`` is the factor. Any number of spatial axes works. Channels are in PyTorch's order.

    >>> PixelShuffle(2)(np.arange(4.0).reshape(1, 1, 1, 4))[0, :, :, 0]
    array([[0., 1.],
           [2., 3.]])
    """

    def __init__(self, factor: int) -> None:
        check_sizes(self, factor=factor)
        self.factor = int(factor)

    def __call__(self, x: Array) -> Array:
        x = as_input(self, x)
        if x.ndim < 3:
            raise shape_error(self, "an input (batch, 1 or more spatial axes, channels)", x)
        batch, *sizes, channels = x.shape
        rank, block = len(sizes), self.factor ** len(sizes)
        if channels % block:
            raise shape_error(self, f"a multiple of {block} channels", x)
        x = np.reshape(x, (batch, *sizes, channels // block, *[self.factor] * rank))
        interleaved = [axis for at in range(1, rank + 1) for axis in (at, at + rank + 1)]
        x = np.transpose(x, (0, *interleaved, rank + 1))
        return np.reshape(x, (batch, *[size * self.factor for size in sizes], channels // block))

    def _settings(self) -> dict[str, Any]:
        return {"factor": self.factor}


def _mapped(f: Any, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(f(each) for each in value)
    return None if value is None else f(value)


def _checked_scale(scale: Any) -> float:
    """Give a Python number: a NumPy float in a module would train."""
    if not isinstance(scale, numbers.Real) or not 0 < float(scale) < math.inf:
        raise ValueError(f"Upsample needs a positive scale, and got {scale!r}.")
    return int(scale) if isinstance(scale, numbers.Integral) else float(scale)
