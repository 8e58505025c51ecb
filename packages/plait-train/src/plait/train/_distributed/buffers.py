"""Packing many arrays into a few, since each message costs a wait whatever its size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from plait import devices, functors

BUFFER_BYTES = 64 * 2**20


def reduce_in_buffers(leaves: list[Any], scale: float, add: Callable[[Any], None]) -> list[Any]:
    """Give ``scale * leaf``, summed by ``add``, for each array or number."""
    arrays = [leaf if functors.is_array(leaf) else np.array(leaf) for leaf in leaves]
    results: list[Any] = [None] * len(leaves)
    for indices in _buffers(arrays):
        buffer = np.concatenate([arrays[at].reshape(-1) for at in indices])
        if buffer.dtype == np.float16:  # MPI has no such type, and the sum could overflow.
            buffer = buffer.astype(np.float32)
        if scale:
            buffer *= scale
        else:
            buffer[...] = 0
        add(buffer)
        start = 0
        for at in indices:
            leaf, array = leaves[at], arrays[at]
            part = buffer[start : start + array.size].reshape(array.shape)
            part = part.astype(array.dtype, copy=False)
            results[at] = part if leaf is array else type(leaf)(part[()])
            start += array.size
    return results


def _buffers(arrays: list[Any]) -> Iterator[list[int]]:
    """Group the indices of arrays that have the same dtype and device, up to a total size."""
    kinds: dict[tuple[Any, str], list[int]] = {}
    for at, array in enumerate(arrays):
        kinds.setdefault((array.dtype, devices.device_of(array)), []).append(at)
    for indices in kinds.values():
        group: list[int] = []
        size = 0
        for at in indices:
            if group and size + arrays[at].nbytes > BUFFER_BYTES:
                yield group
                group, size = [], 0
            group.append(at)
            size += arrays[at].nbytes
        yield group
