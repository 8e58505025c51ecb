"""Recognising a tree of a structure that was met before, which costs much less than walking it.

A training loop flattens a model of one structure at every step. An outline holds classes, keys and
dtypes, and never a node or a leaf, so it keeps no model alive.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ._branches import Branch
from ._flattened import Flattened
from ._leaves import ARRAY, SCALAR, SORTS
from ._nodes import KINDS, Keys, Kind
from ._walk import IsLeaf

_WALKS_PER_OUTLINE = 16  # So that making them costs little where no structure comes again.
_MOST_OUTLINES = 4  # For one class of root.
_MOST_LEAVES = 4096
_PLAIN_KEYS = frozenset({str, int})
_DTYPE = operator.attrgetter("dtype")

Picker = Callable[[Sequence[Any]], Sequence[Any]]


def flatten(tree: Any, is_leaf: IsLeaf = None) -> Flattened:
    """Take a tree apart, for code that must visit or rebuild it more than once.

    >>> flat = flatten({"rate": 0.5, "steps": 3})
    >>> flat.parameters, flat.with_parameters([0.7]), flat.gradient([1.0])
    ([0.5], {'rate': 0.7, 'steps': 3}, {'rate': 1.0, 'steps': None})
    """
    kind = KINDS[type(tree)]
    if kind is None or is_leaf is not None or not kind.has_identity:
        return Flattened(tree, is_leaf)
    for outline in kind.outlines:
        known: Flattened | None = outline.recognise(tree)
        if known is not None:
            return known
    flat = Flattened(tree)
    kind.walks += 1
    if kind.walks % _WALKS_PER_OUTLINE == 0 and _can_be_outlined(flat):
        kind.outlines = (Outline(flat), *kind.outlines)[:_MOST_OUTLINES]
    return flat


def _can_be_outlined(flat: Flattened) -> bool:
    if flat._is_tied or len(flat.leaves) > _MOST_LEAVES:
        return False
    return all(_PLAIN_KEYS.issuperset(map(type, branch.keys)) for branch in flat._branches)


class Outline:
    """All that decides how an untied tree is flattened.

    Nodes and leaves are numbered as *places*, breadth first, so a node's children are adjacent.
    """

    def __init__(self, flat: Flattened) -> None:
        places: list[Branch | int] = [flat._root]
        self.nodes: list[tuple[int, Kind, Keys, slice]] = []
        self.leaf_at: dict[int, int] = {}
        for at, place in enumerate(places):
            if isinstance(place, Branch):
                below = slice(len(places), len(places) + len(place.children))
                self.nodes.append((at, place.kind, place.keys, below))
                places += place.children
            else:
                self.leaf_at[at] = place
        self.upwards = [
            (at, kind, number, below) for number, (at, kind, _, below) in enumerate(self.nodes)
        ][::-1]

        leaves = sorted(self.leaf_at, key=self.leaf_at.__getitem__)
        self.leaves, self.trainable = leaves, flat.trainable.copy()
        self.parameters = [leaves[index] for index in flat.trainable]
        self.pick_leaves, self.pick_parameters = _picker(leaves), _picker(self.parameters)

        values = [p.node if isinstance(p, Branch) else flat.leaves[p] for p in places]
        self.classes = [*map(type, values)]
        sorts = {at: SORTS[self.classes[at]] for at in leaves}
        self.pick_typed = _picker([at for at in leaves if sorts[at] >= SCALAR])
        self.dtypes = [*map(_DTYPE, self.pick_typed(values))]
        mutable = [at for at, kind, _, _ in self.nodes if kind.has_identity]
        self.pick_distinct = _picker(mutable + [at for at in leaves if sorts[at] >= ARRAY])

        self.opaque, irregular = flat._suspects()
        self.is_regular = not irregular
        self.foreign_floats = flat._foreign_floats()

    def recognise(self, tree: Any) -> "Recognised | None":
        """Flatten a tree, if it has this outline."""
        places, all_keys = [tree], []
        for at, kind, keys, _ in self.nodes:
            node = places[at]
            if type(node) is not kind.cls:
                return None
            found, children = kind.children(node)
            if found != keys:
                return None
            all_keys.append(found)  # An equal key, such as True for 1, need not be the same.
            places += children
        if [*map(type, places)] != self.classes:
            return None
        if [*map(_DTYPE, self.pick_typed(places))] != self.dtypes:
            return None
        distinct = self.pick_distinct(places)
        if len({*map(id, distinct)}) != len(distinct):
            return None
        return Recognised(self, places, all_keys)


class Recognised(Flattened):
    """A tree that was flattened by its outline. It has branches only once they are needed."""

    def __init__(self, outline: Outline, places: list[Any], keys: list[Keys]) -> None:
        self._outline, self._values, self._keys = outline, places, keys
        self._is_tied = False
        self.leaves = [*outline.pick_leaves(places)]
        self.parameters = [*outline.pick_parameters(places)]
        self.trainable = outline.trainable.copy()

    @functools.cached_property
    def _root(self) -> Branch:  # type: ignore[override]
        places: list[Any] = [*map(self._outline.leaf_at.get, range(len(self._values)))]
        for at, kind, number, below in self._outline.upwards:
            places[at] = Branch(kind, self._values[at], self._keys[number], places[below])
        root: Branch = places[0]
        return root

    @functools.cached_property
    def _branches(self) -> list[Branch]:  # type: ignore[override]
        branches, stack = [], [self._root]
        while stack:
            branches.append(branch := stack.pop())
            stack += [child for child in reversed(branch.children) if isinstance(child, Branch)]
        return branches

    def _suspects(self) -> tuple[Sequence[int], Sequence[Branch]]:
        return self._outline.opaque, () if self._outline.is_regular else self._branches

    def _foreign_floats(self) -> Sequence[int]:
        return self._outline.foreign_floats

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        if len(leaves) != len(self.leaves):
            return super().rebuild(leaves)  # Which says what is wrong.
        return self._build(self._values.copy(), self._outline.leaves, leaves)

    def with_parameters(self, values: Sequence[Any]) -> Any:
        if len(values) != len(self.trainable):
            return super().with_parameters(values)
        return self._build(self._values.copy(), self._outline.parameters, values)

    def gradient(self, values: Sequence[Any], again: Callable[[Any], Any] | None = None) -> Any:
        if len(values) != len(self.trainable):
            return super().gradient(values)
        return self._build([None] * len(self._values), self._outline.parameters, values)

    def _build(self, places: list[Any], where: list[int], values: Sequence[Any]) -> Any:
        for at, value in zip(where, values):  # noqa: B905  (the callers have compared them)
            places[at] = value
        nodes, keys = self._values, self._keys
        for at, kind, number, below in self._outline.upwards:
            places[at] = kind.rebuild(nodes[at], keys[number], places[below])
        return places[0]


def _picker(indices: list[int]) -> Picker:
    """Make a function that takes some items from a list, without a loop in Python."""
    if len(indices) > 1:
        return operator.itemgetter(*indices)
    return operator.itemgetter(slice(indices[0], indices[0] + 1) if indices else slice(0))
