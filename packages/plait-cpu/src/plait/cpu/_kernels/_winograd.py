"""Planning convolutions of images by Winograd's method, where it is the faster.

The method takes square filters of 3 to 5 taps. Any other is filled out with zeros and cut into such
pieces, whose results are summed: a 7 by 7 filter makes four of 4 by 4.

Each function gives None where the method is slower. It also does so if a result is not finite: a
transform spreads a NaN over its whole tile, so the direct method must find where that belongs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from plait.jit import threads

from .._registers import SCRATCH, registers
from .._runtime._buffers import FLOAT, empty
from .._runtime._code import load
from .._runtime._launch import routine
from .._runtime._plans import planned
from ._contraction import NO_FLOOR, calls, cuts, offsets
from ._operands import Array
from ._windows import Windows, padded, strides_of

_FORWARD = routine("winograd.forward")
_WEIGHT_GRADIENT = routine("winograd.weight_gradient")

_SIDE = 6
_POINTS = _SIDE * _SIDE
_TRANSFORM_COST = 250  # Of one vector of squares, in multiplications of vectors.
_LEAST_SAVING = 0.2
_LEAST_WORK = 1 << 20  # Multiplications of vectors. Less does not repay compiling the transforms.
_RESIDENT = 128 * 128  # The most pairs of channels whose transformed filters are kept.
_TILES, _RESIDENT_TILES = 66, 48
_WEIGHT_TILES = 48
_CHUNK = 64


class _Tiling(NamedTuple):
    work: int
    taps: int
    """The side of a piece of the filter."""
    pieces: tuple[int, int]
    """Their number, down and across."""
    tiles: int
    source: Array
    """A grid for each piece, as `_simd._winograd.transform` describes."""
    result: Array

    @property
    def window(self) -> tuple[int, int]:
        """The filter's size once it is filled out."""
        return self.taps * self.pieces[0], self.taps * self.pieces[1]


def conv(geometry: Windows, x: Array, weight: Array, bias: Array | None, floor: float) -> Any:
    return _convolve(geometry, x, weight, bias, floor, backward=False)


def input_gradient(geometry: Windows, dz: Array, weight: Array) -> Any:
    """Convolve `dz` with the filters turned round and transposed."""
    return _convolve(geometry, dz, weight, None, NO_FLOOR, backward=True)


def weight_gradient(geometry: Windows, dz: Array, x: Array) -> Any:
    plan = _weight_plan(geometry, dz.shape[-1], threads())
    if plan is None:
        return None
    tiling, shape, count, tables = plan
    partials, fault = empty(shape if shape[0] > 1 else shape[1:]), np.zeros(1, FLOAT)
    _WEIGHT_GRADIENT(count, tiling.work, *tables, x, dz, partials, fault)
    if fault[0]:
        return None
    total = partials if shape[0] == 1 else np.add.reduce(partials, out=empty(shape[1:]))
    (height, width), channels = (
        (slide.taps for slide in geometry.slides),
        (x.shape[-1], dz.shape[-1]),
    )
    if total.shape == (height, width, *channels):
        return total
    by_piece = total.reshape(tiling.taps, tiling.taps, *tiling.pieces, *channels)
    (down, i), (across, j) = (np.divmod(np.arange(size), tiling.taps) for size in (height, width))
    return by_piece[i[:, None], j, down[:, None], across]


def _convolve(
    geometry: Windows, x: Array, weight: Array, bias: Array | None, floor: float, *, backward: bool
) -> Any:
    plan = _plan(geometry, weight.shape[-1], backward, threads())
    if plan is None:
        return None
    tiling, shape, count, tables = plan
    if tiling.window != weight.shape[:2]:
        weight = _filled_out(weight, tiling.window)
    y, fault = empty(shape), np.zeros(1, FLOAT)
    _FORWARD(count, tiling.work, *tables, x, weight, y, bias, floor, fault)
    return None if fault[0] else y


def _filled_out(weight: Array, window: tuple[int, int]) -> Array:
    height, width, *channels = weight.shape
    margins = (0, window[0] - height), (0, window[1] - width)
    return padded(weight.reshape(1, height, width, math.prod(channels)), margins)


def _best_tiling(geometry: Windows, outputs: int, backward: bool) -> _Tiling | None:
    """Give the tiling that takes the least work, if that is less than the direct method's."""
    if [(slide.stride, slide.dilation) for slide in geometry.slides] != [(1, 1)] * 2:
        return None
    tilings = (_tiling(geometry, outputs, backward, taps) for taps in (3, 4, 5))
    best = min(tilings, key=lambda tiling: tiling.work)
    height, width, channels = best.result[:3].tolist()
    products = int(best.source[0, 2]) * _vectors(channels)
    direct = geometry.batch * height * width * geometry.taps * products
    return best if direct >= _LEAST_WORK and best.work <= (1 - _LEAST_SAVING) * direct else None


