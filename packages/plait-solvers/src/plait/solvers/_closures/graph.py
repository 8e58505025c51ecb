"""Everything that an object leads to, as it is at one moment."""

import enum
import gc
import heapq
import itertools
import logging
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from plait.functors.origins import home_of, is_installed, is_library, is_standard, is_users
from plait.functors.parts import words_of

from .holders import Contents, Holder, Namespace, holder_for

_ATOMS = (str, bytes, int, float, complex, range, np.generic, np.dtype, np.ufunc, type(None))
# A logger leads to all the others, and to the values in their records, which no result depends on.
_UNFOLLOWED = (*_ATOMS, CodeType, FrameType, logging.Filterer, logging.LoggerAdapter)
_LOOK_UP_BY_TEXT = frozenset({"getattr", "vars", "__dict__", "globals", "eval"})

# The last copy of each array, so that a loop of solves holds a large constant once.
_copies: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Access(enum.IntEnum):
    """What lies on the most open way to an object."""

    OPEN = 0
    IN_LIBRARY = 1  # A library's object, which may fill caches of its own.
    HIDDEN = 2  # An object that cannot be made again, so nothing inside it can be replaced.


class Graph:
    """The objects that a root leads to, through containers, attributes, closures and globals.

    Objects go by their identities, which stay valid because the graph keeps them alive.

    Attributes:
        leaves: The values that ``is_leaf`` chose. They are not looked into, nor is ``known``.
        hidden: The class of an object that holds a leaf and cannot be made again, if there is one.
        is_partial: The graph leads to the code of an installed package, and does not go into that.
    """

    def __init__(
        self, root: Any, is_leaf: Callable[[Any], bool], known: Collection[int] = ()
    ) -> None:
        self.root = root
        self.is_partial = False
        self.leaves: list[Any] = []
        self.objects: dict[int, Any] = {}
        self.access: dict[int, Access] = {}
        self.holders: dict[int, Holder] = {}
        self.contents: dict[int, Contents] = {}
        self.arrays: dict[int, Any] = {}  # A copy of each that is not a leaf.
        self._parents: defaultdict[int, list[int]] = defaultdict(list)
        self._is_leaf, self._known = is_leaf, known
        self._names: set[str] = set()  # Those that the user's functions mention.
        self._modules: list[ModuleType] = []
        self._pending: list[tuple[Access, int, Any]] = [(Access.OPEN, 0, root)]
        self._order = itertools.count(1)
        while self._pending:
            while self._pending:
                access, _, obj = heapq.heappop(self._pending)
                if id(obj) not in self.objects:
                    self._visit(obj, access)
            for module in self._modules:
                self._follow_names(module, self._names, self.access[id(module)])
        self.hidden = self._hiding_class()

    def _visit(self, obj: Any, access: Access) -> None:
        cls = type(obj)
        self.objects[id(obj)], self.access[id(obj)] = obj, access
        if self._is_leaf(obj):
            self.leaves.append(obj)
        elif cls is np.ndarray and not obj.dtype.hasobject:
            if access < Access.HIDDEN:
                self.arrays[id(obj)] = copy_of(obj)
        elif issubclass(cls, ModuleType):
            self._modules += [obj] if self._follows(obj.__name__) else []
        elif issubclass(cls, enum.EnumType):  # It can have no subclass.
            self.is_partial |= is_users(obj.__module__)
        elif _is_fixed(obj) or (issubclass(cls, type) and not self._follows(obj.__module__)):
            pass
        elif (holder := holder_for(obj)) is None:
            self._follow(obj, _referents(obj), Access.HIDDEN)
        else:
            self.holders[id(obj)] = holder
            contents = self.contents[id(obj)] = holder.contents(obj)
            if cls is FunctionType:
                self._follow_function(obj, access)
            else:
                self._follow(obj, contents.values(), max(access, _access_inside(cls)))

    def _follows(self, module: str) -> bool:
        """Tell whether to go into a module's code. An installed package would lead to too much."""
        is_skipped = is_users(module) and is_installed(module)
        self.is_partial |= is_skipped
        return is_users(module) and not is_skipped

    def _follow(self, parent: Any, children: Iterable[Any], access: Access) -> None:
        for child in children:
            is_idle = issubclass(type(child), _UNFOLLOWED) and not self._is_leaf(child)
            if not is_idle and id(child) not in self._known:
                self._parents[id(child)].append(id(parent))
                heapq.heappush(self._pending, (access, next(self._order), child))

    def _follow_function(self, f: FunctionType, access: Access) -> None:
        cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
        if "__class__" in cells:  # `super` needs the class that the method was written in.
            self.objects[id(cells["__class__"])] = cells["__class__"]
        self._follow(f, [f.__defaults__, f.__closure__, f.__kwdefaults__, f.__dict__], access)
        if self._follows(home_of(f)):
            names = words_of(f.__code__)
            self._names |= names
            self._parents[id(f.__globals__)].append(id(f))
            self._follow_names(f.__globals__, names, access)
            # A module that a function imports for itself is always the real one.
            imported = [sys.modules[name] for name in (names & sys.modules.keys())]
            unnamed = [m for m in imported if f.__globals__.get(m.__name__) is not m]
            self._follow(f.__code__, unnamed, access)

    def _follow_names(self, namespace: Any, names: set[str], access: Access) -> None:
        key = id(namespace)
        if not isinstance(holder := self.holders.get(key), Namespace):
            holder = self.holders[key] = Namespace(set())
            self.objects[key], self.access[key], self.contents[key] = namespace, access, {}
        holder.names |= names
        if not names.isdisjoint(_LOOK_UP_BY_TEXT):
            members = namespace if isinstance(namespace, dict) else vars(namespace)
            holder.names |= {name for name, value in members.items() if _is_data(name, value)}
        before, self.contents[key] = self.contents[key], holder.contents(namespace)
        added = [value for name, value in self.contents[key].items() if name not in before]
        self._follow(namespace, added, access)

    def _hiding_class(self) -> type | None:
        for key in self.ancestors(map(id, self.leaves)):
            for parent in self._parents[key]:
                if parent not in self.holders:
                    return type(self.objects[parent]) if parent in self.objects else ModuleType
        return None

    def ancestors(self, keys: Iterable[int]) -> set[int]:
        """Some objects, and all those that can be made again and that lead to them."""
        found = set(pending := list(keys))
        while pending:
            for parent in self._parents[pending.pop()]:
                if parent not in found and parent in self.holders:
                    found.add(parent)
                    pending.append(parent)
        return found

    def changed(self) -> set[int]:
        """The objects that hold something else by now."""
        arrays = {key for key, old in self.arrays.items() if not same(old, self.objects[key])}
        return arrays | {
            key for key in self.holders if self.has_changed(key, self.objects[key], {})
        }

    def has_changed(self, key: int, obj: Any, replaced: Mapping[int, Any]) -> bool:
        """Tell whether an object, or its copy, holds other contents than it was given."""
        old, new = self.contents[key], self.holders[key].contents(obj)
        return old.keys() != new.keys() or any(
            new[name] is not value and new[name] is not replaced.get(id(value), value)
            for name, value in old.items()
        )


