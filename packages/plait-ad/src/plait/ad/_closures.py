"""Callables as trees, so that the active values which they hold can be passed as arguments."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from plait import functors
from plait.functors.origins import is_users
from plait.functors.parts import global_names
from plait.rules.engine import holds_active, inspection, is_active, level_of

from ._rollback import UNSET, held_by
from ._snapshots import has_own_arithmetic

Function = Callable[..., Any]

_LIBRARIES = ("numpy.", "scipy.", "pandas.", "plait.rules.scipy.")


@dataclass
class _Opened:
    close: Function
    parts: Any


def opened(f: Any, path: frozenset[int] = frozenset()) -> Any:
    """Give a tree that exposes the active values inside ``f``, or ``f`` itself if it needs none."""
    if id(f) in path:
        return f
    path = path | {id(f)}
    if isinstance(f, MethodType):
        return _Opened(MethodType, (opened(f.__func__, path), f.__self__))
    if isinstance(f, functools.partial):
        return _Opened(_partial, (opened(f.func, path), f.args, f.keywords))
    if not isinstance(f, FunctionType):
        return f
    held = {key: opened(value, path) for key, value in _contents(f).items()}
    # Whatever is not active stays shared, so that logs and counters still reach the caller.
    lifted = {key: value for key, value in held.items() if _holds_active(value)}
    if not lifted:
        return f
    return _Opened(functools.partial(_with_contents, f, list(lifted)), list(lifted.values()))


def closed(f: Any) -> Any:
    """Make a callable again from what `opened` gave, with whatever leaves that has now."""
    return f.close(*map(closed, f.parts)) if isinstance(f, _Opened) else f


class Bindings:
    """The variables that some callables close over, which a loop may go on to assign."""

    def __init__(self, callables: Iterable[Any]) -> None:
        self._held: dict[int, tuple[CellType, Any]] = {}
        pending = list(callables)
        while pending:
            f = pending.pop()
            if isinstance(f, MethodType):
                pending.append(f.__func__)
            elif isinstance(f, functools.partial):
                pending += [f.func, *f.args, *f.keywords.values()]
            elif isinstance(f, FunctionType):
                for cell in f.__closure__ or ():
                    if id(cell) not in self._held and (value := held_by(cell)) is not UNSET:
                        self._held[id(cell)] = cell, value
                        pending.append(value)

    def forget_changed(self) -> None:
        """Leave alone from now on those that have been assigned, as a counter of calls has."""
        self._held = {at: (c, x) for at, (c, x) in self._held.items() if held_by(c) is x}

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Give them their first values for a while."""
        with contextlib.ExitStack() as stack:
            for cell, value in self._held.values():
                if (later := held_by(cell)) is not value:
                    stack.callback(_bind, cell, later)
                    _bind(cell, value)
            yield


def _bind(cell: CellType, value: Any) -> None:
    if value is UNSET:
        del cell.cell_contents
    else:
        cell.cell_contents = value


@inspection
def is_opaque(leaf: Any) -> bool:
    """Tell a leaf, such as a sparse matrix or a Series, that a rule could not give a gradient."""
    if has_own_arithmetic(type(leaf)):
        return True
    return not (leaf is None or np.isscalar(leaf) or functors.is_array(leaf) or level_of(leaf))


@inspection
def hides_a_gradient(leaf: Any) -> bool:
    """Tell a library's object that needs one. A user's own class could be made a node instead."""
    is_librarys = f"{type(leaf).__module__}.".startswith(_LIBRARIES)
    return is_librarys and is_opaque(leaf) and holds_active(leaf)


def _contents(f: FunctionType) -> dict[int | str, Any]:
    """What a function holds: its defaults, its cells by position, and its globals by name."""
    held: dict[int | str, Any] = {
        "__defaults__": f.__defaults__,
        "__kwdefaults__": f.__kwdefaults__,
    }
    for at, cell in enumerate(f.__closure__ or ()):
        if (value := held_by(cell)) is not UNSET:
            held[at] = value
    # Assignments to a copy of the globals would be lost.
    if is_users(f.__globals__.get("__name__")) and not global_names(f.__code__, "STORE_GLOBAL"):
        read = global_names(f.__code__)
        held.update({name: f.__globals__[name] for name in read if name in f.__globals__})
    return held


def _holds_active(value: Any) -> bool:
    try:
        return any(is_active(leaf) or hides_a_gradient(leaf) for leaf in functors.fleaves(value))
    except ValueError:  # With a cycle it is no tree, and checkpoint refuses what it may hide.
        return False


def _partial(f: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Function:
    return functools.partial(f, *args, **keywords)


def _with_contents(f: FunctionType, keys: list[int | str], *values: Any) -> Function:
    new = dict(zip(keys, values, strict=True))
    defaults = new.pop("__defaults__", f.__defaults__)
    keyword_defaults = new.pop("__kwdefaults__", f.__kwdefaults__)
    cells = [CellType(new[at]) if at in new else c for at, c in enumerate(f.__closure__ or ())]
    names = {key: value for key, value in new.items() if isinstance(key, str)}
    namespace = f.__globals__ | names if names else f.__globals__
    copy = FunctionType(f.__code__, namespace, f.__name__, defaults, tuple(cells))
    copy.__kwdefaults__ = keyword_defaults
    return copy
