"""Sorts of leaf, told apart without importing any array library."""

import enum
import numbers
from typing import Any

from ._tables import ClassTable

# A PYTHON_FLOAT may be complex. A SCALAR has a dtype, as an ARRAY does, but cannot be written to.
# A SPARSE matrix is a constant. Like an ARRAY, it is tied if it is met twice.
OPAQUE, PYTHON_FLOAT, SCALAR, ARRAY, SPARSE = range(5)


def _sort_of(cls: type) -> int:
    if hasattr(cls, "tocsr") and hasattr(cls, "nnz"):
        return SPARSE
    if hasattr(cls, "dtype") and hasattr(cls, "shape"):
        is_number = issubclass(cls, numbers.Number) or not hasattr(cls, "__setitem__")
        return SCALAR if is_number else ARRAY
    is_float = issubclass(cls, float | complex) and not issubclass(cls, enum.Enum)
    return PYTHON_FLOAT if is_float else OPAQUE


SORTS = ClassTable(_sort_of)


def is_array(leaf: Any) -> bool:
    """Tell whether a leaf is a dense array of any library, and not a number.

    >>> import numpy as np
    >>> is_array(np.zeros(())), is_array(np.float32(0)), is_array([0.0])
    (True, False, False)
    """
    return SORTS[type(leaf)] == ARRAY


def is_sparse(leaf: Any) -> bool:
    """Tell whether a leaf is a sparse matrix or array, such as SciPy's. In a tree it is a constant.

    >>> is_sparse([[1.0, 0.0]])
    False
    """
    return SORTS[type(leaf)] == SPARSE


def is_bfloat16(dtype: Any) -> bool:
    """Tell whether a dtype is the bfloat16 of ml_dtypes, whose ``kind`` is that of a record.

    >>> import numpy as np
    >>> is_bfloat16(np.dtype(np.float16))
    False
    """
    return getattr(dtype, "kind", None) == "V" and dtype.type.__name__ == "bfloat16"


def is_foreign_float(leaf: Any) -> bool:
    """Tell whether a leaf holds floats that cannot train, such as 8-bit ones or a tensor's."""
    if not SCALAR <= SORTS[type(leaf)] <= ARRAY:
        return False
    dtype = leaf.dtype
    if getattr(dtype, "isbuiltin", None) in (0, 1):  # NumPy gives 2 for a type of another package.
        return False
    if is_bfloat16(dtype):
        return False
    return str(dtype).rpartition(".")[2].startswith(("float", "bfloat", "complex", "bcomplex"))


def is_inexact(leaf: Any, python_floats: bool = True) -> bool:
    """Tell whether a leaf is a float or complex array or number."""
    sort = SORTS[type(leaf)]
    if SCALAR <= sort <= ARRAY:
        return getattr(leaf.dtype, "kind", None) in ("f", "c") or is_bfloat16(leaf.dtype)
    return python_floats and sort == PYTHON_FLOAT
