"""Undoing what a function changes, so that running it again leaves no trace."""

import contextlib
import copy
import functools
import io
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import (
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from plait import functors
from plait.functors.origins import home_of, is_installed
from plait.functors.parts import global_names

UNSET = object()


class Rollback:
    """The present state of all that some values reach, to which `restore` returns.

    That is arrays, containers, random generators, layers, the user's own objects, and the
    variables that the user's functions name. Other objects of libraries are left alone.

    Attributes:
        advances_iterator: The code seems to call ``next`` on an iterator that outlasts it, which
            cannot be undone.

    >>> calls = []
    >>> count = lambda: calls.append(1)
    >>> rollback = Rollback(count)
    >>> count(), rollback.restore(), calls
    (None, None, [])
    """

    def __init__(self, *roots: Any) -> None:
        self._steps: list[Callable[[], Any]] = [
            functools.partial(np.random.set_state, np.random.get_state(legacy=False)),  # noqa: NPY002
            functools.partial(random.setstate, random.getstate()),
        ]
        self._calls_next = False
        seen: dict[int, Any] = {}
        waiting = list(roots)
        while waiting:
            value = waiting.pop()
            if id(value) not in seen and not isinstance(value, int | float | str):
                seen[id(value)] = value
                waiting.extend(self._save(value))
        self.advances_iterator = self._calls_next and any(
            isinstance(x, Iterator) and not isinstance(x, io.IOBase) for x in seen.values()
        )

    def restore(self) -> None:
        """Put back whatever has changed."""
        for step in self._steps:
            step()

    def _later(self, step: Callable[..., Any], *args: Any) -> None:
        self._steps.append(functools.partial(step, *args))

    def _save(self, value: Any) -> Iterable[Any]:
        """Save the value's own state, and give the values that it holds."""
        if functors.is_array(value):
            if _may_be_written(value):
                self._later(_restore_array, value, copy.deepcopy(value))
            return ()
        match value:
            case np.random.Generator():
                return [value.bit_generator]
            case np.random.BitGenerator():
                self._later(setattr, value, "state", value.state)
            case np.random.RandomState():
                self._later(value.set_state, value.get_state(legacy=False))
            case random.Random() if not isinstance(value, random.SystemRandom):
                self._later(value.setstate, value.getstate())
            case list() | deque() | set():
                self._later(_restore_items, value, items := list(value))
                return items
            case dict():
                self._later(_restore_entries, value, entries := dict(value))
                return entries.values()
            case tuple():
                return value
            case CellType():
                self._later(_restore_attribute, value, "cell_contents", held := held_by(value))
                return [held]
            case MethodType():
                return value.__func__, value.__self__
            case functools.partial():
                return value.func, value.args, value.keywords
            case staticmethod() | classmethod():
                return [value.__func__]
            case FunctionType():
                return self._save_function(value)
            case type() if not is_installed(value.__module__):
                return self._save_class(value)
            case _ if not isinstance(value, type | ModuleType):
                return self._save_object(value)
        return ()

    def _save_function(self, f: FunctionType) -> Iterable[Any]:
        cells = f.__closure__ or ()
        if is_installed(home_of(f)):  # It may wrap one of the user's.
            return filter(callable, map(held_by, cells))
        for name in global_names(f.__code__, "STORE_GLOBAL"):
            self._later(_restore_global, f.__globals__, name, f.__globals__.get(name, UNSET))
        names = global_names(f.__code__)
        self._calls_next |= "next" in names
        return *cells, *map(f.__globals__.get, names), f.__defaults__, f.__kwdefaults__, vars(f)

    def _save_class(self, cls: type) -> Iterable[Any]:
        members = {
            name: member
            for name, member in vars(cls).items()
            if not name.startswith("__") or isinstance(member, FunctionType)
        }
        for name, member in members.items():
            if isinstance(member, int | float):
                self._later(_restore_attribute, cls, name, member)
        return *members.values(), *cls.__bases__

    def _save_object(self, value: Any) -> Iterable[Any]:
        cls, held = type(value), []
        if is_installed(cls.__module__) and cls is not SimpleNamespace and not _is_node(value):
            return ()
        for base in cls.__mro__:
            for name, slot in vars(base).items():
                if isinstance(slot, MemberDescriptorType) and not name.startswith("__"):
                    held.append(getattr(value, name, UNSET))
                    self._later(_restore_attribute, value, name, held[-1])
        return cls, getattr(value, "__dict__", None), *held


def _is_node(value: Any) -> bool:
    try:
        leaves = functors.fleaves(value)
    except ValueError:  # It holds a cycle, so it holds something.
        return True
    return len(leaves) != 1 or leaves[0] is not value


def _may_be_written(x: Any) -> bool:
    """A mapped file may be too large to copy."""
    if isinstance(x, np.ndarray):
        return x.flags.writeable and not x.dtype.hasobject and not isinstance(x, np.memmap)
    return not isinstance(x, np.generic) and not hasattr(x, "__plait_unwrap__")


def held_by(cell: CellType) -> Any:
    with contextlib.suppress(ValueError):  # The variable has not been assigned yet.
        return cell.cell_contents
    return UNSET


def _restore_array(x: Any, saved: Any) -> None:
    # A NaN differs from itself, and an array that has not changed may refuse a write.
    if x.shape == saved.shape and ((x != saved) & ((x == x) | (saved == saved))).any():
        x[...] = saved


def _restore_items(container: Any, saved: list[Any]) -> None:
    if list(map(id, container)) != list(map(id, saved)):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(saved)


def _restore_entries(entries: dict[Any, Any], saved: dict[Any, Any]) -> None:
    for key in entries.keys() - saved.keys():
        del entries[key]
    for key, value in saved.items():
        if entries.get(key, UNSET) is not value:
            entries[key] = value


def _restore_global(namespace: dict[str, Any], name: str, saved: Any) -> None:
    if saved is not UNSET:
        namespace[name] = saved


def _restore_attribute(owner: Any, name: str, saved: Any) -> None:
    if saved is not UNSET and getattr(owner, name) is not saved:
        setattr(owner, name, saved)