class Copier:
    """Makes again the part of a graph that leads to some objects. The rest is shared."""

    def __init__(self, graph: Graph, stale: Collection[int] = ()) -> None:
        self._graph = graph
        keys = graph.ancestors([*map(id, graph.leaves), *stale])
        self._arrays = [key for key in keys if key in graph.arrays]
        holders = {key: graph.holders[key] for key in keys if key in graph.holders}
        self._fixed = {key: holder for key, holder in holders.items() if not holder.is_mutable}
        # Classes come first, since an instance is made from its class.
        mutable = [(key, holder) for key, holder in holders.items() if holder.is_mutable]
        self._mutable = sorted(
            mutable, key=lambda pair: not isinstance(graph.objects[pair[0]], type)
        )

    def __call__(self, leaves: Iterable[Any]) -> tuple[Any, dict[int, Any]]:
        """Give the root around other leaves, and what stands for each object that was replaced."""
        graph, fixed = self._graph, self._fixed
        new = dict(zip(map(id, graph.leaves), leaves, strict=True))

        def convert(obj: Any) -> Any:
            key = id(obj)
            if key in fixed and key not in new:
                new[key] = fixed[key].make(obj, converted(key))
            return new.get(key, obj)

        def converted(key: int) -> Contents:
            return {name: convert(value) for name, value in graph.contents[key].items()}

        for key in self._arrays:
            new[key] = graph.arrays[key].copy("K")
        for key, holder in self._mutable:
            new[key] = holder.blank(graph.objects[key], convert)
        for key, holder in self._mutable:
            holder.fill(new[key], converted(key))
        return convert(graph.root), new


def copy_of(array: Any) -> Any:
    """A copy of an array that nothing writes to. It is the last one, if that is still the same."""
    last = _copies.get(id(array))
    if last is None or not same(last, array):
        last = _copies[id(array)] = array.copy("K")
    return last


def same(a: Any, b: Any) -> bool:
    """Tell whether two arrays have the same dtype, shape and elements."""
    return bool(a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes())


def _is_fixed(obj: Any) -> bool:
    """Tell what is not to be looked into: a solver's own object, or all of a module's globals."""
    return hasattr(type(obj), "__plait_constant__") or (type(obj) is dict and "__spec__" in obj)


def _access_inside(cls: type) -> Access:
    is_foreign = is_library(cls.__module__) and not is_standard(cls.__module__)
    return Access.IN_LIBRARY if is_foreign else Access.OPEN


def _referents(obj: Any) -> Iterable[Any]:
    if issubclass(type(obj), np.ndarray):
        items = obj.ravel().tolist() if obj.dtype.hasobject else []
        return [*items, obj.base, *getattr(obj, "__dict__", {}).values()]
    return [obj()] if type(obj) is weakref.ref else gc.get_referents(obj)


def _is_data(name: Any, value: Any) -> bool:
    """Tell a global that may be looked up by its name. A prompt keeps old results under ``_``."""
    is_code = callable(value) or isinstance(value, ModuleType)
    return not (is_code or str(name).startswith("_") or name in ("In", "Out"))
