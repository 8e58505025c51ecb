"""Replacing values in the places where they are kept, so that their holders keep their identity."""

import contextlib
import functools
import math
from collections import deque
from collections.abc import Callable, Iterable
from types import CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from plait.functors.origins import home_of, is_library, is_users

from ._reach import variables_of
from ._values import INERT, is_numeric, is_python_class, is_wrapper


class Swap:
    """One pass over what some values lead to, which puts ``replace(x)`` for each number or array.

    Containers, objects, closures and the user's globals are changed in place, and tuples are made
    anew. It does not enter the objects of libraries, so the caller must look for what is left.

    Args:
        replace: Gives what is to stand for a value, which may be that value itself.
        most: It passes over the containers that would take it beyond so many items.
    """

    def __init__(self, replace: Callable[[Any], Any], most: float = math.inf) -> None:
        self._replace, self._room = replace, most
        self._seen: dict[int, Any] = {}
        self._waiting: list[Any] = []

    def __call__(self, root: Any) -> Any:
        """Give what now stands for the root."""
        root = self._new(root)
        while self._waiting:
            self._enter(self._waiting.pop())
        return root

    def _new(self, value: Any) -> Any:
        cls = type(value)
        if cls in INERT or hasattr(cls, "__plait_constant__"):
            return value
        holds_objects = cls is np.ndarray and value.dtype.kind == "O"
        if not holds_objects and (is_numeric(value) or is_wrapper(value)):
            return self._replace(value)
        if cls in (list, tuple, dict, deque):
            if len(value) > self._room:
                return value
            self._room -= len(value)
        if issubclass(cls, tuple) and (cls is tuple or hasattr(cls, "_fields")):
            items = [*map(self._new, value)]
            is_same = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else tuple.__new__(cls, items)
        if id(value) not in self._seen:
            self._seen[id(value)] = value
            self._waiting.append(value)
        return value

    def _enter(self, value: Any) -> None:
        cls = type(value)
        if issubclass(cls, dict):
            self._update(dict.items(value), functools.partial(dict.__setitem__, value))
        elif issubclass(cls, list | deque):
            self._update(enumerate(value), value.__setitem__)
        elif cls is np.ndarray:
            self._update(np.ndenumerate(value), value.__setitem__)
        if cls is CellType:
            self._attributes(value, ["cell_contents"])
        elif cls is MethodType:
            self._new((value.__self__, value.__func__))
        elif cls is staticmethod or cls is classmethod:
            self._new(value.__func__)
        elif cls is property:
            self._new((value.fget, value.fset))
        elif cls is FunctionType:
            self._enter_function(value)
        elif issubclass(cls, functools.partial):
            self._enter_partial(value)
        elif issubclass(cls, type):
            if is_python_class(value) and is_users(str(value.__module__)):
                self._update(vars(value).items(), functools.partial(type.__setattr__, value))
                self._new(value.__bases__)
        elif cls is SimpleNamespace or (is_python_class(cls) and not is_library(cls.__module__)):
            self._enter_object(value)

    def _enter_function(self, f: FunctionType) -> None:
        self._new((f.__closure__, vars(f)))
        self._attributes(f, ["__defaults__", "__kwdefaults__"])
        for space, name in variables_of(f) if is_users(home_of(f)) else ():
            self._update([(name, space[name])], space.__setitem__)

    def _enter_partial(self, f: Any) -> None:
        self._new((f.func, f.keywords))
        if (args := self._new(f.args)) is not f.args:
            f.__setstate__((f.func, args, f.keywords, vars(f)))

    def _enter_object(self, obj: Any) -> None:
        self._new(type(obj))
        with contextlib.suppress(AttributeError):
            self._new(object.__getattribute__(obj, "__dict__"))
        members = [member for base in type(obj).__mro__ for member in vars(base).values()]
        for slot in members:
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):  # It is empty, or cannot be set.
                    self._update([(obj, slot.__get__(obj))], slot.__set__)

    def _attributes(self, obj: Any, names: list[str]) -> None:
        with contextlib.suppress(ValueError):  # A cell is empty until its variable is assigned.
            pairs = [(name, getattr(obj, name)) for name in names]
            self._update(pairs, functools.partial(setattr, obj))

    def _update(self, pairs: Iterable[tuple[Any, Any]], put: Callable[[Any, Any], Any]) -> None:
        for key, old in [*pairs]:
            if (new := self._new(old)) is not old:
                put(key, new)
