"""Statistics of the ranges ``x[start:end]`` of a vector, for many ranges at once.

A window is such a range, and so is a group once the rows are sorted. Here no range is empty, and
no value is NaN. `over_ranges` sees to both.
"""

import math
from typing import Any

import numpy as np

from .._inspection import inspection
from .._numpy._borrowed_slopes import with_derivatives_at
from .._types import Array, Function


def over_ranges(exact: Array, statistic: Function, start: Array, end: Array, *series: Array) -> Any:
    """Give a routine's results the slopes of a statistic of the rows that lack no value."""
    is_seen = ~np.isnan(series).any(axis=0) if len(series) > 1 else ~np.isnan(series[0])
    seen_before = np.concatenate([[0], np.cumsum(is_seen)])
    start, end = seen_before[start], seen_before[end]
    where = ~np.isnan(exact) & (start < end)
    if not where.any():
        return exact
    with np.errstate(all="ignore"):  # Some of its steps belong to no range.
        formula = statistic(*[x[is_seen] for x in series], start[where], end[where])
    return with_derivatives_at(exact, where, formula)


def over_rows(exact: Array, statistic: Function, *tables: Array) -> Any:
    """Likewise where each range is one row of some tables."""
    edges = np.arange(len(exact) + 1) * tables[0].shape[1]
    series = [table.ravel() for table in tables]
    return over_ranges(exact, statistic, edges[:-1], edges[1:], *series)


def _fold(merge: Function, neutral: float, parts: Array, start: Array, end: Array) -> Array:
    """Merge the parts in each range, which lie along the last axis, by a tree of pairs.

    The work is logarithmic in a range's length. Differences of running totals would be cheaper,
    but one large value would then spoil every range after it.
    """
    blank = np.full((*parts.shape[:-1], 2), neutral)
    result = None
    for picks in _climb(start, end):
        parts = np.concatenate([parts, blank[..., : 2 - parts.shape[-1] % 2]], axis=-1)
        for pick in picks:
            result = parts[..., pick] if result is None else merge(result, parts[..., pick])
        parts = merge(parts[..., ::2], parts[..., 1::2])
    return result


@inspection
def _climb(start: Array, end: Array) -> list[list[Array]]:
    """For each level of the tree, the nodes at the two ends of each range, or -1 for none."""
    levels = []
    while (is_open := start < end).any():
        left, right = is_open & (start % 2 == 1), is_open & (end % 2 == 1)
        picks = [np.where(left, start, -1), np.where(right, end - 1, -1)]
        levels.append([pick for pick in picks if pick.max() >= 0])
        start, end = (start + 1) // 2, end // 2
    return levels


@inspection
def _members(start: Array, end: Array) -> tuple[Array, Array, Array]:
    """The positions in every range, the range that each is in, and where each range begins."""
    sizes = end - start
    owners, offsets = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    return np.arange(len(owners)) + (start - offsets)[owners], owners, offsets


def total(x: Array, start: Array, end: Array) -> Array:
    if np.any(end[:-1] > start[1:]) or x.dtype.kind == "c":
        return _fold(np.add, 0.0, x, start, end)
    members, owners, _ = _members(start, end)  # They do not overlap, so one pass will do.
    return np.bincount(owners, x[members])


def mean(x: Array, start: Array, end: Array) -> Array:
    return total(x, start, end) / (end - start)


def product(x: Array, start: Array, end: Array) -> Array:
    return _fold(np.multiply, 1.0, x, start, end)


def first(x: Array, start: Array, end: Array) -> Array:
    return x[start]


def last(x: Array, start: Array, end: Array) -> Array:
    return x[end - 1]


def largest(x: Array, start: Array, end: Array) -> Array:
    order = np.argsort(x)
    return x[order[_fold(np.maximum, -1, np.argsort(order), start, end)]]


def smallest(x: Array, start: Array, end: Array) -> Array:
    return -largest(-x, start, end)


def quantile(x: Array, start: Array, end: Array, q: Any = 0.5, method: str = "linear") -> Array:
    members, owners, offsets = _members(start, end)
    ranked = members[np.lexsort((np.argsort(np.argsort(x))[members], owners))]
    place = q * (end - start - 1)
    below, above = np.floor(place).astype(np.intp), np.ceil(place).astype(np.intp)
    share = {
        "linear": place - below,
        "lower": 0,
        "higher": 1,
        "midpoint": 0.5,
        "nearest": np.rint(place) > below,
    }[method]
    return (1 - share) * x[ranked[offsets + below]] + share * x[ranked[offsets + above]]


def _merged_comoments(one: Array, other: Array) -> Array:
    """Each has a count, two means, and the sum of the products of the deviations from those."""
    count = one[0] + other[0]
    share = other[0] / np.maximum(count, 1)
    gaps = other[1:3] - one[1:3]
    comoment = one[3] + other[3] + gaps[0] * gaps[1] * one[0] * share
    return np.concatenate([count[None], one[1:3] + share * gaps, comoment[None]])


def covariance(x: Array, y: Array, start: Array, end: Array, ddof: int = 1) -> Array:
    if np.sum(end - start) <= math.log2(len(x) + 1) * 4 * len(x):  # Short ranges: take two passes.
        (dx, owners), (dy, _) = _deviations(x, start, end), _deviations(y, start, end)
        return np.bincount(owners, dx * dy) / (end - start - ddof)
    parts = np.stack([np.ones(len(x)), x, y, np.zeros(len(x))])
    return _fold(_merged_comoments, 0.0, parts, start, end)[3] / (end - start - ddof)


def variance(x: Array, start: Array, end: Array, ddof: int = 0) -> Array:
    return covariance(x, x, start, end, ddof)


def root(variances: Array) -> Array:
    """Where values are all equal their spread has a slope of zero, as it has in ``np.std``."""
    is_flat = np.less_equal(variances, 0)
    return np.sqrt(np.where(is_flat, 1, variances)) * ~is_flat


def deviation(x: Array, start: Array, end: Array, ddof: int = 0) -> Array:
    return root(variance(x, start, end, ddof))


def correlation(x: Array, y: Array, start: Array, end: Array) -> Array:
    return covariance(x, y, start, end, 0) / (deviation(x, start, end) * deviation(y, start, end))


def _deviations(x: Array, start: Array, end: Array) -> tuple[Array, Array]:
    members, owners, _ = _members(start, end)
    values = x[members]
    return values - (np.bincount(owners, values) / (end - start))[owners], owners


def _standardised_moment(x: Array, start: Array, end: Array, order: int) -> Array:
    deviations, owners = _deviations(x, start, end)
    second, moment = [np.bincount(owners, deviations**p) / (end - start) for p in (2, order)]
    return moment / np.where(second == 0, 1, second) ** (order / 2)


def skewness(x: Array, start: Array, end: Array) -> Array:
    n = end - start
    return np.sqrt(n * (n - 1)) / (n - 2) * _standardised_moment(x, start, end, 3)


def kurtosis(x: Array, start: Array, end: Array) -> Array:
    n = end - start
    excess = (n + 1) * _standardised_moment(x, start, end, 4) - 3 * (n - 1)
    return (n - 1) / ((n - 2) * (n - 3)) * excess
