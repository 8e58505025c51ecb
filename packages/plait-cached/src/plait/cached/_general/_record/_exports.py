"""The strings and files into which active values have been written as text, or saved.

A string is known by its identity, as an active value is, and a file on disk by its inode.
"""

import collections
import contextlib
import gc
import io
import os
import re
import stat
from collections.abc import Callable, Iterable, MappingView, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ._memory import owner_of
from ._values import INERT, NUMERIC, SCALARS

_DIGIT = re.compile(r"\d")
_IN_MEMORY = (io.StringIO, io.BytesIO, bytearray)
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, MappingView)
_HOLD_NO_TEXT = (INERT | SCALARS) - {str, bytes}
_FLAT = INERT | NUMERIC
_NOT_ENTERED = (str, bytes, np.ndarray, os.PathLike, io.FileIO, *_IN_MEMORY, type, FunctionType)
_WRAPPERS = 30  # Enough objects to get from a CSV writer or a zip archive to its file.


class Exports:
    """What carries an active value's text, for a gradient call and those inside it."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}  # While one lives, no other can take its identity.
        self._inodes: set[tuple[int, int] | None] = set()

    def carries(self, part: Any) -> bool:
        """Tell whether this very string, array of strings, iterator or open file is marked."""
        cls = type(part)
        if issubclass(cls, np.ndarray):
            return part.dtype.kind in "SU" and id(owner_of(part)) in self._objects
        return self.is_on_disk(part) if issubclass(cls, io.FileIO) else id(part) in self._objects

    def is_on_disk(self, file: Any) -> bool:
        """Tell whether a path or an open file leads to a marked file."""
        return bool(self._inodes) and _inode(file) in self._inodes

    def mark(self, result: Any, given: Iterable[Any] = ()) -> Any:
        """Mark the text in a result, apart from what was ``given`` and is only handed back."""
        known = set(map(id, given))
        result = _unshared(result)
        attributes = getattr(result, "__dict__", None)
        for part in parts_of((result,) if attributes is None else (result, attributes)):
            if id(part) not in known and (_is_text(part) or (part is result and _is_stream(part))):
                self._keep(part)
        return result

    def mark_files(self, parts: Iterable[Any]) -> None:
        """Mark those of some values that can be written to."""
        for part in parts:
            if _is_a(part, _IN_MEMORY):
                self._keep(part)
            elif _is_open_for_writing(part):
                self.set_on_disk(part, True)

    def set_on_disk(self, file: Any, is_marked: bool) -> None:
        """Mark or clear the file that a path or an open file leads to."""
        if (inode := _inode(file)) is not None:
            (self._inodes.add if is_marked else self._inodes.discard)(inode)

    def call(self, f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Make a call that is not derived. If it is given marked text, what it makes is marked."""
        given = parts_of((getattr(f, "__self__", None), *args, *kwargs.values()), _WRAPPERS)
        is_marked = any(map(self.carries, given))
        result = f(*args, **kwargs)
        if self._inodes and type(result) not in NUMERIC:
            self._clear_new_files(result, given)
        if not is_marked:
            return result
        self.mark_files(given)
        return self.mark(result, given)

    def passed_on(self, result: Any, sources: Sequence[Any]) -> Any:
        """Give back the result of an operation on text, marked if one of its sources is."""
        given = parts_of(sources)
        return self.mark(result, given) if any(map(self.carries, given)) else result

    def yields_text(self, iterable: Any) -> bool:
        """Tell whether a loop would take marked text from a string, an iterator or a file."""
        if hasattr(type(iterable), "__enter__"):
            return any(map(self.carries, files_in(iterable)))
        return self.carries(iterable)

    def _keep(self, part: Any) -> None:
        part = owner_of(part) if _is_a(part, np.ndarray) else part
        self._objects[id(part)] = part

    def _clear_new_files(self, result: Any, given: Sequence[Any]) -> None:
        """A file may be opened to be written afresh, or get the inode of one that was deleted."""
        for file in filter(_is_open_for_writing, files_in(result)):
            if not any(file is part for part in given) and not os.fstat(file.fileno()).st_size:
                self.set_on_disk(file, False)


def parts_of(values: Sequence[Any], wrappers: int = 0) -> Sequence[Any]:
    """The values that may hold text, in any containers and in the first so many other objects."""
    if _FLAT.issuperset(map(type, values)):
        return values
    pending, found = collections.deque(values), {}
    while pending:
        value = pending.popleft()
        if type(value) in _HOLD_NO_TEXT or id(value) in found:
            continue
        found[id(value)] = value
        if _is_a(value, _NOT_ENTERED) or (type(value) is dict and "__spec__" in value):
            continue
        if _is_a(value, _CONTAINERS) or (wrappers := wrappers - 1) >= 0:
            inside = gc.get_referents(value)  # No method of the user's is run.
            pending.extend(() if _HOLD_NO_TEXT.issuperset(map(type, inside)) else inside)
    return [*found.values()]


def files_in(wrapper: Any) -> list[Any]:
    """The files, on disk or in memory, that an object reads or writes."""
    parts = () if _is_a(wrapper, _CONTAINERS) else parts_of([wrapper], _WRAPPERS)
    return [part for part in parts if _is_a(part, (io.FileIO, *_IN_MEMORY))]


def _is_a(value: Any, classes: Any) -> bool:
    """Unlike ``isinstance``, this asks nothing of the value, which may be any sort of proxy."""
    return issubclass(type(value), classes)


def _is_text(part: Any) -> bool:
    if _is_a(part, str):
        return _DIGIT.search(part) is not None
    if _is_a(part, np.ndarray):
        return part.dtype.kind in "SU"
    return _is_a(part, _IN_MEMORY) or (_is_a(part, bytes) and bool(part))


def _is_stream(part: Any) -> bool:
    """Tell an iterator, such as a CSV reader. A file is one too, but is known in its own way."""
    return hasattr(type(part), "__next__") and not _is_a(part, io.IOBase)


def _is_open_for_writing(part: Any) -> bool:
    return _is_a(part, io.FileIO) and not part.closed and part.writable()


def _unshared(result: Any) -> Any:
    """Python has one object for each text of one character, so such a result is copied."""
    cls: Any = type(result)
    if cls in (str, bytes) and len(result) == 1:
        return cls().join([result, cls()])
    if cls in (list, tuple) and any(type(x) in (str, bytes) and len(x) == 1 for x in result):
        return cls(_unshared(x) if type(x) in (str, bytes) else x for x in result)
    return result


def _inode(file: Any) -> tuple[int, int] | None:
    with contextlib.suppress(OSError, ValueError):  # There is no such file, or it is closed.
        status = os.stat(file.fileno() if _is_a(file, io.FileIO) else file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
