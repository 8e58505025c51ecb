"""Looking up rows in a table, and pooling runs of them."""

import numpy as np

from plait import rules

from .._arrays import is_bfloat16, narrowed, rows, widened
from .._kernels._embedding import embedding_gradient
from .._types import Array, Pullback

# Below this share of the table, a cotangent is better scattered than built whole.
_FEW_ROWS = 1 / 8
_MOST_TERMS = 4096  # A running total of more could be wrong in the fourth digit of float32.


def lookup(table: Array, ids: Array) -> Array:
    """Give ``table[ids]``, for ids known to be in range."""
    if is_bfloat16(table) or hasattr(table, "__plait_rows__"):  # The last can only be indexed.
        return widened(table[ids])
    # In half precision, scattering would round away the many small parts of a common id.
    if ids.ndim and ids.size < _FEW_ROWS * table.shape[0] and table.dtype != np.float16:
        return table[ids]
    return _lookup_many(table, ids)


@rules.primitive
def _lookup_many(table: Array, ids: Array) -> Array:
    return np.take(table, ids, axis=0)


@rules.rrule(_lookup_many)
def _lookup_many_rule(table: Array, ids: Array) -> tuple[Array, Pullback]:
    count = table.shape[0]
    return _lookup_many(table, ids), lambda dy: (_row_sums(dy, ids, count), None)


def pool_bags(vectors: Array, ends: Array, reduction: str) -> Array:
    """Give the "mean", "sum" or "max" of each run of rows, where run ``i`` stops at ``ends[i]``."""
    wide, count = widened(vectors), len(ends)
    # The last end is left out, so that ends whose check is still to come give no bag out of range.
    bags = np.searchsorted(ends[:-1], np.arange(len(vectors), like=ends), side="right")
    if reduction == "max":
        wide = np.where(_is_first_peak(wide, bags, count), wide, 0)
    pooled = _row_sums(wide, bags, count)
    if reduction == "mean":
        lengths = np.diff(ends, prepend=0)
        pooled = pooled / np.maximum(lengths, 1)[:, None].astype(pooled.dtype)
    return narrowed(pooled, vectors)


@rules.primitive
def _row_sums(vectors: Array, ids: Array, count: int) -> Array:
    """Give ``count`` rows, each the sum of the vectors whose id is its number."""
    totals = embedding_gradient(vectors, ids, count)
    # On another device, finding the common ids would make the host wait at every step.
    if ids.size > _MOST_TERMS and type(ids) is np.ndarray and totals.dtype.itemsize <= 4:
        _sum_common_ids(totals, rows(vectors), np.ravel(ids).astype(np.intp))
    return totals


def _sum_common_ids(totals: Array, vectors: Array, ids: Array) -> None:
    """Replace each total that has very many terms by a sum in double precision."""
    terms = np.bincount(ids)
    common = np.flatnonzero(terms > _MOST_TERMS)
    if not common.size:
        return
    places = np.flatnonzero(terms[ids] > _MOST_TERMS)
    groups = np.split(places[np.argsort(ids[places], kind="stable")], np.cumsum(terms[common])[:-1])
    for row, group in zip(common, groups, strict=True):
        totals[row] = np.sum(vectors[group], axis=0, dtype=np.float64)


@rules.rrule(_row_sums)
def _row_sums_rule(vectors: Array, ids: Array, count: int) -> tuple[Array, Pullback]:
    return _row_sums(vectors, ids, count), lambda dy: (dy[ids], None, None)


@rules.non_differentiable
def _is_first_peak(vectors: Array, bags: Array, count: int) -> Array:
    """Mark one largest element for each bag and feature. NaN counts as the largest."""
    peaks = np.full_like(vectors, -np.inf, shape=(count, vectors.shape[1]))
    with np.errstate(invalid="ignore"):
        np.maximum.at(peaks, bags, vectors)
    is_peak = (vectors == peaks[bags]) | np.isnan(vectors)
    places = np.arange(len(vectors), dtype=np.int32, like=vectors)[:, None]
    first = np.full_like(places, len(vectors), shape=peaks.shape)
    np.minimum.at(first, bags, np.where(is_peak, places, len(vectors)))
    return first[bags] == places
