"""Writing values into an array, or combining them at indices that may repeat: ``ufunc.at``."""

from typing import Any

import numpy as np

from ..._define import rrule, shortcut_rule
from ..._indices import scatter_add
from ..._primitive import primitive
from ..._types import Array, Cotangents, Pullback
from .._arguments import beside, ensure_array, lying_along, shape_of

_SMALL = 4096  # Elements. Copying so few is quicker than sorting an index.


@primitive
def added_at(a: Array, index: Any, values: Array) -> Array:
    """Give a copy of ``a`` after ``np.add.at(a, index, values)``."""
    total = np.copy(a)
    scatter_add(total, index, values)
    return total


@rrule(added_at)
def added_at_rule(a: Array, index: Any, values: Array) -> tuple[Array, Pullback]:
    return added_at(a, index, values), lambda dy: (dy, None, lambda: dy[index])


@primitive
def written(a: Array, index: Any, values: Array) -> Array:
    """Give a copy of ``a`` after ``a[index] = values``, for an index that does not repeat.

    Unlike the write itself, this works where ``a`` is plain and ``values`` is tracked.
    """
    result = np.copy(a)
    result[index] = values
    return result


@shortcut_rule(written)
def written_rule(a: Array, index: Any, values: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return lambda: written(dy, index, 0), None, lambda: dy[index]

    return written(a, index, values), pullback


def apply_at(ufunc: Any, a: Array, index: Any, *operands: Array) -> None:
    """Do ``ufunc.at(a, index, *operands)``, at the cost of the part and not of all ``a``."""
    if ufunc is np.add and a.size <= max(_SMALL, 8 * np.size(operands[0])):
        a[...] = added_at(a, index, operands[0])
        return
    if not a.ndim:
        a, index = a[None], (0, *(index if isinstance(index, tuple) else (index,)))
    places, indexed = _places(a, index)
    row = a.shape[indexed:]
    nested, flat = (*places.shape, *row), (places.size, *row)
    values = [np.broadcast_to(x, nested).reshape(flat) if shape_of(x) else x for x in operands]
    distinct, groups = np.unique(np.ravel(places), return_inverse=True)
    if ufunc is np.add or ufunc is np.subtract:
        rows = np.unravel_index(distinct, a.shape[:indexed])
        a[rows] = added_at(a[rows], groups, values[0] if ufunc is np.add else -values[0])
        return
    for turn in _turns(groups):
        rows = np.unravel_index(distinct[groups[turn]], a.shape[:indexed])
        a[rows] = ufunc(a[rows], *[x[turn] if shape_of(x) else x for x in values])


def _places(a: Array, index: Any) -> tuple[Array, int]:
    """Give the flat positions that an index reads among the leading axes, and their number."""
    parts = index if isinstance(index, tuple) else (index,)
    if parts and not any(part is None or part is ... or type(part) is slice for part in parts):
        arrays = [ensure_array(part) for part in parts]
        if len(arrays) <= a.ndim and all(part.dtype.kind in "iu" for part in arrays):
            return _places_of_integers(a, arrays), len(arrays)
    places = 0
    for axis, size in enumerate(a.shape):
        steps = lying_along(beside(a, np.arange(size)), axis, a.ndim)
        places = places * size + np.broadcast_to(steps, a.shape)[index]
    return places, a.ndim


def _places_of_integers(a: Array, parts: list[Array]) -> Array:
    places: Array = 0
    for axis, part in enumerate(parts):
        size, part = a.shape[axis], part.astype(np.intp)
        if isinstance(part, np.ndarray | np.generic) and np.any((part < -size) | (part >= size)):
            raise IndexError(f"An index is out of bounds for axis {axis} with size {size}.")
        places = places * size + beside(a, part) % size
    return places


def _turns(groups: Array) -> list[Array]:
    """Deal positions into turns, so that each group meets its members one a turn and in order."""
    order = np.argsort(groups, kind="stable")
    rank = np.arange(len(order), like=order) - np.searchsorted(groups[order], groups[order])
    ends = np.cumsum(np.bincount(rank)).tolist()
    return np.split(order[np.argsort(rank, kind="stable")], ends[:-1])
