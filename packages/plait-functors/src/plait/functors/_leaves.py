"""Sorts of leaf, told apart without importing any array library."""

import enum
import numbers
from typing import Any

OPAQUE, PYTHON_FLOAT, SCALAR, ARRAY = range(4)


class _Sorts(dict[type, int]):
    """The sort of each class of leaf. A SCALAR has a dtype, and a PYTHON_FLOAT may be complex."""

    def __missing__(self, cls: type) -> int:
        if hasattr(cls, "dtype") and hasattr(cls, "shape"):
            is_number = issubclass(cls, numbers.Number) or not hasattr(cls, "__setitem__")
            self[cls] = SCALAR if is_number else ARRAY
        elif issubclass(cls, enum.Enum):
            self[cls] = OPAQUE
        else:
            self[cls] = PYTHON_FLOAT if issubclass(cls, float | complex) else OPAQUE
        return self[cls]


SORTS = _Sorts()


def is_array(leaf: Any) -> bool:
    """Tell whether a leaf is an array of any library, and not a number.

    >>> import numpy as np
    >>> is_array(np.zeros(())), is_array(np.float32(0)), is_array([0.0])
    (True, False, False)
    """
    return SORTS[type(leaf)] == ARRAY


def is_inexact(leaf: Any, python_floats: bool = True) -> bool:
    """Tell whether a leaf is a float or complex array or number."""
    sort = SORTS[type(leaf)]
    if sort >= SCALAR:
        return getattr(leaf.dtype, "kind", None) in ("f", "c")
    return python_floats and sort == PYTHON_FLOAT
