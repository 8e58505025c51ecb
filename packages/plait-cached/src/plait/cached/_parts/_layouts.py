"""How an array lies in memory. Machine code gives every result in C's order, and NumPy may not.

Later code can tell: the layout decides whether `ravel` and `reshape` give a view or a copy.
"""

from typing import Any

import numpy as np

from .._general import write

# From the innermost axis out: each axis, and whether a gap parts its steps. It is empty for C's.
Order = tuple[tuple[int, bool], ...]


def order_of(value: Any) -> Order:
    if type(value) is not np.ndarray or value.flags.c_contiguous:
        return ()
    found, reach = [], value.itemsize
    for axis in sorted(range(value.ndim), key=lambda axis: (abs(value.strides[axis]), -axis)):
        size, stride = value.shape[axis], value.strides[axis]
        found.append((axis, size > 1 and stride != reach))
        reach = size * stride if size > 1 else reach
    return tuple(found)


def in_order(array: Any, order: Order) -> Any:
    """A copy that is laid out in that order, and is recorded on the tape."""
    strides, reach = [0] * array.ndim, 1
    for axis, has_gap in order:
        strides[axis] = (reach + has_gap) * array.itemsize
        reach = (reach + has_gap) * array.shape[axis]
    copy = np.ndarray(array.shape, array.dtype, np.zeros(reach, array.dtype), 0, strides)
    write(copy, ..., array)
    return copy
