"""Parts of matrices in the LIL and DOK formats, whose values are separate numbers.

An engine knows each number wherever it is put, so moving them needs no rule. SciPy would make new
numbers of them, and so it is given their positions in a list. These formats store a zero that
needs a gradient, like any other value.
"""

import bisect
import copy
from typing import Any

import numpy as np

from ..._context import is_active
from ..._inspection import inspection
from ..._internals.sparse import dictionary_of
from ..._sparse.storage import Matrix, stored, with_stored
from ..._types import Function
from ._entries import stored_vector, whole
from ._patterns import is_sparse, numbered

_INTEGERS = (int, np.integer)


@inspection
def element(matrix: Matrix, key: Any) -> tuple[int, int] | None:
    """The row and column that a key names, or None unless it is two integers within bounds."""
    if type(key) is not tuple or len(key) != 2 or len(shape := matrix.shape) != 2:
        return None
    row, column = key
    if not (isinstance(row, _INTEGERS) and isinstance(column, _INTEGERS)):
        return None
    if not (-shape[0] <= row < shape[0] and -shape[1] <= column < shape[1]):
        return None
    return int(row) % shape[0], int(column) % shape[1]


def _is_kept(value: Any) -> bool:
    return bool(value != 0) or is_active(value)


@inspection
def write_element(matrix: Matrix, place: tuple[int, int], value: Any) -> None:
    if not _is_kept(value):
        matrix[place] = value
    elif matrix.format == "dok":
        dictionary_of(matrix)[place] = value
    else:
        matrix[place] = 1  # SciPy makes room.
        row, column = place
        matrix.data[row][bisect.bisect_left(matrix.rows[row], column)] = value


def _read_element(matrix: Matrix, row: int, column: int) -> Any:
    if matrix.format == "dok":
        return matrix.get((row, column), 0)
    columns = matrix.rows[row]
    at = bisect.bisect_left(columns, column)
    return matrix.data[row][at] if at < len(columns) and columns[at] == column else 0


def separated(x: Any, dtype: Any) -> tuple[Any, list[Any]]:
    """Give a matrix or array of the positions of some values, counted from 1, and their list."""
    x = whole(x) if is_sparse(x) else np.asarray(x)
    values = list((stored_vector(x) if is_sparse(x) else np.ravel(x)).astype(dtype, copy=False))
    return _positions(x, values), values


@inspection
def _positions(x: Any, values: list[Any]) -> Any:
    """A constant zero has the position 0, so that SciPy drops it."""
    numbers = np.array([at * _is_kept(value) for at, value in enumerate(values, 1)], float)
    return with_stored(x, numbers) if is_sparse(x) else numbers.reshape(x.shape)


@inspection
def read(f: Function, matrix: Matrix, key: Any) -> tuple[Matrix, list[Any]]:
    """Give the pattern of ``f(matrix, key)``, or None for one element, and the numbers in it."""
    if (place := element(matrix, key)) is not None:
        return None, [_read_element(matrix, *place)]
    pool = [0]
    part = f(_shadow(matrix, _rows_touched(matrix, key), pool), key)
    if not is_sparse(part):
        return None, [pool[int(part)]]
    return part, [pool[int(at)] for at in stored(part)]


@inspection
def write(f: Function, matrix: Matrix, key: Any, positions: Any, values: list[Any]) -> None:
    """Do ``f(matrix, key, x)``, given what `separated` makes of ``x``."""
    pool, rows = [0, *values], _rows_touched(matrix, key)
    shadow = _shadow(matrix, rows, pool)
    f(shadow, key, positions)
    if matrix.format == "dok":
        dictionary_of(matrix).clear()
        dictionary_of(matrix).update({place: pool[int(at)] for place, at in shadow.items()})
        return
    for row in rows:
        matrix.rows[row][:] = shadow.rows[row]
        matrix.data[row][:] = [pool[int(at)] for at in shadow.data[row]]


def _rows_touched(matrix: Matrix, key: Any) -> Any:
    """The rows that a key may reach, or all of them if that is not plain to see."""
    rows = range(matrix.shape[0])
    first = key[0] if type(key) is tuple and key else key
    if isinstance(first, slice):
        return rows[first]
    if isinstance(first, (*_INTEGERS, list, np.ndarray)):
        index = np.asarray(first)
        if index.dtype.kind in "iu" and len(rows):
            return np.unique(index % len(rows)).tolist()
    return rows


def _shadow(matrix: Matrix, rows: Any, pool: list[Any]) -> Matrix:
    """A matrix that has, in some rows, the positions at which their values are added to a list."""
    if matrix.format == "dok":
        shadow = numbered(matrix, len(pool))
        pool += stored(matrix)
        return shadow
    shadow = copy.copy(matrix)
    shadow.rows, shadow.data, shadow.dtype = matrix.rows.copy(), matrix.data.copy(), np.dtype(float)
    for row in rows:
        values = matrix.data[row]
        shadow.rows[row] = list(matrix.rows[row])
        shadow.data[row] = list(map(float, range(len(pool), len(pool) + len(values))))
        pool += values
    return shadow
