"""Casts, copies and reads: the operations that the rule machinery is itself built on."""

import operator
from typing import Any

import numpy as np

from ._cotangents import Scattered
from ._define import primitive, rrule
from ._types import Array, Cotangents, Pullback


@primitive
def cast(x: Array, dtype: Any) -> Array:
    """Copy an array or number in another dtype."""
    return x.astype(dtype) if hasattr(x, "astype") else np.dtype(dtype).type(x)


@rrule(cast)
def cast_rule(x: Array, dtype: Any) -> tuple[Array, Pullback]:
    return cast(x, dtype), lambda dy: (dy, None)


@rrule(np.copy)
def copy_rule(a: Array, order: Any = "K", subok: bool = False) -> tuple[Array, Pullback]:
    return np.copy(a, order=order), lambda dy: (dy, None, None)


@rrule(operator.getitem, view=True)
def getitem_rule(a: Array, index: Any) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return Scattered(index, dy), None

    return a[index], pullback
