"""Making arrays, and storing values in them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import INT, ONE, ZERO, Atom, DType, builder
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .ints_as_floats import require_floats
from .maps import arrays_in, fill, spread
from .values import (
    Array,
    Compound,
    Lazy,
    Number,
    Numeric,
    ScalarType,
    Shape,
    describe,
    dtype_from,
    may_be_boxed,
    number,
)


def contiguous(pointer: Atom, shape: Sequence[Atom], *, has_c_order: bool = False) -> Array:
    strides = tuple(code.product(shape[axis + 1 :]) for axis in range(len(shape)))
    return Array(pointer, ZERO, tuple(shape), strides, has_c_order)


def allocate(shape: Sequence[Atom], dtype: DType) -> Array:
    """Memory that the caller must fill."""
    shape = [code.representative(size) for size in shape]
    for axis in range(len(shape) - 1):
        if any(size.value is None for size in shape[axis:]):
            code.check(code.op("fits", shape[axis], code.product(shape[axis + 1 :])))
    pointer = code.variable(dtype, is_pointer=True)
    code.emit(ir.Allocate(pointer, code.product(shape)))
    return contiguous(pointer, shape)


def filled(shape: Sequence[Atom], dtype: DType, value: Any = 0) -> Array:
    result = allocate(shape, dtype)
    fill(result, numeric(value))
    return result


def copied(value: Numeric, dtype: DType | None = None) -> Array:
    return filled(value.shape, dtype or value.dtype, value)


def stored(value: Any) -> Any:
    """Give a lazy value its memory. Anything else is returned as it is."""
    if type(value) is tuple and any(isinstance(item, Lazy | Compound) for item in value):
        return tuple(map(stored, value))
    if isinstance(value, Compound):
        return value.in_memory()
    if not isinstance(value, Lazy):
        return value
    if value.stored is None:
        state = builder()
        was_tracking, state.is_tracking = state.is_tracking, value.is_tracked
        value.stored = replace(copied(value), is_int=value.is_int)
        state.is_tracking = was_tracking
    return value.stored


def settle() -> None:
    """Store every lazy value, before a write or a block could change what it means."""
    while pending := builder().pending:
        stored(pending.pop(next(iter(pending))))


def numeric(value: Any) -> Numeric:
    """Do as ``np.asarray`` does, but leave numbers as they are."""
    if isinstance(value, Numeric):
        return value
    if isinstance(value, list | tuple):
        return from_nested(value)
    return value.as_array() if hasattr(value, "as_array") else number(value)


def in_memory(value: Any) -> Array:
    """An array, of rank 0 for a number."""
    value = stored(numeric(value))
    if isinstance(value, Array):
        return value
    array = copied(value)
    if may_be_boxed(value):
        freeze_box(array)
    return array


def freeze_box(value: Any) -> None:
    """Decline any later change to an array of rank 0, since a copy now stands for it somewhere."""
    if isinstance(value, Array):
        freeze(value, "an array changes while a copy stands for a view of it that has rank 0")
    if isinstance(value, Array) or may_be_boxed(value):
        builder().has_copied_a_box = True


def loaded(array: Array) -> Numeric:
    """A number in place of an array of rank 0."""
    return array if array.ndim else number(array)


def from_nested(items: Sequence[Any], dtype: DType | None = None) -> Array:
    def leaves(item: Any, at: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Numeric]]:
        if not isinstance(item, list | tuple):
            yield at, numeric(item)
            return
        if lengths.setdefault(len(at), len(item)) != len(item):
            raise Declined("the rows of an array differ in length")
        for index, part in enumerate(item):
            yield from leaves(part, (*at, index))

    lengths: dict[int, int] = {}
    found = list(leaves(items, ()))
    if len({len(at) + leaf.ndim for at, leaf in found}) > 1:
        raise Declined("the rows of an array differ in rank")
    shape = [code.const(length) for length in lengths.values()]
    for at, leaf in found:
        shape += leaf.shape[len(shape) - len(at) :]
        for size, other in zip(shape[len(at) :], leaf.shape, strict=True):
            code.check_equal(size, other)
    common = np.result_type(*{leaf.dtype for _, leaf in found} or [float])
    result = allocate(shape, dtype_from(dtype, common))
    for at, leaf in found:
        fill(result.at(*map(code.const, at)), leaf)
    return result


def size_from(value: Any) -> Atom:
    """An integer that NumPy would accept as an index or a size."""
    found = number(int(value) if isinstance(value, IntEnum) else value)
    if found.dtype.kind not in "iu":
        raise Declined(f"a number of type {found.dtype} is used where an integer is needed")
    return code.cast(found.atom, INT)


def fitted(value: Any, shape: Shape, dtype: DType) -> Numeric:
    """Check a value as NumPy does before it stores it in an array of this shape and dtype."""
    result = numeric(value)
    if isinstance(result, Number) and dtype.kind in "iu" and result.dtype != dtype:
        limits, wide = np.iinfo(dtype), code.cast(result.atom, code.F64)
        code.check((wide >= float(limits.min)) & (wide < float(limits.max) + 1))
    while result.ndim > len(shape):
        if not shape:
            raise Declined(f"{describe(result)} is stored in one element")
        array = in_memory(result)
        code.check_equal(array.shape[0], ONE)
        result = array.at(ZERO)
    for size, full in zip(reversed(result.shape), reversed(shape), strict=False):
        if size is not ONE and builder().is_regular:
            code.check_equal(size, full, ir.Status.IRREGULAR)
        elif size is not ONE:
            code.check(size.equals(full) | size.equals(1))
    return result


def may_share(a: Array, b: Array) -> bool:
    return code.may_be_one(a.pointer, b.pointer)


def assign(target: Array, value: Any) -> None:
    """Do ``target[...] = value``, in which the whole value is read before any is written."""
    require_floats(target)
    source = fitted(value, target.shape, target.dtype)
    builder().pending.pop(id(source), None)
    settle()
    place = spread(target, target.shape)
    if any(may_share(target, a) and spread(a, target.shape) != place for a in arrays_in(source)):
        source = copied(source)
    fill(target, source, overwrites=True)


def freeze(array: Array, reason: str) -> None:
    code.emit(ir.Freeze(array.pointer, code.refusal(reason)))


def strong(value: Numeric, scalar_type: ScalarType = ScalarType.NUMPY) -> Numeric:
    """What a value becomes by passing through NumPy."""
    return replace(value, scalar_type=scalar_type, pin=None) if isinstance(value, Number) else value
