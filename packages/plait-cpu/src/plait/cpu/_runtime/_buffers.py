"""Memory for results, reused from step to step.

The system takes back a large array's pages when it is freed, and faulting them in again can cost
more than the kernel that fills them. So large results are cut from slabs that are kept. A piece
returns to its slab only when nothing that could reach it is left: no array, view or memoryview.
"""

import bisect
import collections
import contextlib
import ctypes
import math
import mmap
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._plans import forget_plans, planned

Array = NDArray[Any]
FLOAT = np.dtype(np.float32)

_SMALL = 1 << 15  # Below this many bytes, NumPy's own allocator is faster.
_SLAB = 1 << 28  # Address space only: a page takes memory once it is written.
_ALIGNMENT = 64
_IDLE_SECONDS = 10.0


class _Slab:
    def __init__(self, size: int) -> None:
        self.size = size
        self.pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)  # Private after a fork.
        if hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):  # Linux can be built without them.
                self.pages.madvise(mmap.MADV_HUGEPAGE)
        self.gaps = [(0, size)]
        self.reach = 0
        """The furthest byte that has been lent since the last trim."""

    def take(self, size: int) -> int | None:
        """Lend the lowest gap that is large enough, which keeps the pages in use few."""
        for index, (start, stop) in enumerate(self.gaps):
            if stop - start >= size:
                end = start + size
                if end < stop:
                    self.gaps[index] = end, stop
                else:
                    del self.gaps[index]
                if end > self.reach:
                    self.reach = end
                return start
        return None

    def give_back(self, start: int, stop: int) -> None:
        first = last = bisect.bisect(self.gaps, (start, stop))
        if last < len(self.gaps) and self.gaps[last][0] == stop:
            stop = self.gaps[last][1]
            last += 1
        if first and self.gaps[first - 1][1] == start:
            first -= 1
            start = self.gaps[first][0]
        self.gaps[first:last] = [(start, stop)]

    def trim(self, keep: int) -> None:
        """Return the free pages beyond the first `keep` bytes to the system."""
        for start, stop in self.gaps:
            first, last = -(-max(start, keep) // mmap.PAGESIZE), stop // mmap.PAGESIZE
            if first < last and hasattr(mmap, "MADV_DONTNEED"):
                length = (last - first) * mmap.PAGESIZE
                self.pages.madvise(mmap.MADV_DONTNEED, first * mmap.PAGESIZE, length)
        self.reach = 0


@planned
def _piece_type(nbytes: int) -> Any:
    """Every memoryview of a piece keeps it alive, which would not be so if it were a memoryview."""
    return ctypes.c_char * nbytes


class _Arena:
    def __init__(self) -> None:
        # Only `with` takes a lock safely under Ctrl-C, and that waits. So a signal handler or
        # finaliser that runs under the lock may take it again, and then finds the arena busy.
        self.lock, self.is_busy = threading.RLock(), False
        self.slabs: list[_Slab] = []
        self.loans: dict[int, tuple[weakref.ref[Any], _Slab, int, int]] = {}
        # An array can die at any moment, even under the lock, so its death is only noted.
        self.ended: collections.deque[weakref.ref[Any]] = collections.deque()
        self.trimmed = time.monotonic()

    def alone(self, action: Callable[..., Array | None], *arguments: Any) -> Array | None:
        """Run one of the other methods, or give None if this call has interrupted one."""
        with self.lock:
            if self.is_busy:
                return None
            try:
                self.is_busy = True
                return action(*arguments)
            finally:
                self.is_busy = False

    def release(self) -> None:
        self.collect()
        self.trim(everything=True)

    def lend(self, shape: tuple[int, ...], dtype: np.dtype[Any], nbytes: int) -> Array:
        size = -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        self.collect()
        if time.monotonic() - self.trimmed > _IDLE_SECONDS:
            self.trim(everything=False)
        for slab in self.slabs:
            if (start := slab.take(size)) is not None:
                break
        else:
            slab, start = _Slab(max(size, _SLAB)), 0
            slab.take(size)
            self.slabs.append(slab)
        piece = _piece_type(nbytes).from_buffer(slab.pages, start)
        watcher = weakref.ref(piece, self.ended.append)
        self.loans[id(watcher)] = watcher, slab, start, start + size
        # Its base is not an array, so NumPy makes this one the base of all its views.
        memory: Any = memoryview(piece).cast("B")
        return np.asarray(memory.cast(dtype.char, [*map(int, shape)]))

    def collect(self) -> None:
        while self.ended:
            # Ctrl-C can come before a loan is written down.
            if loan := self.loans.pop(id(self.ended.popleft()), None):
                _, slab, start, stop = loan
                slab.give_back(start, stop)

    def trim(self, *, everything: bool) -> None:
        self.slabs = [
            slab
            for slab in self.slabs
            if slab.gaps != [(0, slab.size)] or (slab.reach and not everything)
        ]
        for slab in self.slabs:
            slab.trim(keep=0 if everything else slab.reach)
        self.trimmed = time.monotonic()


_arena = _Arena()


def empty(shape: tuple[int, ...], dtype: np.dtype[Any] = FLOAT) -> Array:
    """Make an uninitialised array that shares no memory with any other."""
    nbytes = dtype.itemsize * math.prod(shape)
    if nbytes < _SMALL:
        return np.empty(shape, dtype)
    try:
        array = _arena.alone(_arena.lend, shape, dtype, nbytes)
    except OSError:  # No slab could be mapped. NumPy asks for less, or raises MemoryError.
        array = None
    return np.empty(shape, dtype) if array is None else array


def release_memory() -> None:
    """Give the system the memory that kernels keep for reuse. Arrays in use are not affected.

    >>> release_memory()
    """
    forget_plans()
    _arena.alone(_arena.release)


def _replace_arena() -> None:
    """Start afresh in a forked child, if a thread that it lacks was in the middle of a loan."""
    global _arena
    if _arena.is_busy:
        _arena = _Arena()
    _arena.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_arena)
