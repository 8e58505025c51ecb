"""What sort of index something is, and adding at one that may repeat."""

from typing import Any

import numpy as np

from plait import devices

_BASIC_INDICES = (int, slice, np.integer, type(None), type(...))
_FEW = 256  # Elements. Adding so few costs less than finding their positions.
_MANY = 1 << 16  # Elements. Adding fewer is not worth loading a kernel for.
_MOST_TERMS = 4096  # A running total of more could be wrong in the fourth digit of float32.


def is_basic_index(index: Any) -> bool:
    """Tell whether indexing gives a view or an element, and not a copy."""
    if isinstance(index, tuple):
        for part in index:  # A generator would take twice as long.
            if not isinstance(part, _BASIC_INDICES) or type(part) is bool:
                return False
        return True
    return isinstance(index, _BASIC_INDICES) and type(index) is not bool


def may_repeat(index: Any) -> bool:
    """Tell whether an index could name one element twice, as an array of integers can."""
    parts = index if isinstance(index, tuple) else (index,)
    return not all(
        isinstance(part, _BASIC_INDICES) or getattr(part, "dtype", None) == np.bool_
        for part in parts
    )


def scatter_add(total: Any, index: Any, values: Any) -> None:
    """``np.add.at``, but in double precision if an element gets very many terms."""
    if not (
        type(total) is type(values) is np.ndarray
        and values.size > _MOST_TERMS
        and total.dtype in (np.float16, np.float32, np.complex64)
        and _may_be_crowded(index)
    ):
        combine_at(np.add, total, index, values)
        return
    sums = np.zeros(total.shape, np.promote_types(total.dtype, np.float64))
    combine_at(np.add, sums, index, values.astype(np.result_type(sums, values)))
    changed = index if values.size < total.size else ...  # Whichever has fewer elements.
    total[changed] += sums[changed]


def _may_be_crowded(index: Any) -> bool:
    """Tell whether an index could name one element more than `_MOST_TERMS` times."""
    parts = index if isinstance(index, tuple) else (index,)
    arrays = [np.asarray(part) for part in parts if not isinstance(part, _BASIC_INDICES)]
    if not arrays or any(array.dtype.kind not in "iu" for array in arrays):
        return False
    count = np.broadcast(*arrays).size
    if count <= _MOST_TERMS:
        return False
    for array in arrays:
        # Counting by the low bits can only overestimate, and needs no table as long as the axis.
        most = np.bincount(np.ravel(array).astype(np.uint16)).max()
        if most * (count // array.size) <= _MOST_TERMS:
            return False
    return True


def combine_at(ufunc: Any, total: Any, index: Any, values: Any) -> None:
    """``ufunc.at``, with whole rows taken as elements of a vector, for which it is far quicker."""
    rows = index[0] if type(index) is tuple and len(index) == 1 else index
    if (
        type(total) is type(rows) is type(values) is np.ndarray
        and total.ndim > 1
        and values.size > _FEW
        and rows.dtype.kind == "i"
        and values.shape == rows.shape + total.shape[1:]
        and total.flags.c_contiguous
    ):
        if ufunc is np.add and total.dtype == np.float32 and values.size > _MANY:
            add_at_rows(total, rows, values)
        else:
            _combine_at_rows(ufunc, total, rows, values)
    else:
        ufunc.at(total, index, values)


@devices.kernel("add_at_rows")
def add_at_rows(total: Any, ids: Any, rows: Any) -> None:
    """``np.add.at(total, ids, rows)``, for a contiguous ``total`` and a whole row for each id."""
    _combine_at_rows(np.add, total, ids, rows)


def _combine_at_rows(ufunc: Any, total: Any, ids: Any, rows: Any) -> None:
    width = rows.size // ids.size
    starts = np.multiply(ids.reshape(-1, 1), width, dtype=np.intp)
    ufunc.at(total.ravel(), (starts + np.arange(width)).ravel(), rows.ravel())
