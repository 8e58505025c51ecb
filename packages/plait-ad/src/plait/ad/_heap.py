"""Keeping the memory of one gradient call for the next."""

import numpy as np

_BLOCK = 31 << 20  # Bytes. glibc adapts to blocks of up to 32 MB.


def keep_freed_memory() -> None:
    """Let the C library keep up to 62 MB of freed arrays, as it does once a large one has died.

    A gradient call frees all its intermediate arrays at its end. glibc would give their pages back
    to the system, and the next call would spend longer faulting them in than computing. It raises
    its limit to twice the largest block that has been freed. This block is never written to, so
    it takes no memory.
    """
    np.empty(_BLOCK, np.uint8)
