"""What sort of index something is, and adding at one that may repeat."""

from typing import Any

import numpy as np

_BASIC_INDICES = (int, slice, np.integer, type(None), type(...))
_FEW = 256  # Elements. Adding so few costs less than finding their positions.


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
    """``np.add.at``, with whole rows added as elements of a vector, for which it is far quicker."""
    rows = index[0] if type(index) is tuple and len(index) == 1 else index
    if (
        type(total) is type(rows) is type(values) is np.ndarray
        and total.ndim > 1
        and values.size > _FEW
        and rows.dtype.kind == "i"
        and values.shape == rows.shape + total.shape[1:]
        and total.flags.c_contiguous
    ):
        width = values.size // rows.size
        starts = np.multiply(rows.reshape(-1, 1), width, dtype=np.intp)
        total, index, values = total.ravel(), (starts + np.arange(width)).ravel(), values.ravel()
    np.add.at(total, index, values)
