"""Interpolation along one axis."""

import functools
from typing import Any, NamedTuple

import numpy as np

from plait import devices, rules

from .._kernels import _resampling as kernels
from .._types import Array, Pullback


class Grid(NamedTuple):
    """Where the new samples of one axis lie among the old ones."""

    old: int
    new: int
    step: tuple[float, float]  # Their spacing as a fraction, to keep whole positions exact.
    mode: str
    align_corners: bool


@rules.primitive
def resample(x: Array, axis: int, grid: Grid, transposed: bool) -> Array:
    """Multiply one axis by the grid's sparse matrix, or by its transpose."""
    return kernels.resample(x, axis, *_tables(grid, transposed, x.dtype, devices.device_of(x)))


@rules.rrule(resample)
def resample_rule(x: Array, axis: int, grid: Grid, transposed: bool) -> tuple[Array, Pullback]:
    y = resample(x, axis, grid, transposed)
    return y, lambda dy: (resample(dy, axis, grid, not transposed), None, None, None)


@functools.lru_cache(maxsize=64)
def _tables(grid: Grid, transposed: bool, dtype: Any, device: str) -> tuple[Array, Array | None]:
    """Give `_taps` as the kernel takes them. They stay on the device from one call to the next."""
    sources, weights = _taps(grid, transposed)
    shares = None if (weights == 1).all() else weights.astype(dtype)
    return devices.to(sources, device), devices.to(shares, device)


def _taps(grid: Grid, transposed: bool) -> tuple[Array, Array]:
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
