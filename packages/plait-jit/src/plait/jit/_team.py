"""The one team of threads that runs machine code.

numba's own thread pools are not used: one aborts when two Python threads call it, another aborts
after a fork, and the third is an extra install.
"""

import contextlib
import ctypes
import functools
import math
import operator
import os
import queue
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plait.devices.extend import loading_lock

from ._code import MachineCode, load_module
from ._target import target

SCRATCH_BYTES = 1 << 23
"""The size of each thread's working space. Pages that are never touched cost nothing."""

_VARIABLES = ("PLAIT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_SHARING = Path(__file__).with_name("_sharing.ll").read_text("utf-8")
_CACHE_LINE = 64
_LINE = 16  # The words in a line of the board.
_SLEEPERS = 3  # The word of the board that tells machine code to wake the team again.
_PATIENCE = 1 << 17  # The looks that an idle worker takes before it sleeps: a few milliseconds.
_SERVE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)


class _ThisThread(threading.local):
    def __init__(self) -> None:
        memory = np.empty(SCRATCH_BYTES + _CACHE_LINE, np.uint8)
        self.scratch = memory[-memory.ctypes.data % _CACHE_LINE :]


this_thread = _ThisThread()
"""Its ``scratch`` is the calling thread's working space: bytes that start on a cache line."""


def sharing_module() -> str:
    """The team's LLVM assembly, with the two functions that depend on the target."""
    triple = target().triple
    pause = "call void @llvm.x86.sse2.pause()" if triple.startswith("x86") else ""
    give_way = "SwitchToThread" if "windows" in triple else "sched_yield"
    return f"""{_SHARING}
        declare void @llvm.x86.sse2.pause()
        declare i32 @{give_way}()
        define internal void @pause() {{ {pause} ret void }}
        define internal void @give_way() {{ call i32 @{give_way}() ret void }}
    """


@functools.cache
def _sharing() -> MachineCode:
    code = load_module(sharing_module())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # A worker may be in it when Python exits.
    return code


class _Team:
    """Workers that spin in machine code for a moment after each job, and then sleep in Python."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._serve = _SERVE(_sharing().address("serve"))
        self._board = np.zeros((3 + size) * _LINE, np.int64)
        self._board[:2] = _sharing().address("lead"), size
        self._bells: list[queue.SimpleQueue[bool]] = [queue.SimpleQueue() for _ in range(size - 1)]
        self._asleep = list(self._bells)
        # No thread can start at exit, or beyond the system's limit. The others do its share.
        with contextlib.suppress(RuntimeError):
            for member in range(1, size):
                name = f"plait-{member}"
                threading.Thread(target=self._work, args=(member,), name=name, daemon=True).start()

    def woken(self) -> NDArray[np.int64]:
        """Wake the workers, and give the board on which to post them a job."""
        self._board[_SLEEPERS] = 0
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
        board, scratch = self._board.ctypes.data, this_thread.scratch.ctypes.data
        while bell.get():
            self._serve(board, self.size, member, scratch, _PATIENCE)
            self._asleep.append(bell)
            self._board[_SLEEPERS] = 1


_chosen: int | None = None
_default: int | None = None
_team: _Team | None = None


def team_board() -> NDArray[np.int64]:
    """Wake the team, starting it if need be, and give the board on which machine code posts jobs.

    A job is a function ``void (ptr words, i64 start, i64 stop, ptr scratch)`` that does some items.
    The board's first word is the address of another of that type, which shares a job out and
    returns when it is done. Call it with ``({board, job, words}, pieces, count, scratch)``.
    Its fourth word is set when a worker goes to sleep, which another call of this wakes.
    """
    global _team
    current = _team
    if current is None or current.size != threads():
        with loading_lock:
            if _team is not None and _team.size != threads():
                _team.dismiss()
                _team = None
            current = _team = _team or _Team(threads())
    return current.woken()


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
    global _default, _team
    _default = _team = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_team)
