"""Sums and extremes of sparse matrices."""

import math
from typing import Any

import numpy as np

from ..._inspection import inspection
from ..._numpy._arguments import axes_of
from ..._numpy._arrays._scattering import added_at
from ..._sparse.storage import Matrix
from ..._types import Array, Function, Shape
from ._entries import chosen, dense, entries, holding, merged, shaped_as
from ._patterns import Coords, is_sparse, plainly, shape_of
from ._serving import methods, serves


@inspection
def _groups(coords: Coords, shape: Shape, axis: Any) -> tuple[Array, int]:
    """The flat position in the result that each entry goes to, and the size of the result."""
    reduced = axes_of(axis, len(shape))
    groups, size = np.zeros(len(coords[0]), np.intp), 1
    for at, length in enumerate(shape):
        if at not in reduced:
            groups, size = groups * length + coords[at], size * length
    return groups, size


@serves(*methods("sum", "mean"))
def total(f: Function, matrix: Matrix, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    result = plainly(f, matrix, axis, dtype, None if out is None else np.zeros_like(out))
    (coords, values), shape = entries(matrix), shape_of(matrix)
    groups, size = _groups(coords, shape, axis)
    totals = added_at(np.zeros(size, values.dtype), groups, values)
    if f.__name__ == "mean":
        totals = totals * (size / math.prod(shape))
    if out is None:
        return shaped_as(result, totals)
    out[...] = np.reshape(totals, out.shape)
    return out


@serves(*methods("max", "min", "nanmax", "nanmin"))
def extreme(f: Function, matrix: Matrix, axis: Any = None, out: Any = None, **options: Any) -> Any:
    """The entries that equal SciPy's answer share its gradient."""
    result, shape = plainly(f, matrix, axis, out, **options), shape_of(matrix)
    coords, values = entries(merged(entries(matrix), shape))
    groups, _ = _groups(coords, shape, axis)
    answers = np.ravel(dense(result))
    is_tied = (values == answers[groups]) | (np.isnan(values) & np.isnan(answers[groups]))
    (groups,), values = chosen(((groups,), values), is_tied)
    values = values / np.bincount(groups)[groups]
    if not is_sparse(result):
        return shaped_as(result, np.sum(values))
    return holding(result, (np.unravel_index(groups, shape_of(result)), values))