def _tiling(geometry: Windows, outputs: int, backward: bool, taps: int) -> _Tiling:
    down, across = (-(-slide.taps // taps) for slide in geometry.slides)
    source = *(slide.size for slide in geometry.slides), geometry.channels
    result = *geometry.places, outputs
    corners = taps * np.indices((down, across)).reshape(2, -1).T
    paddings = [slide.before for slide in geometry.slides] - corners
    if backward:
        source, result, paddings = result, source, taps - 1 - paddings
    counts = [-(-size // (_SIDE + 1 - taps)) for size in result[:2]]
    tiles, pieces = geometry.batch * math.prod(counts), down * across

    products = pieces * source[2] * _vectors(result[2])
    of_tiles = tiles * (pieces * _vectors(source[2]) + _vectors(result[2]))
    of_filters = -(-tiles // _TILES) * products
    work = tiles * _POINTS * products + _TRANSFORM_COST * (of_tiles + of_filters)
    grids = np.array([[*source, *counts, *padding] for padding in paddings])
    return _Tiling(work, taps, (down, across), tiles, grids, np.array([*result, *counts, 0, 0]))


def _vectors(channels: int) -> int:
    return -(-channels // registers().lanes)


def _calls(taps: int, *kinds: str) -> Array:
    transforms = [load("_simd._winograd.transform", kind, taps).address for kind in kinds]
    return np.array([*calls(), *transforms])


def _bounds(size: int, parts: int, unit: int) -> list[tuple[int, int]]:
    return [(start, start + length) for start, length in cuts(size, parts, unit)]


@planned
def _plan(geometry: Windows, filters: int, backward: bool, team: int) -> Any:
    if (tiling := _best_tiling(geometry, filters, backward)) is None:
        return None
    _, taps, _, tiles, source, result = tiling
    inputs, outputs = int(source[:, 2].sum()), int(result[2])
    lanes, panel = registers().lanes, registers().panel
    panels, chunk = -(-outputs // panel), min(inputs, _CHUNK)
    resident = inputs * panels * panel <= _RESIDENT and tiles > _TILES * team

    # Sharing out the tiles repeats the filters' transforms, and sharing out the panels the tiles'.
    wanted = 1 if team == 1 else 4 * team
    down = min(wanted, max(1, tiles // (_TILES * 4 if resident else _TILES - 2)))
    across = 1 if down >= team else min(panels, team * (1 + (tiles < inputs // 4)))
    down *= team // math.gcd(team, down * across)
    rows, columns = _bounds(tiles, down, 2), _bounds(outputs, across, panel)
    blocks = np.array([(*row, 0, inputs, *column) for row in rows for column in columns])

    tile_size, row_size = _POINTS * -(-inputs // lanes) * lanes + lanes, _POINTS * panel + lanes
    kept = panels * -(-inputs // chunk) if resident else 1
    free = SCRATCH - (taps * taps + kept * _POINTS) * (chunk * panel + lanes)
    longest = max(stop - start for start, stop in rows)
    even = -(-longest // -(-longest // _TILES))
    count = min(_RESIDENT_TILES if resident else even + even % 2, free // (tile_size + row_size))
    if count < 1:
        return None

    steps = strides_of((*tiling.window, geometry.channels, filters))[:2]
    tap_offsets = offsets(*[(taps, step) for step in steps])
    corners = [(number, taps * step) for number, step in zip(tiling.pieces, steps, strict=True)]
    if backward:
        reading = tap_offsets[::-1].copy(), offsets(*corners, (filters, 1)), filters
    else:
        reading = tap_offsets, offsets(*corners, (geometry.channels, filters)), 1
    tables = (
        *(_calls(taps, "input", "filter", "output"), blocks, count, chunk, resident),
        *(offsets((chunk, 1)), offsets((count + 1, tile_size)), offsets((count + 1, row_size))),
        *(source, result, len(source), taps * taps, *reading),
    )
    return tiling, (geometry.batch, *result[:3].tolist()), len(blocks), tables


@planned
def _weight_plan(geometry: Windows, outputs: int, team: int) -> Any:
    if (tiling := _best_tiling(geometry, outputs, False)) is None:
        return None
    _, taps, _, tiles, source, result = tiling
    lanes, panel = registers().lanes, registers().panel
    inputs = len(source) * geometry.channels
    fronts = _bounds(inputs, -(-inputs // _CHUNK), lanes)
    lefts = _bounds(outputs, -(-outputs // panel), panel)
    per_part, chunk = len(fronts) * len(lefts), -(-min(inputs, _CHUNK) // lanes) * lanes
    wanted = 1 if team == 1 else team * (4 if tiles >= 16 * _TILES * team else 1)
    parts = _bounds(tiles, -(-wanted // per_part), 1)
    blocks = np.array(
        [(*part, *front, *left) for part in parts for front in fronts for left in lefts]
    )

    count = _WEIGHT_TILES
    tables = (
        *(_calls(taps, "input", "cotangent", "filter_cotangent"), blocks, count, chunk),
        *(offsets((chunk, 1)), offsets((count, _POINTS * chunk + lanes)), offsets((chunk, panel))),
        *(source, result, len(source), per_part, taps * taps * inputs * outputs),
    )
    return tiling, (len(parts), taps, taps, inputs, outputs), len(blocks), tables
