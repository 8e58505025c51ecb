"""Convolution by Winograd's transforms, a few tiles at a time so that they stay in the cache.

Between the transforms there is one matrix product for each of the 36 points. A block is the bounds
of its tiles, of its input channels and of its output channels. `calls` holds the addresses of
`pack`, `multiply`, `product` and three transforms. `units`, `by_tile` and `by_row` are the
multiples of 1, of a transformed tile's size and of the distance between the rows of a product.

A large filter is cut into `pieces`. `x_grid` has a grid for each, which differ in their padding,
and the tiles that they give lie side by side as if they were further input channels.
"""

import math

from .._simd._language import LANES, Floats, Ints, inline
from .._simd._memory import absent, given
from .._simd._products import PANEL, call_multiply, call_pack
from .._simd._winograd import SIDE, call_transform

_POINTS = SIDE * SIDE
_GRID = 7  # The words of a grid.
_Side = tuple[Floats, int, int]


@inline
def _transform(
    address: int, start: int, stop: int, a: _Side, b: _Side, count: int, grid: Ints, fault: Floats
) -> None:
    call_transform(
        address, start, stop, a[0], a[1], a[2], b[0], b[1], b[2], count, grid, absent(), 0.0, fault
    )


@inline
def _transform_inputs(
    address: int,
    tiles: tuple[int, int],
    inputs: tuple[int, int],
    x: Floats,
    spectra: _Side,
    grids: Ints,
    fault: Floats,
) -> None:
    """Transform the tiles and input channels between some bounds, one piece at a time."""
    at, channels = inputs[0], grids[2]
    while at < inputs[1]:
        piece, channel = divmod(at, channels)
        count = min(channels - channel, inputs[1] - at)
        result = spectra[0] + (at - inputs[0]), spectra[1], spectra[2]
        grid = grids + piece * _GRID
        _transform(address, tiles[0], tiles[1], (x + channel, 0, 0), result, count, grid, fault)
        at += count


def forward(
    start: int,
    stop: int,
    scratch: Floats,
    calls: Ints,
    blocks: Ints,
    tile_count: int,
    chunk: int,
    resident: bool,
    units: Ints,
    by_tile: Ints,
    by_row: Ints,
    x_grid: Ints,
    y_grid: Ints,
    pieces: int,
    taps: int,
    tap_offsets: Ints,
    weight_rows: Ints,
    weight_step: int,
    x: Floats,
    weight: Floats,
    y: Floats,
    bias: Floats,
    floor: float,
    fault: Floats,
) -> None:
    """Transform `chunk` input channels of the filters at a time; if `resident`, only once."""
    inputs, plane = pieces * x_grid[2], chunk * PANEL + LANES
    point_step = (inputs + LANES - 1) // LANES * LANES
    tiles = scratch
    sums = tiles + tile_count * by_tile[1]
    packed = sums + tile_count * by_row[1]
    for index in range(start, stop):
        block = blocks + 6 * index
        for first in range(block[0], block[1], tile_count):
            last = min(first + tile_count, block[1])
            spectra = tiles, by_tile[1], point_step
            _transform_inputs(calls[3], (first, last), (0, inputs), x, spectra, x_grid, fault)
            filters = packed + taps * plane
            for left in range(block[4], block[5], PANEL):
                width = min(PANEL, block[5] - left)
                for front in range(0, inputs, chunk):
                    depth = min(chunk, inputs - front)
                    if first == block[0] or not resident:
                        for tap in range(taps):
                            call_pack(
                                calls[0],
                                left,
                                left + width,
                                packed + tap * plane,
                                weight + tap_offsets[tap],
                                weight_rows + front,
                                weight_step,
                                depth,
                            )
                        count = depth * ((width + LANES - 1) // LANES * LANES)
                        sides = (packed, 0, plane), (filters, 0, plane)
                        _transform(calls[4], 0, 1, sides[0], sides[1], count, x_grid, fault)
                    for point in range(_POINTS):
                        call_multiply(
                            calls[1],
                            0,
                            last - first,
                            filters + point * plane,
                            tiles + (point * point_step + front),
                            by_tile,
                            units,
                            sums + point * PANEL,
                            by_row,
                            depth,
                            width,
                            absent(),
                            front > 0,
                            -math.inf,
                        )
                    filters += _POINTS * plane if resident else 0
                call_transform(
                    calls[5],
                    first,
                    last,
                    sums,
                    by_row[1],
                    PANEL,
                    y + left,
                    0,
                    0,
                    width,
                    y_grid,
                    bias + left if given(bias) else bias,
                    floor,
                    fault,
                )


def weight_gradient(
    start: int,
    stop: int,
    scratch: Floats,
    calls: Ints,
    blocks: Ints,
    tile_count: int,
    chunk: int,
    units: Ints,
    by_tile: Ints,
    by_row: Ints,
    x_grid: Ints,
    y_grid: Ints,
    pieces: int,
    per_part: int,
    size: int,
    x: Floats,
    dz: Floats,
    partials: Floats,
    fault: Floats,
) -> None:
    """Each run of `per_part` blocks has the same tiles, and writes one partial gradient."""
    inputs, outputs = pieces * x_grid[2], y_grid[2]
    plane, sum_plane = tile_count * PANEL + LANES, chunk * PANEL + LANES
    tiles = scratch
    panels = tiles + tile_count * by_tile[1]
    sums = panels + _POINTS * plane
    for index in range(start, stop):
        block = blocks + 6 * index
        front, depth, left, width = block[2], block[3] - block[2], block[4], block[5] - block[4]
        stride = (width + LANES - 1) // LANES * LANES
        for first in range(block[0], block[1], tile_count):
            last = min(first + tile_count, block[1])
            spectra, packed = (tiles, by_tile[1], chunk), (panels, stride, plane)
            _transform_inputs(calls[3], (first, last), (front, block[3]), x, spectra, x_grid, fault)
            _transform(calls[4], first, last, (dz + left, 0, 0), packed, width, y_grid, fault)
            for point in range(_POINTS):
                call_multiply(
                    calls[1],
                    0,
                    depth,
                    panels + point * plane,
                    tiles + point * chunk,
                    units,
                    by_tile,
                    sums + point * sum_plane,
                    by_row,
                    last - first,
                    width,
                    absent(),
                    first > block[0],
                    -math.inf,
                )
        corner = partials + (index // per_part * size + front * outputs + left)
        sides = (sums, PANEL, sum_plane), (corner, outputs, inputs * outputs)
        _transform(calls[5], 0, depth, sides[0], sides[1], width, x_grid, fault)
