"""Arrays put end to end, or side by side."""

from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import ONE, ZERO
from ..._ir.declined import Declined
from . import maps, memory
from .elementwise import common_dtype, converted
from .indexing import axis_from
from .shapes import as_vector
from .values import Array, Numeric, dtype_from, lowers


def _parts(arrays: Any) -> list[Numeric]:
    if not isinstance(arrays, list | tuple) or not arrays:
        raise Declined("arrays are joined from something other than a list of known length")
    return [memory.numeric(part) for part in arrays]


@lowers(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0) -> Array:
    if not isinstance(arrays, list | tuple):
        return _end_to_end(stack(arrays), axis)
    parts = _parts(arrays)
    if axis is None:
        parts, axis = [as_vector(part) for part in parts], 0
    if len({part.ndim for part in parts}) > 1:
        raise Declined("arrays of different ranks are joined")
    axis, shape = axis_from(axis, parts[0].ndim), list(parts[0].shape)
    for part in parts[1:]:
        for at, size in enumerate(part.shape):
            shape[at] = shape[at] + size if at == axis else code.check_equal(shape[at], size)
    common = np.result_type(*[part.dtype for part in parts])
    result, start = memory.allocate(shape, dtype_from(common, common)), ZERO
    for part in parts:
        maps.fill(result.part(start, part.shape[axis], axis), part)
        start += part.shape[axis]
    return result


def _end_to_end(rows: Array, given: Any) -> Array:
    """Concatenate any number of arrays of one shape."""
    axis = axis_from(given, rows.ndim - 1)
    blocks = memory.copied(rows.permuted([*range(1, axis + 1), 0, *range(axis + 1, rows.ndim)]))
    sizes = blocks.shape
    merged = [*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :]]
    return memory.contiguous(blocks.pointer, merged)


@lowers(np.stack)
def stack(arrays: Any, axis: Any = 0) -> Array:
    rows = memory.in_memory(arrays)
    if hasattr(arrays, "as_array") or isinstance(arrays, Numeric):
        rows = memory.copied(rows)
    code.check(rows.shape[0] > 0)
    order = list(range(1, rows.ndim))
    order.insert(axis_from(axis, rows.ndim), 0)
    return rows.permuted(order)


def at_least(rank: int, value: Any) -> Numeric:
    value = memory.numeric(value)
    if value.ndim >= rank:
        return value  # type: ignore[no-any-return]
    array, missing = memory.in_memory(value), rank - value.ndim
    return array.viewed((ONE,) * missing + array.shape, (ZERO,) * missing + array.strides)


def _as_column(part: Numeric) -> Numeric:
    return part if part.ndim > 1 else memory.in_memory(at_least(2, part)).permuted([1, 0])


def bracketed(maker: Any, index: Any) -> Array:
    """Do ``np.r_[index]`` or ``np.c_[index]``, for numbers and arrays."""
    parts = _parts(index if isinstance(index, tuple) else [index])
    common = common_dtype(*parts)
    if common.kind != "f" and any(part.dtype != common for part in parts):
        raise Declined("np.r_ and np.c_ are compiled for floats, or integers of one type")
    parts = [at_least(1, converted(part, common)) for part in parts]
    return concatenate(parts) if maker is np.r_ else concatenate([*map(_as_column, parts)], -1)
