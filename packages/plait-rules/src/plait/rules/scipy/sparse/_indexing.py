"""Reading and writing parts of a sparse matrix.

One element, and any part of a matrix in LIL format, costs about what SciPy takes for it. Assembly
does such things in a loop, where the cost of the whole matrix at each step would be too much.
"""

from typing import Any

import numpy as np

from ..._inspection import inspection
from ..._sparse.dropped_zeros import dropped_from
from ..._sparse.storage import Matrix, holds_scalars, stored, with_stored
from ..._types import Array, Function
from . import _scalars
from ._moves import assign, moved
from ._patterns import dtype_of, format_of
from ._serving import followed, methods, serves


@serves(*methods("__getitem__"))
def getitem(f: Function, matrix: Matrix, key: Any) -> Any:
    if holds_scalars(matrix):
        (part, values), dtype = _scalars.read(f, matrix, key), dtype_of(matrix)
        if part is None:
            return dtype.type(values[0])
        return with_stored(part, values if holds_scalars(part) else np.array(values, dtype), dtype)
    slots = _slots_of_element(matrix, key)
    return moved(f, matrix, key) if slots is None else np.sum(stored(matrix)[slots])


@inspection
def _slots_of_element(matrix: Matrix, key: Any) -> Array:
    """Where a compressed format stores one element, or None for any other case."""
    place = _scalars.element(matrix, key)
    if place is None or matrix.format not in ("csr", "csc"):
        return None
    major, minor = place if matrix.format == "csr" else place[::-1]
    start, stop = matrix.indptr[major : major + 2]
    slots = start + np.flatnonzero(matrix.indices[start:stop] == minor)
    return slots if len(slots) or dropped_from(matrix) is None else None


@serves(*methods("__setitem__"))
def setitem(f: Function, matrix: Matrix, key: Any, values: Any) -> None:
    if holds_scalars(matrix):
        _write_scalars(f, matrix, key, values)
    elif format_of(matrix) in ("csr", "csc") and not _has_dropped(matrix, values):
        followed(f)(matrix, key, values)  # It writes in place, and keeps zeros.
    else:
        assign(f, matrix, (key, values), 1)


def _write_scalars(f: Function, matrix: Matrix, key: Any, values: Any) -> None:
    dtype = dtype_of(matrix)
    place = _scalars.element(matrix, key)
    if place is not None and isinstance(values, int | float | complex | np.number):
        _scalars.write_element(matrix, place, dtype.type(values))
        return
    _scalars.write(f, matrix, key, *_scalars.separated(values, dtype))


@inspection
def _has_dropped(*operands: Any) -> bool:
    return any(dropped_from(x) is not None for x in operands)
