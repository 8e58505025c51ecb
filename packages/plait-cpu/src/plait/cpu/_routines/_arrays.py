"""Checking many arrays at once, which for small ones would take Python longer than using them."""

from typing import Any

from plait import jit

from .._simd._language import I64, Builder, Floats, Ints, inline, instruction

_CLASS, _, _RANK, _SHAPE, _DTYPE, _FLAGS = jit.array_layout()
_C_INT = 0xFFFFFFFF  # The rank and the flags fill only the low half of their words.
_CARRAY = 0x501  # Row-major, aligned and writeable.


@instruction
def _words(builder: Builder, address: int) -> Ints:
    words: Any = builder.inttoptr(address, I64.as_pointer())
    return words


@inline
def _size_if_alike(array: Ints, first: Ints, ndarray: int, dtype: int) -> int:
    if array[_CLASS] != ndarray or array[_DTYPE] != dtype or array[_FLAGS] & _CARRAY != _CARRAY:
        return -1
    rank = array[_RANK] & _C_INT
    if rank != first[_RANK] & _C_INT:
        return -1
    shape, wanted, size = _words(array[_SHAPE]), _words(first[_SHAPE]), 1
    for axis in range(rank):
        if shape[axis] != wanted[axis]:
            return -1
        size *= shape[axis]
    return size


def measure(
    start: int, stop: int, scratch: Floats, lists: int, ndarray: int, dtype: int, table: Ints
) -> None:
    """Find the sizes of the arrays in some parallel lists, each of `stop` objects.

    After a row for those sizes, `table` has a row for each list, with the `id` of each object. Its
    last word gets the sum of the sizes. That is -1 unless every object is a row-major, aligned and
    writeable array, of this very class and dtype, with the shape of the others in its column.
    """
    total = 0
    for column in range(start, stop):
        first = _words(table[stop + column])
        for row in range(1, lists + 1):
            size = _size_if_alike(_words(table[row * stop + column]), first, ndarray, dtype)
            if size < 0:
                table[(lists + 1) * stop] = -1
                return
            table[column] = size
        total += table[column]
    table[(lists + 1) * stop] = total
