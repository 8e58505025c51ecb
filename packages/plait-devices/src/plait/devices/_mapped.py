"""Reading an array that is mapped from a file, without holding all of it in memory."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

BLOCK_BYTES = 2**22


def is_mapped(array: Any) -> bool:
    """Tell whether an array is a view of a file that was mapped only for reading.

    >>> is_mapped(np.ones(2))
    False
    """
    return _mapping_of(array) is not None


def blocks_of(array: Any) -> Iterator[tuple[Any, ...]]:
    """Yield indices that cover an array, in the order of its memory.

    The pages of a mapped array stay in the process once they are read. So it is cut into blocks,
    and they are given back after each. Any other array is one block.

    >>> list(blocks_of(np.ones(2)))
    [(Ellipsis,)]
    """
    mapping = _mapping_of(array)
    if mapping is None or not array.size:
        yield (...,)
        return
    for block in _cut(array):
        yield block
        with suppress(AttributeError, OSError):  # Windows has no madvise, and pages may be locked.
            mapping.madvise(mmap.MADV_DONTNEED)


def _cut(array: Any) -> list[tuple[Any, ...]]:
    if array.nbytes <= BLOCK_BYTES:
        return [(...,)]
    axis = int(np.argmax(np.abs(array.strides) * (np.array(array.shape) > 1)))
    length = array.shape[axis]
    rows = max(BLOCK_BYTES * length // array.nbytes, 1)
    return [(*[slice(None)] * axis, slice(at, at + rows)) for at in range(0, length, rows)]


def _mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) and memoryview(array).readonly else None
