"""Attention, for one head and one band of queries at a time, so that its weights stay in cache.

The weights are held transposed, as `keys` rows of `band` floats. Each lane then follows one query,
and a softmax needs no sum across lanes. The mask is transposed likewise.

A job's items are parts of the heads of the whole batch, and each part has two such matrices in
`work`. `units`, `by_size` and `by_band` are the multiples of 1, of `size` and of `band`. `strides`
holds those of the mask's four axes, or begins with -1 if there is no mask.
"""

import math

from .._simd._language import LANES, Bytes, Floats, Ints, Vector, inline
from .._simd._maths import exp
from .._simd._memory import (
    absent,
    fill,
    first_lanes,
    load,
    load_bytes,
    load_whole,
    store,
    store_whole,
)
from .._simd._parts import rows_of
from .._simd._products import call_product
from .._simd._vectors import at_least, full, where

_Column = tuple[Floats, int, int]  # One vector of queries: its place, its step and its keys.


@inline
def _score(column: _Column, gain: float, first: int, mask: tuple[Bytes, int, int, bool]) -> Vector:
    """Scale the products, forbid keys after query ``first + lane``, and give the greatest."""
    scores, step, count = column
    allowed, mask_step, queries, masked = mask
    best = full(-math.inf)
    for key in range(count):
        score = where(first_lanes(key - first), -math.inf, load_whole(scores + key * step) * gain)
        if masked:
            score = where(load_bytes(allowed + key * mask_step, queries) == 0.0, -math.inf, score)
        store_whole(scores + key * step, score)
        best = at_least(best, score)
    return best


@inline
def _softmax(
    column: _Column, best: Vector, log_totals: Floats, queries: int, spare: Floats
) -> None:
    """Turn scores into weights, which are zeros for a query that may attend to nothing."""
    scores, step, count = column
    best = where(best == -math.inf, 0.0, best)
    summed = full(0.0)
    for key in range(count):
        power = exp(load_whole(scores + key * step) - best)
        store_whole(scores + key * step, power)
        summed += power
    summed = where(summed == 0.0, 1.0, summed)
    share = 1.0 / summed
    for key in range(count):
        store_whole(scores + key * step, load_whole(scores + key * step) * share)
    store_whole(spare, summed)
    store(log_totals, best, queries)
    for lane in range(min(queries, LANES)):
        log_totals[lane] += math.log(spare[lane])


@inline
def _pull_back(column: _Column, dweights: Floats, log_totals: Vector, gain: float) -> None:
    """Turn scores into weights again, and the weights' cotangents into those of the products."""
    scores, step, count = column
    average = full(0.0)
    for key in range(count):
        weight = exp(load_whole(scores + key * step) - log_totals)
        store_whole(scores + key * step, weight)
        average += weight * load_whole(dweights + key * step)
    for key in range(count):
        excess = load_whole(dweights + key * step) - average
        store_whole(dweights + key * step, load_whole(scores + key * step) * excess * gain)


@inline
def _product(
    calls: Ints,
    scratch: Floats,
    a: tuple[Floats, Ints, Ints],
    b: tuple[Floats, Ints, int],
    c: tuple[Floats, Ints],
    sizes: tuple[int, int, int],
    accumulate: bool,
) -> None:
    settings = sizes[1], sizes[2], absent(), accumulate, -math.inf
    call_product(calls[2], 0, sizes[0], scratch, calls, *a, *b, *c, *settings)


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
    by_band: Ints,
    work: Floats,
    mask: Bytes,
    strides: Ints,
    causal: bool,
    q: Floats,
    k: Floats,
    v: Floats,
    y: Floats,
    log_totals: Floats,
    dq: Floats,
    dk: Floats,
    dv: Floats,
    backward: bool,
) -> None:
    """Write `y` and `log_totals`. Going backward, `y` is its own cotangent, and both are read."""
    depth = size // heads
    gain = 1 / math.sqrt(depth)
    weights = work + 2 * start * band * keys
    dweights = weights + band * keys
    for item in range(rows_of(start, parts, batch * heads)[0], stop * batch * heads // parts):
        sample, head = divmod(item, heads)
        key = sample * keys * size + head * depth
        allowed = mask + (sample * strides[0] + head * strides[1])
        if backward:
            for row in range(keys):
                fill(dk + (key + row * size), 0.0, depth)
                fill(dv + (key + row * size), 0.0, depth)
        for top in range(0, queries, band):
            height = min(band, queries - top)
            count = min(keys, top + height) if causal else keys
            query = (sample * queries + top) * size + head * depth

            sizes = count, depth, height
            a, b = (k + key, by_size, units), (q + query, units, size)
            _product(calls, scratch, a, b, (weights, by_band), sizes, False)
            if backward:
                a, b = (v + key, by_size, units), (y + query, units, size)
                _product(calls, scratch, a, b, (dweights, by_band), sizes, False)

            for j in range(0, height, LANES):
                first, left = top + j if causal else keys, height - j
                column = weights + j, band, min(count, first + LANES)
                own = allowed + (top + j) * strides[3], strides[2], left, strides[0] >= 0
                best = _score(column, gain, first, own)
                totals = log_totals + (item * queries + top + j)
                if backward:
                    _pull_back(column, dweights + j, load(totals, left), gain)
                else:
                    _softmax(column, best, totals, left, scratch)
                for row in range(column[2], count):
                    store_whole(weights + (row * band + j), 0.0)
                    store_whole(dweights + (row * band + j), 0.0)

            sizes = height, count, depth
            if not backward:
                a, b = (weights, units, by_band), (v + key, by_size, 1)
                _product(calls, scratch, a, b, (y + query, by_size), sizes, False)
                continue
            a, b = (dweights, units, by_band), (k + key, by_size, 1)
            _product(calls, scratch, a, b, (dq + query, by_size), sizes, False)
            sizes = count, height, depth
            a, b = (dweights, by_band, units), (q + query, by_size, 1)
            _product(calls, scratch, a, b, (dk + key, by_size), sizes, True)
            a, b = (weights, by_band, units), (y + query, by_size, 1)
            _product(calls, scratch, a, b, (dv + key, by_size), sizes, True)
