"""Normalising the rows of a matrix."""

import math

from .._simd._language import LANES, Floats, Vector, inline
from .._simd._memory import add_to, fill, first_lanes, given, load, store
from .._simd._parts import STRETCH, carry, rows_of
from .._simd._vectors import full, total, where


@inline
def _sum(row: Floats, count: int) -> Vector:
    summed = full(0.0)
    for j in range(0, count, LANES):
        summed += load(row + j, count - j)
    return summed


@inline
def _squares(row: Floats, count: int, mean: Vector) -> Vector:
    squared = full(0.0)
    for j in range(0, count, LANES):
        deviation = where(first_lanes(count - j), load(row + j, count - j) - mean, 0.0)
        squared += deviation * deviation
    return squared


@inline
def _statistics(row: Floats, width: int, eps: float, centre: bool) -> tuple[Vector, Vector]:
    """Give a row's mean, or zero, and the reciprocal of its spread about that.

    The first stretch is summed apart, so that a short row pays for no `carry`.
    """
    summed = lost = full(0.0)
    if centre:
        summed = _sum(row, min(width, STRETCH))
        for at in range(STRETCH, width, STRETCH):
            summed, lost = carry(summed, lost + _sum(row + at, min(width - at, STRETCH)))
    mean = full(total(summed) / width)
    squared, lost = _squares(row, min(width, STRETCH), mean), full(0.0)
    for at in range(STRETCH, width, STRETCH):
        squared, lost = carry(squared, lost + _squares(row + at, min(width - at, STRETCH), mean))
    return mean, full(1 / math.sqrt(total(squared) / width + eps))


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
            plain = weighted = recent_plain = recent_weighted = full(0.0)
            for edge in range(0, width, STRETCH):
                for j in range(edge, min(edge + STRETCH, width), LANES):
                    left, at = width - j, row * width + j
                    normal, cotangent = (load(x + at, left) - mean) * gain, load(dy + at, left)
                    add_to(dscale + j, cotangent * normal, left)
                    add_to(dbias + j, cotangent, left)
                    dnormal = cotangent * load(scale + j, left)
                    recent_plain += dnormal
                    recent_weighted += dnormal * normal
                if edge + STRETCH < width:
                    plain, recent_plain = carry(plain, recent_plain)
                    weighted, recent_weighted = carry(weighted, recent_weighted)
            offset = full(total(plain + recent_plain) / width if centre else 0.0)
            slope = full(total(weighted + recent_weighted) / width)
            for j in range(0, width, LANES):
                left, at = width - j, row * width + j
                normal = (load(x + at, left) - mean) * gain
                dnormal = load(dy + at, left) * load(scale + j, left)
                store(dx + at, (dnormal - normal * slope - offset) * gain, left)
