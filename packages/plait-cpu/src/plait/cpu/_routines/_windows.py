"""Pooling and its gradients, with one channel to a lane.

They share one walk, over lists of neighbours. `lines` has a list for each line of pixels that is
written, and `pixels` one for each pixel of a line. List ``i`` is the words from ``table[i]`` to
``table[i + 1]``: pairs of an offset in the source and the number of a tap, which add across the two
tables. Padding is not listed. A gradient is the same walk over inverted lists, so that every result
has one writer.
"""

import math
from collections.abc import Callable
from typing import Any

from .._simd._language import LANES, Bytes, Floats, Ints, Vector, inline
from .._simd._memory import add_to, fill, load, load_bytes, store, store_bytes
from .._simd._parts import block_of, carry, rows_of
from .._simd._vectors import exceeds, full, where

_PAIR = 2 * LANES  # Two vectors at a time halve the cost of reading the lists.
_State = tuple[Vector, Vector]  # The value so far, and its tap or what it has lost to rounding.


@inline
def _maximum(state: _State, value: Vector, tap: int, chosen: Bytes, n: int) -> Any:
    better = exceeds(value, state[0])
    return where(better, value, state[0]), where(better, tap, state[1])


@inline
def _sum(state: _State, value: Vector, tap: int, chosen: Bytes, n: int) -> Any:
    return state[0] + value, state[1]


@inline
def _long_sum(state: _State, value: Vector, tap: int, chosen: Bytes, n: int) -> Any:
    return carry(state[0], state[1] + value)


@inline
def _routed(state: _State, value: Vector, tap: int, chosen: Bytes, n: int) -> Any:
    return state[0] + where(load_bytes(chosen, n) == tap, value, 0.0), state[1]


_STEPS = {"maximum": _maximum, "sum": _sum, "long_sum": _long_sum, "routed": _routed}


def reduce(kind: str, records: bool) -> Callable[..., None]:
    """Make the walk for one kind of reduction. With `records`, it notes the taps in `chosen`."""
    step, initial = _STEPS[kind], -math.inf if kind == "maximum" else 0.0

    def walk(
        start: int,
        stop: int,
        scratch: Floats,
        lines: Ints,
        pixels: Ints,
        height: int,
        width: int,
        channels: int,
        image_size: int,
        source: Floats,
        result: Floats,
        chosen: Bytes,
        factor: float,
    ) -> None:
        for item in range(start, stop):
            image, line = divmod(item, height)
            for x in range(width):
                # Where nothing exceeds minus infinity, the first neighbour is the one chosen.
                first = 0
                if records and lines[line] < lines[line + 1] and pixels[x] < pixels[x + 1]:
                    first = lines[lines[line] + 1] + pixels[pixels[x] + 1]
                for c in range(0, channels, _PAIR):
                    left, corner = channels - c, image * image_size + c
                    low = high = full(initial), full(first)
                    outer = lines[line]
                    while outer < lines[line + 1]:
                        inner = pixels[x]
                        while inner < pixels[x + 1]:
                            at = corner + lines[outer] + pixels[inner]
                            tap = lines[outer + 1] + pixels[inner + 1]
                            low = step(low, load(source + at, left), tap, chosen + at, left)
                            at, rest = at + LANES, left - LANES
                            high = step(high, load(source + at, rest), tap, chosen + at, rest)
                            inner += 2
                        outer += 2

                    place = (item * width + x) * channels + c
                    for j, state in ((0, low), (LANES, high)):
                        store(result + (place + j), state[0] * factor, left - j)
                        if records:
                            store_bytes(chosen + (place + j), state[1], left - j)

    return walk


def sum_runs(
    start: int,
    stop: int,
    scratch: Floats,
    runs: int,
    places: int,
    channels: int,
    source: Floats,
    sums: Floats,
) -> None:
    """Cut the places of each image into so many runs, and sum each run."""
    for item in range(start, stop):
        image, run = divmod(item, runs)
        first, last = rows_of(run, runs, places)
        own, pixels = sums + item * channels, source + image * places * channels
        fill(own, 0.0, channels)
        for top in range(first, last, block_of(channels)):
            for j in range(0, channels, LANES):
                left, summed = channels - j, full(0.0)
                for place in range(top, min(top + block_of(channels), last)):
                    summed += load(pixels + (place * channels + j), left)
                add_to(own + j, summed, left)
