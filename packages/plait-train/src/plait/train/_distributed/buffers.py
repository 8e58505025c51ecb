"""Packing many arrays into a few, since each message costs a wait whatever its size."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from plait import devices, functors

BUFFER_BYTES = 64 * 2**20


def reduce_in_buffers(leaves: list[Any], scale: float, add: Callable[[Any], None]) -> list[Any]:
    """Give ``scale * leaf``, summed by ``add``, for each array or number."""
    arrays = [leaf if functors.is_array(leaf) else np.array(leaf) for leaf in leaves]
    results: list[Any] = [None] * len(leaves)
    for indices in _by_kind(arrays):
        joined = np.concatenate([arrays[at].reshape(-1) for at in indices])
        if devices.extend.is_half(joined.dtype):  # MPI has no such types, and sums need more bits.
            joined = joined.astype(np.float32)
        if scale:
            joined *= scale
        else:
            joined[...] = 0
        length = BUFFER_BYTES // joined.dtype.itemsize
        for start in range(0, joined.size, length):
            add(joined[start : start + length])
        start = 0
        for at in indices:
            leaf, array = leaves[at], arrays[at]
            part = joined[start : start + array.size].reshape(array.shape)
            part = part.astype(array.dtype, copy=False)
            results[at] = part if leaf is array else type(leaf)(part[()])
            start += array.size
    return results


def _by_kind(arrays: list[Any]) -> Iterable[list[int]]:
    """Group the indices of arrays that have the same dtype and device."""
    kinds: dict[tuple[Any, str], list[int]] = {}
    for at, array in enumerate(arrays):
        kinds.setdefault((array.dtype, devices.device_of(array)), []).append(at)
    return kinds.values()
