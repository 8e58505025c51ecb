"""Layers that enlarge signals, images and volumes."""

import functools
import math
import numbers
from typing import Any, Literal, NamedTuple

import numpy as np

from plait import rules

from .._errors import shape_error
from .._inputs import as_input, beside
from .._module import Module
from .._parameters import check_sizes
from .._types import Array, Pullback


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
            x = _resample(x, axis, _Grid(old, new, step, self.mode, self.align_corners), False)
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
        self.factor = factor

    def __call__(self, x: Array) -> Array:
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


class _Grid(NamedTuple):
    """Where the new samples of one axis lie among the old ones."""

    old: int
    new: int
    step: tuple[float, float]  # Their spacing as a fraction, to keep whole positions exact.
    mode: str
    align_corners: bool


@rules.primitive
def _resample(x: Array, axis: int, grid: _Grid, transposed: bool) -> Array:
    """Multiply one axis by the grid's sparse matrix, or by its transpose."""
    total = None
    for sources, weights in zip(*_taps(grid, transposed), strict=True):
        term = np.take(x, beside(sources, x), axis=axis)
        if (weights != 1).any():
            weights = beside(weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1)), x)
            term = weights * np.where(weights == 0, 0, term)
        total = term if total is None else np.add(total, term, out=total)
    return total


@rules.rrule(_resample)
def _resample_rule(x: Array, axis: int, grid: _Grid, transposed: bool) -> tuple[Array, Pullback]:
    y = _resample(x, axis, grid, transposed)
    return y, lambda dy: (_resample(dy, axis, grid, not transposed), None, None, None)


@functools.lru_cache(maxsize=64)
def _taps(grid: _Grid, transposed: bool) -> tuple[Array, Array]:
    """Give ``sources`` and ``weights``, so that the result is ``sum(weights * x[sources], 0)``."""
    if transposed:
        return _transpose(*_taps(grid, False), grid.old)
    at, (above, below) = np.arange(grid.new), grid.step
    if grid.mode == "nearest":
        sources = np.minimum(at * above / below, grid.old - 1).astype(int)
        return sources[None], np.ones((1, grid.new))
    if grid.align_corners:
        positions = np.linspace(0, grid.old - 1, grid.new)
    else:
        positions = np.clip((at + 0.5) * above / below - 0.5, 0, grid.old - 1)
    left = positions.astype(int)
    right, share = np.minimum(left + 1, grid.old - 1), positions - left
    return np.stack([left, right]), np.stack([1 - share, share])


def _transpose(sources: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """List for each old sample the new ones that read it, padded with weights of 0."""
    taps, readers = np.nonzero(weights)
    order = np.argsort(sources[taps, readers], kind="stable")
    taps, readers = taps[order], readers[order]
    read = sources[taps, readers]
    rank = np.arange(len(read)) - np.searchsorted(read, read)
    shape = (rank.max() + 1, size)
    new_sources, new_weights = np.zeros(shape, int), np.zeros(shape)
    new_sources[rank, read], new_weights[rank, read] = readers, weights[taps, readers]
    return new_sources, new_weights
