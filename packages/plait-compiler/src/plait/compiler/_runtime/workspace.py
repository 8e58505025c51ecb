"""The memory in which machine code keeps its results, its tape and its arrays."""

import numpy as np

_ALIGNMENT = 64


class Workspace:
    """Memory for one run at a time. It is kept for the next, which then takes no page faults."""

    def __init__(self, size: int) -> None:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        self.memory, self.size = memory[start : start + size].data, size
        self.address = memory.ctypes.data + start
