"""Summing CuPy arrays between GPUs. Written from CuPy's documentation, and never run on GPUs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import devices


class Nccl:
    """A communicator between each rank's current GPU. NCCL refuses two ranks on one GPU."""

    def __init__(self, rank: int, size: int, share: Callable[[Any], Any]) -> None:
        from cupy.cuda import nccl

        if not nccl.available:
            raise devices.DeviceError(
                "Averaging between GPUs needs NCCL, which CuPy cannot load. Install "
                "nvidia-nccl-cu12 or nvidia-nccl-cu13, to match CuPy."
            )
        identity = share(nccl.get_unique_id() if rank == 0 else None)
        self._communicator = nccl.NcclCommunicator(size, identity, rank)

    def add(self, buffer: Any) -> None:
        """Replace a flat array by its sum over the ranks, in order with the current stream."""
        from cupy.cuda import get_current_stream, nccl

        real = np.finfo(buffer.dtype).dtype  # NCCL takes a complex number as two real ones.
        dtype = nccl.NCCL_FLOAT32 if real == np.float32 else nccl.NCCL_FLOAT64
        address, count = buffer.data.ptr, buffer.nbytes // real.itemsize
        stream = get_current_stream().ptr
        self._communicator.allReduce(address, address, count, dtype, nccl.NCCL_SUM, stream)
