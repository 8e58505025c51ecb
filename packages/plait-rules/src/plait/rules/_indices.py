"""What sort of index something is."""

from typing import Any

import numpy as np

_BASIC_INDICES = (int, slice, np.integer, type(None), type(...))


def is_basic_index(index: Any) -> bool:
    """Tell whether indexing gives a view or an element, and not a copy."""
    if isinstance(index, tuple):
        return all(isinstance(i, _BASIC_INDICES) and type(i) is not bool for i in index)
    return isinstance(index, _BASIC_INDICES) and type(index) is not bool


def may_repeat(index: Any) -> bool:
    """Tell whether an index could name one element twice, as an array of integers can."""
    parts = index if isinstance(index, tuple) else (index,)
    return not all(
        isinstance(part, _BASIC_INDICES) or getattr(part, "dtype", None) == np.bool_
        for part in parts
    )
