"""The one team of threads that runs every routine.

numba's own thread pools are not used: one aborts when two Python threads call it, another aborts
after a fork, and the third is an extra install.
"""

import contextlib
import math
import operator
import os
import queue
import threading
from pathlib import Path

import numpy as np

from ._buffers import Array
from ._code import load
from ._target import SCRATCH

_VARIABLES = ("PLAIT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_LINE = 16


class _Own(threading.local):
    """Each thread's working space, which starts on a cache line."""

    def __init__(self) -> None:
        floats = np.empty(SCRATCH + _LINE, np.float32)
        self.scratch = floats[-floats.ctypes.data // 4 % _LINE :]


own = _Own()


class Team:
    """Workers that spin in machine code for a moment after each job, and then sleep in Python."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._serve = load("_routines._sharing.serve").method
        self._board = np.zeros((3 + size) * _LINE, np.int64)
        self._board[:2] = load("_routines._sharing.lead").entry, size
        self._bells: list[queue.SimpleQueue[bool]] = [queue.SimpleQueue() for _ in range(size - 1)]
        self._asleep = list(self._bells)
        # No thread can start at exit, or beyond the system's limit. The others do its share.
        with contextlib.suppress(RuntimeError):
            for member in range(1, size):
                name = f"plait-cpu-{member}"
                threading.Thread(target=self._work, args=(member,), name=name, daemon=True).start()

    def woken(self) -> Array:
        """Wake the workers, and give the board on which to post them a job."""
        while self._asleep:
            with contextlib.suppress(IndexError, ValueError):  # Another caller woke it first.
                bell = self._asleep[0]
                bell.put(True)
                self._asleep.remove(bell)  # Only now, or Ctrl-C could leave it asleep for good.
        return self._board

    def dismiss(self) -> None:
        for bell in self._bells:
            bell.put(False)

    def _work(self, member: int) -> None:
        bell = self._bells[member - 1]
        while bell.get():
            self._serve(None, member, self.size, own.scratch, self._board)
            self._asleep.append(bell)


_lock = threading.Lock()
_chosen: int | None = None
_default: int | None = None
_team: Team | None = None


def team() -> Team:
    """Give the team, starting it if there is none of the right size."""
    global _team
    current = _team
    if current is None or current.size != threads():
        with _lock:
            if _team is not None and _team.size != threads():
                _team.dismiss()
                _team = None
            current = _team = _team or Team(threads())
    return current


def threads() -> int:
    """Give the number of threads that kernels use, the caller's included.

    It is the value given to `set_threads`; or else the first of ``PLAIT_NUM_THREADS``,
    ``NUMBA_NUM_THREADS`` and ``OMP_NUM_THREADS`` that is set; or else the number of cores that
    the process may run on, within its container's CPU quota.

    >>> threads() >= 1
    True
    """
    global _default
    if _chosen is not None:
        return _chosen
    if _default is None:
        _default = _from_environment()
    return _default


def set_threads(count: int | None) -> None:
    """Set the number of threads that kernels use, in the whole process. None is the default.

    >>> set_threads(1)
    >>> threads()
    1
    >>> set_threads(None)
    """
    global _chosen
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"set_threads got {count}. Pass 1 or more, or None for the default.")
    _chosen = None if count is None else operator.index(count)


def _from_environment() -> int:
    for name in _VARIABLES:
        if setting := os.environ.get(name):
            outermost = setting.partition(",")[0].strip()  # OpenMP allows a count for each level.
            if not outermost.isdecimal() or int(outermost) < 1:
                raise ValueError(f"{name} is {setting!r}. Set it to a number of threads, from 1.")
            return int(outermost)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, _cores_in_quota()))


def _cores_in_quota() -> float:
    """A container sees all its host's cores, but is stopped once its threads use up its quota."""
    try:
        quota, period = map(int, _QUOTA.read_text().split())
    except (OSError, ValueError):  # There is no such file, or it says "max".
        return math.inf
    return math.ceil(quota / period)


def _forget_team() -> None:
    """Start afresh in a forked child, which has none of its parent's threads."""
    global _lock, _default, _team
    _lock, _default, _team = threading.Lock(), None, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_team)
