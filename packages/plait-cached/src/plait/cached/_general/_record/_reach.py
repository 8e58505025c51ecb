"""Looking for active values inside containers, objects and closures."""

import contextlib
import gc
import sys
import weakref
from collections.abc import Iterable, Iterator, Set
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy import ndarray

from plait.functors.origins import home_of, is_users, package_of
from plait.functors.parts import words_of
from plait.rules.engine import level_of

from ._tape import IDLE, Tape, state
from ._values import (
    INERT,
    INEXACT_SCALARS,
    SCALARS,
    behind_proxy,
    is_array,
    is_python_class,
    is_wrapper,
)

_LOOK_UP_BY_TEXT = frozenset({"getattr", "vars", "__dict__"})
_CYTHON_VIEWS = frozenset({"memoryview", "_memoryviewslice"})
_SIZED = frozenset({list, tuple, dict, set})
# Beyond this many values, deriving a function is cheaper than showing that none need be.
_LONGEST_SEARCH = 300
# The collector knows all that these hold. pandas' classes, which are met in thousands, join them.
_plain_classes: set[type] = {dict, slice}


def involves_active(values: Iterable[Any]) -> bool:
    """Tell whether any of these values is active now, or leads to one that is."""
    tape, others = state.tape, []
    for value in values:
        if id(value) in tape.slots:
            return True
        cls = type(value)
        is_plain = cls in SCALARS or (
            cls is ndarray and value.base is None and not value.dtype.hasobject
        )
        if cls not in INERT and not (is_plain and tape.is_outermost):
            others.append(value)
    return bool(others) and tape is not IDLE and reaches_active(tape, others)


def reaches_active(
    tape: Tape,
    values: Iterable[Any],
    *,
    may_give_up: bool = False,
    or_users_code: bool = False,
    or_tracked: bool = False,
    skipping: Any = None,
) -> bool:
    """Tell whether code that is given these values could come to an active one.

    With ``may_give_up`` a long search says yes, for a caller that can derive the code instead.
    With ``or_users_code``, the user's functions and classes count too. With ``or_tracked``, so do
    the values of another engine's call. ``skipping`` is an object not to
    look into.
    """
    pending, seen = list(values), {id(skipping)}
    of_objects: list[Any] = []  # Such arrays, as of a table's labels, may be long. They come last.
    while pending or of_objects:
        if not pending:
            pending = _objects_in(of_objects.pop())
            continue
        value = pending.pop()
        cls = type(value)
        if cls in INERT:
            continue
        if cls in INEXACT_SCALARS or is_array(value):
            if tape.is_active(value):
                return True
            if cls not in INEXACT_SCALARS and (cls is not ndarray or value.dtype.kind == "O"):
                if may_give_up and value.dtype.kind == "O" and value.size > _LONGEST_SEARCH:
                    return True
                if id(value) not in seen:
                    seen.add(id(value))
                    of_objects += [value] if value.dtype.kind == "O" else []
                    if isinstance(value, ndarray):  # A subclass may have attributes.
                        pending += getattr(value, "__dict__", {}).values()
        elif id(value) not in seen:
            seen.add(id(value))
            if may_give_up and len(seen) + (len(value) if cls in _SIZED else 0) > _LONGEST_SEARCH:
                return True
            if cls is list or cls is tuple:
                pending.extend(value)
            elif cls in _plain_classes:
                if cls is not dict or "__spec__" not in value:  # A module's globals are not data.
                    pending += gc.get_referents(value)
            elif cls is FunctionType:
                is_theirs = is_users(home_of(value))
                if is_theirs and or_users_code:
                    return True
                pending += [value.__closure__, value.__defaults__, value.__kwdefaults__]
                if is_theirs:
                    pending += [space[name] for space, name in variables_of(value)]
            elif issubclass(cls, type):
                if is_python_class(value) and is_users(str(value.__module__)):
                    pending += [*vars(value).values(), *value.__bases__]
            elif or_tracked and is_wrapper(value) and level_of(value):
                return True
            elif _is_others_cython(cls):
                if _has_lent_to_cython(tape):
                    return True
                pending.extend(_contents(value))
            else:
                pending.extend(_contents(value))
    return False


def _is_others_cython(cls: type) -> bool:
    is_cython = hasattr(cls, "__pyx_vtable__") or hasattr(cls, "__reduce_cython__")
    return is_cython and is_users(cls.__module__)


def _has_lent_to_cython(tape: Tape) -> bool:
    """Tell whether Cython has a view of an array that has since been given active values.

    An object does not tell the collector of the views that it holds, so any object may hold it.
    """
    while tape is not IDLE:
        key = ("lent to Cython", len(tape.written))
        if tape.written and key not in tape.memos:
            views = (x for x in gc.get_objects() if type(x).__name__ in _CYTHON_VIEWS)
            tape.memos[key] = any(tape.holds(getattr(view, "base", None)) for view in views)
        if tape.memos.get(key):
            return True
        tape = tape.outer
    return False


def _objects_in(array: Any) -> list[Any]:
    objects: list[Any] = np.asarray(array).ravel().tolist()
    return [] if INERT.issuperset(map(type, objects)) else objects


def _contents(value: Any) -> Iterable[Any]:
    cls = type(value)
    if cls is Tape or hasattr(cls, "__plait_constant__"):
        return ()
    if cls in weakref.ProxyTypes:
        return (behind_proxy(value),)
    if cls is weakref.ref:
        return (value(),)
    if cls is np.flatiter:
        return (value.base,)
    if cls is np.broadcast:
        return tuple(value.iters)
    if cls is np.nditer:
        with contextlib.suppress(ValueError):  # One that is closed has let go of them.
            return tuple(value.operands)
    if package_of(cls.__module__) == "pandas":
        if cls.__name__ == "BlockValuesRefs":  # It lists a column's views, only to count them.
            return ()
        _plain_classes.add(cls)
    return gc.get_referents(value)


def variables_of(f: FunctionType) -> Iterator[tuple[dict[str, Any], str]]:
    """The variables of the user's modules that a function may use, each with its namespace."""
    names = words_of(f.__code__)  # Derived code names its attributes by strings.
    is_dynamic = not names.isdisjoint(_LOOK_UP_BY_TEXT)
    uses_all = "globals" in names or "eval" in names
    found = [(f.__globals__, name) for name in _among(f.__globals__, names, uses_all)]
    found += [(sys.modules, name) for name in names & sys.modules.keys()]  # Imported inside it.
    seen = set()
    while found:
        space, name = found.pop()
        value = space[name]
        if type(value) is not ModuleType:
            yield space, name
        elif value not in seen and is_users(value.__name__):
            seen.add(value)
            inner = vars(value)
            found += [
                (inner, name)
                for name in _among(inner, names, is_dynamic)
                if name in names or type(inner[name]) is not ModuleType
            ]


def _among(space: dict[str, Any], names: Set[str], takes_all: bool) -> Iterable[str]:
    return [*space] if takes_all else names & space.keys()
