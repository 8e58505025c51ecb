"""Norms of vectors, and those of matrices that need no singular values."""

import math
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir.declined import Declined
from . import memory
from .elementwise import converted, where
from .indexing import axes_from
from .reductions import (
    all_true,
    count_nonzero,
    dropped,
    extreme,
    floating,
    in_range,
    kept_positive,
    positive_square,
    root,
    total,
)
from .values import Numeric, constant, lowers, number


@lowers(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Numeric:
    value, order = floating(x), constant(ord)
    axes = axes_from(axis, value.ndim)
    if (order is None and (axis is None or len(axes) < 3)) or (order, len(axes)) == ("fro", 2):
        order = 2
    elif len(axes) == 2 and order in (1, -1, math.inf, -math.inf):
        summed, compared = axes if abs(order) == 1 else reversed(axes)
        sums = total(abs(value), summed, keepdims=True)
        return dropped(extreme(_side(order), sums, compared, keepdims=True), axes, keepdims)
    elif len(axes) != 1:
        raise Declined(
            f"the norm of order {order} on {len(axes)} axes is outside the native subset"
        )
    return vector_norm(value, axis=axis, keepdims=keepdims, ord=order)


@lowers(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Numeric:
    value, order = floating(x), constant(ord)
    if order == 0:
        return converted(count_nonzero(value, axis, keepdims=keepdims), value.dtype)
    if order == 1:
        return total(abs(value), axis, keepdims=keepdims)
    if order == 2:
        return root(total(positive_square(value), axis, keepdims=keepdims))
    if order in (math.inf, -math.inf):
        return extreme(_side(order), abs(value), axis, keepdims=keepdims)
    if not isinstance(order, int | float):
        raise Declined(f"a vector has no norm of order {order!r}")
    if order < 1:  # It has a pole where an element is zero.
        value = memory.stored(value)
        code.check(number(all_true(value)).atom)
    powers = in_range(total(kept_positive(abs(value) ** order, value), axis, keepdims=keepdims))
    return memory.strong(where(powers == 0, powers.dtype.type(0), powers ** (1 / order)))


def _side(order: float) -> str:
    return "maximum" if order > 0 else "minimum"
