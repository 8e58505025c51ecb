"""Moving and adding rows of floats."""

from .._simd._language import LANES, Floats, Ints
from .._simd._memory import add_to, fill, load, prefetch, store

_FETCHED = 128  # Ids whose rows are requested from memory together, so that their waits overlap.


def pad(
    start: int,
    stop: int,
    scratch: Floats,
    origins: Ints,
    before: int,
    length: int,
    after: int,
    source: Floats,
    padded: Floats,
) -> None:
    """Write lines that are zeros around a copy, or all zeros where the origin is negative."""
    size = before + length + after
    for line in range(start, stop):
        place = padded + line * size
        if origins[line] < 0:
            fill(place, 0.0, size)
            continue
        fill(place, 0.0, before)
        for j in range(0, length, LANES):
            store(place + (before + j), load(source + (origins[line] + j), length - j), length - j)
        fill(place + (before + length), 0.0, after)


def add(start: int, stop: int, scratch: Floats, x: Floats, y: Floats, result: Floats) -> None:
    for i in range(start, stop, LANES):
        store(result + i, load(x + i, stop - i) + load(y + i, stop - i), stop - i)


def add_rows(
    start: int,
    stop: int,
    scratch: Floats,
    count: int,
    width: int,
    ids: Ints,
    rows: Floats,
    factor: float,
    clears: bool,
    table: Floats,
) -> None:
    """Add `factor * rows` at `ids`, in some rows of a table. If `clears`, zero those first."""
    if clears:
        fill(table + start * width, 0.0, (stop - start) * width)
    for first in range(0, count, _FETCHED):
        last = min(first + _FETCHED, count)
        for index in range(first, last):
            if start <= ids[index] < stop:
                for j in range(0, width, LANES):
                    prefetch(table + (ids[index] * width + j))
        for index in range(first, last):
            if start <= ids[index] < stop:
                for j in range(0, width, LANES):
                    values = factor * load(rows + (index * width + j), width - j)
                    add_to(table + (ids[index] * width + j), values, width - j)
