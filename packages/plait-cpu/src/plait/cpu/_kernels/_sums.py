"""Launching routines that sum down the columns of a matrix in parts."""

from typing import Any

import numpy as np

from .._runtime._buffers import empty
from .._runtime._launch import GRAIN, Routine
from .._runtime._threads import threads
from ._operands import Array

_FEWEST_PARTS = 16  # Even on one thread, since shorter sums round less.


def in_parts(routine: Routine, rows: int, width: int, kinds: int, work: int, *rest: Any) -> Array:
    """Give the ``(parts, kinds, width)`` results of a routine that follows `_simd._parts`."""
    parts = max(1, min(rows // 8, work // (2 * GRAIN), max(_FEWEST_PARTS, 4 * threads())))
    results = empty((parts, kinds, width))
    routine(parts, work, parts, rows, width, results, *rest)
    return results


def summed(routine: Routine, rows: int, width: int, kinds: int, work: int, *rest: Any) -> Any:
    """Give each kind of sum of such a routine as an array of its own."""
    results = in_parts(routine, rows, width, kinds, work, *rest)
    if len(results) == 1:
        return [results[0, kind].copy() for kind in range(kinds)]
    return [np.add.reduce(results[:, kind], axis=0) for kind in range(kinds)]
