"""Depthwise convolution with the commonest windows, which have routines of their own.

They skip the padding above and below. So the first two functions give None where its zeros might
have met a value that is not finite, and made a NaN.
"""

import itertools
from typing import Any

import numpy as np

from plait.jit import threads

from .._registers import STRIP
from .._runtime._buffers import empty
from .._runtime._launch import routine
from .._runtime._plans import planned
from ._contraction import NO_FLOOR
from ._operands import Array
from ._windows import Windows

_KINDS = list(itertools.product((3, 5, 7), (1, 2)))  # The taps and the stride, along a line.
_FORWARD = {kind: routine("depthwise.convolve", *kind, False) for kind in _KINDS}
_BACKWARD = {kind: routine("depthwise.convolve", *kind, True) for kind in _KINDS}
_WEIGHT_GRADIENT = {kind: routine("depthwise.weight_gradient", *kind) for kind in _KINDS}
_PART = 128  # The strips that repay a partial gradient of their own.
_MOST_PARTS = 8  # For each thread.


def takes(geometry: Windows) -> bool:
    """Tell whether there are routines for this window."""
    slide = geometry.slides[-1]
    return (slide.taps, slide.stride) in _FORWARD and slide.dilation == 1


def conv(geometry: Windows, x: Array, weight: Array, bias: Array | None, floor: float) -> Any:
    if not np.isfinite(weight).all():
        return None
    kind, strips, work, tables = _plan(geometry, False)
    y = empty((geometry.batch, *geometry.places, geometry.channels))
    _FORWARD[kind](strips, work, *tables, x, weight, bias, floor, y)
    return y


def weight_gradient(geometry: Windows, dz: Array, x: Array) -> Any:
    kind, strips, work, tables = _plan(geometry, False)
    shape = (*(slide.taps for slide in geometry.slides), 1, geometry.channels)
    parts = min(strips, threads() * -(-strips // (_PART * threads())), _MOST_PARTS * threads())
    sums = empty((parts, *shape))
    _WEIGHT_GRADIENT[kind](parts, work, parts, strips, sums.size // parts, sums, *tables, x, dz)
    dweight = np.add.reduce(sums)
    return dweight if np.isfinite(dweight).all() else None


def input_gradient(geometry: Windows, dz: Array, weight: Array) -> Array:
    kind, strips, work, tables = _plan(geometry, True)
    dx = empty((geometry.batch, *(slide.size for slide in geometry.slides), geometry.channels))
    _BACKWARD[kind](strips, work, *tables, dz, weight, None, NO_FLOOR, dx)
    return dx


@planned
def _plan(geometry: Windows, backward: bool) -> tuple[tuple[int, int], int, int, tuple[Any, ...]]:
    slide = geometry.slides[-1]
    rows, lines, _, height, width, channels, image_size = geometry.walk(backward=backward)
    length, early = (slide.places, slide.before % slide.stride) if backward else (slide.size, 0)
    across = -(-(early + width) // STRIP)
    work = rows * width * channels * (2 + geometry.taps // 8)
    tables = lines, height, width, across, channels, image_size, length, slide.before
    return (slide.taps, slide.stride), rows * across, work, tables
