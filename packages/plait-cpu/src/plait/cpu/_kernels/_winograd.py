"""Planning 3 by 3 and 5 by 5 convolutions by Winograd's method, where it is the faster.

Each function gives None where it is not. It also does so if a result is not finite: a transform
spreads a NaN over its whole tile, so the direct method must find where that truly belongs.
"""

import math
from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT, empty
from .._runtime._code import load
from .._runtime._launch import routine
from .._runtime._plans import planned
from .._runtime._target import SCRATCH, target
from .._runtime._threads import threads
from ._contraction import NO_FLOOR, calls, cuts, offsets
from ._operands import Array
from ._windows import Windows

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


def conv(geometry: Windows, x: Array, weight: Array, bias: Array | None, floor: float) -> Any:
    return _convolve(geometry, x, weight, bias, floor, backward=False)


def input_gradient(geometry: Windows, dz: Array, weight: Array) -> Any:
    """Convolve `dz` with the filters turned round and transposed."""
    return _convolve(geometry, dz, weight, None, NO_FLOOR, backward=True)


def weight_gradient(geometry: Windows, dz: Array, x: Array) -> Any:
    plan = _weight_plan(geometry, dz.shape[-1], threads())
    if plan is None:
        return None
    shape, count, work, tables = plan
    partials, fault = empty(shape if shape[0] > 1 else shape[1:]), np.zeros(1, FLOAT)
    _WEIGHT_GRADIENT(count, work, *tables, x, dz, partials, fault)
    if fault[0]:
        return None
    return partials if shape[0] == 1 else np.add.reduce(partials, out=empty(shape[1:]))


def _convolve(
    geometry: Windows, x: Array, weight: Array, bias: Array | None, floor: float, *, backward: bool
) -> Any:
    plan = _plan(geometry, weight.shape[-1], backward, threads())
    if plan is None:
        return None
    shape, count, work, tables = plan
    y, fault = empty(shape), np.zeros(1, FLOAT)
    _FORWARD(count, work, *tables, x, weight, y, bias, floor, fault)
    return None if fault[0] else y


def _grids(geometry: Windows, outputs: int, backward: bool) -> tuple[Any, int, int] | None:
    """Give the grids of the source and the result, the tiles and the work, if the method pays."""
    taps = geometry.slides[0].taps
    kinds = [(slide.taps, slide.stride, slide.dilation) for slide in geometry.slides]
    if taps not in (3, 5) or kinds != [(taps, 1, 1)] * 2:
        return None
    source = *(slide.size for slide in geometry.slides), geometry.channels
    result = *geometry.places, outputs
    padding = [slide.before for slide in geometry.slides]
    if backward:
        source, result, padding = result, source, [taps - 1 - before for before in padding]
    across = [-(-size // (_SIDE + 1 - taps)) for size in result[:2]]
    tiles = geometry.batch * math.prod(across)

    vectors_in, vectors_out = (-(-shape[2] // target().lanes) for shape in (source, result))
    products = source[2] * vectors_out
    direct = geometry.batch * math.prod(result[:2]) * taps * taps * products
    transforms = tiles * (vectors_in + vectors_out) + -(-tiles // _TILES) * products
    work = tiles * _POINTS * products + _TRANSFORM_COST * transforms
    if direct < _LEAST_WORK or work > (1 - _LEAST_SAVING) * direct:
        return None
    return (np.array([*source, *across, *padding]), np.array([*result, *across, 0, 0])), tiles, work


def _calls(taps: int, *kinds: str) -> Array:
    transforms = [load("_simd._winograd.transform", kind, taps).address for kind in kinds]
    return np.array([*calls(), *transforms])


def _bounds(size: int, parts: int, unit: int) -> list[tuple[int, int]]:
    return [(start, start + length) for start, length in cuts(size, parts, unit)]


@planned
def _plan(geometry: Windows, filters: int, backward: bool, team: int) -> Any:
    if (found := _grids(geometry, filters, backward)) is None:
        return None
    grids, tiles, work = found
    inputs, outputs = (int(grid[2]) for grid in grids)
    lanes, panel, taps = target().lanes, target().panel, geometry.slides[0].taps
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
    pieces = panels * -(-inputs // chunk) if resident else 1
    free = SCRATCH - (taps * taps + pieces * _POINTS) * (chunk * panel + lanes)
    longest = max(stop - start for start, stop in rows)
    even = -(-longest // -(-longest // _TILES))
    count = min(_RESIDENT_TILES if resident else even + even % 2, free // (tile_size + row_size))
    if count < 1:
        return None

    tap_offsets = offsets((taps * taps, inputs * outputs))
    if backward:
        reading = tap_offsets[::-1].copy(), offsets((inputs, 1)), inputs
    else:
        reading = tap_offsets, offsets((inputs, outputs)), 1
    tables = (
        *(_calls(taps, "input", "filter", "output"), blocks, count, chunk, resident),
        *(offsets((chunk, 1)), offsets((count + 1, tile_size)), offsets((count + 1, row_size))),
        *(*grids, taps * taps, *reading),
    )
    return (geometry.batch, *grids[1][:3].tolist()), len(blocks), work, tables


@planned
def _weight_plan(geometry: Windows, outputs: int, team: int) -> Any:
    if (found := _grids(geometry, outputs, False)) is None:
        return None
    grids, tiles, work = found
    lanes, panel = target().lanes, target().panel
    inputs, taps = geometry.channels, geometry.slides[0].taps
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
        *(*grids, per_part, taps * taps * inputs * outputs),
    )
    return (len(parts), taps, taps, inputs, outputs), len(blocks), work, tables
