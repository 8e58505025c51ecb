"""How much memory a program may use, and what it does to stay within that."""

import functools
import math
from pathlib import Path

from plait.devices.extend import loading_lock

_SHARE = 1 / 4
_MOST_LEVELS = 3
_CONTAINERS_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Budget:
    """A limit on the workspace of one function's programs.

    Args:
        memory: In bytes. The default is a quarter of what the process may use.

    Attributes:
        checkpoints: The option of `build_program` for the next program.
    """

    def __init__(self, memory: float | None = None) -> None:
        self.memory, self.checkpoints, self._overrun = memory, 0, 1

    @property
    def limit(self) -> float:
        return self._overrun * (_SHARE * _usable() if self.memory is None else self.memory)

    def tighten(self) -> None:
        """Choose what to try after a program has filled its workspace.

        Each level of loops in turn gets checkpoints. If none of that is enough, the limit is
        doubled and the search starts again, since checkpoints of a large state can cost the most.
        """
        self.checkpoints = (self.checkpoints + 1) % (_MOST_LEVELS + 1)
        if not self.checkpoints:
            self.exceed()

    def exceed(self) -> None:
        self._overrun *= 2


@functools.cache
def _usable() -> float:
    """A container sees all its host's memory, but is killed once it passes its own limit."""
    with loading_lock:
        import psutil
    try:
        in_container: float = int(_CONTAINERS_LIMIT.read_text())
    except (OSError, ValueError):  # There is no such file, or it says "max".
        in_container = math.inf
    return min(float(psutil.virtual_memory().total), in_container)
