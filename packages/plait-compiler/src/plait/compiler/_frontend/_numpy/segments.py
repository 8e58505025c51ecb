"""Sums and extremes of groups of rows, as graph networks take: ``ufunc.at`` and ``reduceat``."""

import functools
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import INT, ONE, ZERO
from ..._ir.declined import Declined
from . import maps, memory
from .indexing import axis_from, put
from .reductions import extreme, total
from .values import LOWERINGS, Array

_REDUCTIONS: dict[Any, Any] = {
    np.add: total,
    np.maximum: functools.partial(extreme, "maximum"),
    np.minimum: functools.partial(extreme, "minimum"),
}


def _at(ufunc: Any, a: Any, indices: Any, b: Any, /) -> None:
    if not isinstance(a, Array):
        raise Declined(f"np.{ufunc.__name__}.at needs an array to write to")
    put(a, indices, b, ufunc)


def _reduceat(ufunc: Any, array: Any, indices: Any, axis: Any = 0) -> Array:
    whole, starts = memory.in_memory(array), memory.in_memory(indices)
    if whole.dtype.kind != "f" or starts.dtype.kind != "i" or starts.ndim != 1:
        raise Declined("reduceat is compiled for an array of floats and a vector of integers")
    axis = axis_from(axis, whole.ndim)
    order = [axis, *range(axis), *range(axis + 1, whole.ndim)]
    (count,), length = starts.shape, whole.shape[axis]
    result = memory.allocate([*whole.shape[:axis], count, *whole.shape[axis + 1 :]], whole.dtype)
    rows, results = whole.permuted(order), result.permuted(order)
    with code.repeat(count) as at:
        is_last = (at + ONE).equals(count)
        start, following = (
            code.cast(code.read(starts.element(place)), INT)
            for place in (at, code.select(is_last, ZERO, at + ONE))
        )
        stop = code.op("maximum", code.select(is_last, length, following), start + ONE)
        code.check(code.op("within", start, length) & code.op("within", stop - ONE, length))
        maps.fill(results.at(at), _REDUCTIONS[ufunc](rows.part(start, stop - start), 0))
    return result


for _ufunc in (*_REDUCTIONS, np.subtract, np.multiply):
    LOWERINGS[f"numpy.{_ufunc.__name__}.at"] = functools.partial(_at, _ufunc)
for _ufunc in _REDUCTIONS:
    LOWERINGS[f"numpy.{_ufunc.__name__}.reduceat"] = functools.partial(_reduceat, _ufunc)
