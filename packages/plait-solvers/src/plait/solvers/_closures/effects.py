"""What a callback changed while a solver ran it."""

import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .graph import Access, Copier, Graph, same


class Effects:
    """The changes made to a graph's objects or to their copies, to be put into the originals.

    A float that a callback has stored was computed from a solver's trial values, with no engine
    watching. So the caller is shown each, and gives another value to be stored in its place.

    Attributes:
        changed: The objects that were changed, by identity.
        floats: The floats and float arrays that the user's objects newly hold.
        writes: Each of the user's arrays that was written to, with where, and the new elements.
        cached: The floats that a `cached_property` has stored, each after its object and name.
    """

    __plait_constant__ = True

    def __init__(self, graph: Graph, copies: Mapping[int, Any], values: Iterable[Any]) -> None:
        self._graph = graph
        self._originals = {id(copy): graph.objects[key] for key, copy in copies.items()}
        now = graph.objects | dict(copies)
        leaves = zip(map(id, graph.leaves), values, strict=True)
        arrays = graph.arrays | {key: x for key, x in leaves if isinstance(x, np.ndarray)}
        written = [key for key, old in arrays.items() if not same(old, now[key])]
        refilled = [key for key in graph.holders if graph.has_changed(key, now[key], copies)]
        self.changed = {*written, *refilled}
        self.writes = []
        for key in written:
            if is_float(now[key]) and graph.access[key] is Access.OPEN:
                where = arrays[key] != now[key]
                self.writes.append((graph.objects[key], where, now[key][where]))
        held = {
            key: graph.holders[key].contents(now[key])
            for key in refilled
            if graph.access[key] is Access.OPEN and graph.holders[key].is_mutable
        }
        self.cached = [
            (graph.objects[key], name, value)
            for key, contents in held.items()
            for name, value in contents.items()
            if name not in graph.contents[key] and _is_cached(graph.objects[key], name, value)
        ]
        known = {*graph.objects, *self._originals}
        known.update(id(value) for key in held for value in graph.contents[key].values())
        self._stored = Graph(held, is_float, known)
        self.floats = self._stored.leaves

    def store(self, floats: Iterable[Any]) -> None:
        """Give the original objects their new contents, with these in place of `floats`."""
        graph, originals = self._graph, self._originals
        for key, contents in Copier(self._stored)(floats)[0].items():
            restored = {name: originals.get(id(value), value) for name, value in contents.items()}
            graph.holders[key].fill(graph.objects[key], restored)


def _is_cached(owner: Any, name: Any, value: Any) -> bool:
    if type(name) is not str or not is_float(value):
        return False
    return type(inspect.getattr_static(type(owner), name, None)) is functools.cached_property


def is_float(value: Any) -> bool:
    """Tell a plain number or array that could carry a gradient."""
    if type(value) is np.ndarray:
        return bool(value.dtype.kind in "fc")
    return issubclass(type(value), float | complex | np.inexact)
