"""Launching routines that sum down the columns of a matrix in parts."""

from typing import Any

import numpy as np

from plait.jit import threads

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import GRAIN, Launcher
from ._operands import Array

_PART = 2 * GRAIN
_FEWEST_PARTS = 16  # Even on one thread, since shorter sums round less.
_MOST_ROWS = 2048  # In one part, for the same reason.
_FEW_PARTS = 64


def in_parts(launch: Launcher, rows: int, width: int, kinds: int, work: int, *rest: Any) -> Array:
    """Give the ``(parts, kinds, width)`` results of a routine that follows `_simd._parts`."""
    worthwhile = min(rows // 8, work // _PART, max(_FEWEST_PARTS, 4 * threads()))
    parts = max(1, worthwhile, rows // _MOST_ROWS)
    results = empty((parts, kinds, width))
    launch(parts, work, parts, rows, width, results, *rest)
    return results


def summed(launch: Launcher, rows: int, width: int, kinds: int, work: int, *rest: Any) -> Any:
    """Give each kind of sum of such a routine as an array of its own."""
    if kinds == 1 and work < 2 * _PART and rows < 2 * _MOST_ROWS:
        sums = empty((width,))
        launch(1, work, 1, rows, width, sums, *rest)
        return (sums,)
    results = in_parts(launch, rows, width, kinds, work, *rest)
    return [_added(results[:, kind]) for kind in range(kinds)]


def _added(parts: Array) -> Any:
    """Sum the first axis."""
    if len(parts) <= _FEW_PARTS:
        return np.add.reduce(parts)
    return np.add.reduce(parts, dtype=np.float64).astype(FLOAT)
