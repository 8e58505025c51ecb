"""Normalising the rows of a matrix."""

import math

from .._simd._language import LANES, Floats, Vector, inline
from .._simd._memory import add_to, fill, first_lanes, given, load, store
from .._simd._parts import carry_at, rows_of
from .._simd._vectors import full, total, where


@inline
def _statistics(row: Floats, width: int, eps: float, centre: bool) -> tuple[Vector, Vector]:
    """Give a row's mean, or zero, and the reciprocal of its spread about that."""
    summed = earlier = full(0.0)
    if centre:
        for j in range(0, width, LANES):
            summed += load(row + j, width - j)
            earlier, summed = carry_at(j, earlier, summed)
    mean = full(total(earlier + summed) / width)
    squared = earlier = full(0.0)
    for j in range(0, width, LANES):
        deviation = where(first_lanes(width - j), load(row + j, width - j) - mean, 0.0)
        earlier, squared = carry_at(j, earlier, squared + deviation * deviation)
    return mean, full(1 / math.sqrt(total(earlier + squared) / width + eps))


def forward(
    start: int,
    stop: int,
    scratch: Floats,
    width: int,
    x: Floats,
    scale: Floats,
    bias: Floats,
    eps: float,
    centre: bool,
    y: Floats,
) -> None:
    for row in range(start, stop):
        mean, gain = _statistics(x + row * width, width, eps, centre)
        for j in range(0, width, LANES):
            left, at = width - j, row * width + j
            scaled = (load(x + at, left) - mean) * gain * load(scale + j, left)
            store(y + at, scaled + load(bias + j, left) if given(bias) else scaled, left)


def backward(
    start: int,
    stop: int,
    scratch: Floats,
    parts: int,
    rows: int,
    width: int,
    sums: Floats,
    dy: Floats,
    x: Floats,
    scale: Floats,
    eps: float,
    centre: bool,
    dx: Floats,
) -> None:
    """Give `dx`, and each part's share of the cotangents of the scale and the bias."""
    for part in range(start, stop):
        first, last = rows_of(part, parts, rows)
        dscale = sums + 2 * part * width
        dbias = dscale + width
        fill(dscale, 0.0, 2 * width)
        for row in range(first, last):
            mean, gain = _statistics(x + row * width, width, eps, centre)
            plain = weighted = earlier_plain = earlier_weighted = full(0.0)
            for j in range(0, width, LANES):
                left, at = width - j, row * width + j
                normal, cotangent = (load(x + at, left) - mean) * gain, load(dy + at, left)
                add_to(dscale + j, cotangent * normal, left)
                add_to(dbias + j, cotangent, left)
                dnormal = cotangent * load(scale + j, left)
                earlier_plain, plain = carry_at(j, earlier_plain, plain + dnormal)
                weighted += dnormal * normal
                earlier_weighted, weighted = carry_at(j, earlier_weighted, weighted)
            offset = full(total(earlier_plain + plain) / width if centre else 0.0)
            slope = full(total(earlier_weighted + weighted) / width)
            for j in range(0, width, LANES):
                left, at = width - j, row * width + j
                normal = (load(x + at, left) - mean) * gain
                dnormal = load(dy + at, left) * load(scale + j, left)
                store(dx + at, (dnormal - normal * slope - offset) * gain, left)
