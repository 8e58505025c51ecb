"""Attention, for one head and one band of queries at a time, so that its weights stay in cache.

A job's items are parts of the heads of the whole batch. Each part has two matrices of `band` by
`keys` in `work`. `units`, `by_size` and `by_keys` are the multiples of 1, of `size` and of `keys`.
`strides` holds those of the mask's first three axes, or begins with -1 if there is no mask.
"""

import math

from .._simd._language import LANES, Bytes, Floats, Ints, inline
from .._simd._maths import exp
from .._simd._memory import absent, fill, first_lanes, load, load_bytes, store
from .._simd._parts import rows_of
from .._simd._products import product
from .._simd._softmax import exponentiate, peak, scale
from .._simd._vectors import full, total, where


@inline
def _score(
    row: Floats, count: int, visible: int, gain: float, allowed: Bytes, masked: bool
) -> None:
    """Scale a query's products, and put minus infinity where it may not attend."""
    for j in range(0, count, LANES):
        scores = where(first_lanes(visible - j), load(row + j, count - j) * gain, -math.inf)
        if masked:
            scores = where(load_bytes(allowed + j, count - j) == 0.0, -math.inf, scores)
        store(row + j, scores, count - j)


@inline
def _dot(a: Floats, b: Floats, count: int) -> float:
    summed = full(0.0)
    for j in range(0, count, LANES):
        summed += load(a + j, count - j) * load(b + j, count - j)
    result: float = total(summed)
    return result


def attend(
    start: int,
    stop: int,
    scratch: Floats,
    calls: Ints,
    parts: int,
    batch: int,
    heads: int,
    queries: int,
    keys: int,
    size: int,
    band: int,
    units: Ints,
    by_size: Ints,
    by_keys: Ints,
    work: Floats,
    mask: Bytes,
    strides: Ints,
    causal: bool,
    q: Floats,
    k: Floats,
    v: Floats,
    y: Floats,
    log_totals: Floats,
    dy: Floats,
    dq: Floats,
    dk: Floats,
    dv: Floats,
    backward: bool,
) -> None:
    """Write `y` and `log_totals`; or, going backward, read them and write `dq`, `dk` and `dv`."""
    depth = size // heads
    gain, none, low = 1 / math.sqrt(depth), absent(), -math.inf
    weights = work + 2 * start * band * keys
    dscores = weights + band * keys
    for item in range(rows_of(start, parts, batch * heads)[0], stop * batch * heads // parts):
        sample, head = divmod(item, heads)
        key = sample * keys * size + head * depth
        if backward:
            for row in range(keys):
                fill(dk + (key + row * size), 0.0, depth)
                fill(dv + (key + row * size), 0.0, depth)
        for top in range(0, queries, band):
            height = min(band, queries - top)
            count = min(keys, top + height) if causal else keys
            query = (sample * queries + top) * size + head * depth
            across, down, up = (
                (height, depth, count),
                (height, count, depth),
                (count, height, depth),
            )

            a, b = (q + query, by_size, units), (k + key, units, size)
            product(calls, scratch, a, b, (weights, by_keys), across, none, False, low)
            for row in range(height):
                allowed = mask + (
                    sample * strides[0] + head * strides[1] + (top + row) * strides[2]
                )
                visible = top + row + 1 if causal else count
                _score(weights + row * keys, count, visible, gain, allowed, strides[0] >= 0)
            totals = log_totals + (item * queries + top)

            if not backward:
                for row in range(height):
                    totals[row] = _softmax(weights + row * keys, count)
                a, b = (weights, by_keys, units), (v + key, by_size, 1)
                product(calls, scratch, a, b, (y + query, by_size), down, none, False, low)
                continue

            a, b = (dy + query, by_size, units), (v + key, units, size)
            product(calls, scratch, a, b, (dscores, by_keys), across, none, False, low)
            for row in range(height):
                average = _dot(dy + (query + row * size), y + (query + row * size), depth)
                at = row * keys
                _pull_back(weights + at, dscores + at, count, totals[row], average, gain)
            a, b = (dscores, by_keys, units), (k + key, by_size, 1)
            product(calls, scratch, a, b, (dq + query, by_size), down, none, False, low)
            a, b = (dscores, units, by_keys), (q + query, by_size, 1)
            product(calls, scratch, a, b, (dk + key, by_size), up, none, True, low)
            a, b = (weights, units, by_keys), (dy + query, by_size, 1)
            product(calls, scratch, a, b, (dv + key, by_size), up, none, True, low)


@inline
def _softmax(row: Floats, count: int) -> float:
    """Turn scores into weights, all zero if none is allowed, and give the log of their total."""
    top = peak(row, count)
    if top == -math.inf:
        top = 0.0
    summed = exponentiate(row, count, top, row)
    if summed == 0:
        return 0.0
    scale(row, count, 1 / summed if top < math.inf else math.nan, row)
    return top + math.log(summed)


@inline
def _pull_back(
    scores: Floats, dweights: Floats, count: int, log_total: float, average: float, gain: float
) -> None:
    """Turn scores into weights again, and the weights' cotangents into those of the products."""
    for j in range(0, count, LANES):
        left = count - j
        weight = exp(load(scores + j, left) - log_total)
        store(scores + j, weight, left)
        store(dweights + j, weight * (load(dweights + j, left) - average) * gain, left)
