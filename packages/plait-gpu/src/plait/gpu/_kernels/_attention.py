"""Attention by tiles, in memory that is linear in the length."""

from typing import Any

import numpy as np

from plait.devices import implements

from .._launch import Array, Grid, launch, over_jobs, over_rows, structure
from ._operands import are_reals, are_served, empty, empty_reals, have_shape, packed

# These two are also in attention.cu.
_TILE = 32
_SPAN = 128


class Problem:
    """The sizes and the mask of a call, as the kernels take them.

    Attributes:
        shape: The structure ``Shape``.
        of_totals: The shape ``(batch, heads, queries)``.
    """

    def __init__(self, q: Array, k: Array, heads: int, mask: Array | None, causal: bool) -> None:
        batch, queries, size = q.shape
        self.of_totals = batch, heads, queries
        self._jobs_of_a_tile = batch * heads * -(-size // heads // _SPAN)
        self.mask, steps = _compacted(mask)
        fields = batch, heads, size // heads, queries, k.shape[1], causal, *steps
        self.shape = structure(np.array(fields, np.int64))

    def grid_over(self, x: Array) -> Grid:
        """A grid whose blocks share out the positions of ``x``."""
        return over_jobs(self._jobs_of_a_tile * -(-x.shape[1] // _TILE))


def _compacted(mask: Array | None) -> tuple[Array, list[int]]:
    """Give a mask with no copy of what a broadcast repeats, and its step along each axis."""
    if mask is None:
        return None, [0, 0, 0, 0]
    mask = packed(mask[tuple(slice(None if step else 1) for step in mask.strides)])
    return mask, [step * (size > 1) for size, step in zip(mask.shape, mask.strides, strict=True)]


def _fit(q: Array, k: Array, v: Array, heads: int, mask: Array | None) -> bool:
    if not (are_served(q, k, v) and have_shape((len(q), k.shape[1], q.shape[2]), k, v)):
        return False
    if mask is None:
        return True
    sizes = zip(mask.shape, (len(q), heads, q.shape[1], k.shape[1]), strict=True)
    return mask.dtype == np.bool_ and all(given in (1, full) for given, full in sizes)


@implements("attention", device="gpu")
def attention(q: Array, k: Array, v: Array, heads: int, mask: Array | None, causal: bool) -> Any:
    if not _fit(q, k, v, heads, mask):
        return NotImplemented
    problem = Problem(q, k, heads, mask, causal)
    results = empty(q), empty_reals(q, problem.of_totals)
    arguments = *results, problem.shape, *map(packed, (q, k, v)), problem.mask
    launch("attention.attention", q.dtype, problem.grid_over(q), *arguments)
    return results


@implements("attention_gradient", device="gpu")
def attention_gradient(
    dy: Array,
    q: Array,
    k: Array,
    v: Array,
    y: Array,
    log_totals: Array,
    heads: int,
    mask: Array | None,
    causal: bool,
) -> Any:
    if not (_fit(q, k, v, heads, mask) and are_served(q, dy, y) and have_shape(q.shape, dy, y)):
        return NotImplemented
    problem = Problem(q, k, heads, mask, causal)
    if not (are_reals(q, log_totals) and have_shape(problem.of_totals, log_totals)):
        return NotImplemented
    dy, averages = packed(dy), empty(log_totals)
    grid = over_rows(averages.size)
    launch("attention.attention_averages", q.dtype, grid, averages, problem.shape, dy, packed(y))
    dq, dk, dv = empty(q), empty(k), empty(v)
    inputs = problem.shape, dy, *map(packed, (q, k, v, problem.mask, log_totals)), averages
    launch("attention.attention_query_gradient", q.dtype, problem.grid_over(q), dq, *inputs)
    launch("attention.attention_key_gradient", q.dtype, problem.grid_over(k), dk, dv, *inputs)
    return dq, dk, dv
