"""Weighted sums of rows. A job's items are the rows of a result of ``(outer, new, width)``."""

from .._simd._language import LANES, Floats, Ints
from .._simd._memory import given, load, store
from .._simd._vectors import full


def resample(
    start: int,
    stop: int,
    scratch: Floats,
    old: int,
    new: int,
    width: int,
    taps: int,
    sources: Ints,
    weights: Floats,
    x: Floats,
    y: Floats,
) -> None:
    outer, place = divmod(start, new)
    for row in range(start, stop):
        rows = x + outer * old * width
        for j in range(0, width, LANES):
            total = full(0.0)
            for at in range(place, taps * new, new):
                term = load(rows + (sources[at] * width + j), width - j)
                if not given(weights):
                    total += term
                elif weights[at] != 0:
                    total += term * weights[at]
            store(y + (row * width + j), total, width - j)
        place += 1
        if place == new:
            outer, place = outer + 1, 0
