"""A tree that has been taken apart, which every function of the package builds on."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ._branches import Branch, build, build_untied, list_paths, places, unshared
from ._keypath import KeyPath
from ._leaves import OPAQUE, SORTS, SPARSE, is_foreign_float, is_inexact
from ._matching import gather_into
from ._nodes import KINDS
from ._walk import IsLeaf, Walk

_CHILDLESS = frozenset({type(None), str, bool, int})


class Flattened:
    """A tree taken apart once, so that it can be rebuilt around other values. See `flatten`.

    Attributes:
        leaves: Every leaf, in order. A tied array is listed once.
        trainable: The indices in ``leaves`` of those that train.
        parameters: The leaves that train.
    """

    _root: Branch | int
    _branches: list[Branch]

    def __init__(self, tree: Any, is_leaf: IsLeaf = None) -> None:
        kind = KINDS[type(tree)]
        if kind is None or (is_leaf is not None and is_leaf(tree)):
            self._root, self._branches, self._is_tied = 0, [], False
            self.leaves = [tree]
            self.trainable, self.parameters = ([0], [tree]) if is_inexact(tree) else ([], [])
        else:
            walk = Walk(tree, kind, is_leaf)
            self._root, self._branches, self._is_tied = walk.root, walk.branches, walk.is_tied
            self.leaves, self.trainable = walk.leaves, walk.trainable
            self.parameters = list(map(walk.leaves.__getitem__, walk.trainable))

    def paths(self) -> list[KeyPath]:
        """The first path to each of the leaves."""
        return [path for path, place in places(self._root) if isinstance(place, int)]

    def parameter_paths(self) -> list[KeyPath]:
        """The first path to each of the parameters."""
        paths = self.paths()
        return [paths[index] for index in self.trainable]

    def all_paths(self) -> list[list[KeyPath]]:
        """Every path to each of the leaves: a tied leaf has several."""
        found: list[list[KeyPath]] = [[] for _ in self.leaves]
        list_paths(self._root, (), found)
        return found

    def structure(self) -> tuple[Any, ...]:
        """A hashable value that is equal for trees with the same node types, keys and ties."""
        number = {branch: ~at for at, branch in enumerate(self._branches)}
        return tuple(
            (
                b.kind.cls,
                b.keys,
                tuple([c if isinstance(c, int) else number[c] for c in b.children]),
            )
            for b in self._branches
        )

    def untied(self) -> "Flattened":
        """The same tree, with a tied leaf listed again for each of its places."""
        if not self._is_tied:
            return self
        twin, origins, trainable = object.__new__(Flattened), list[int](), set(self.trainable)
        twin._branches, twin._is_tied = [], False
        twin._root = unshared(self._root, twin._branches, origins)
        twin.leaves = [self.leaves[index] for index in origins]
        twin.trainable = [at for at, index in enumerate(origins) if index in trainable]
        twin.parameters = [twin.leaves[at] for at in twin.trainable]
        return twin

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        """Make a tree of the same types and ties around one new value for each leaf."""
        if len(leaves) != len(self.leaves):
            raise ValueError(f"The tree has {len(self.leaves)} leaves, and got {len(leaves)}.")
        root = self._root
        if isinstance(root, int):
            return leaves[root]
        return build(root, leaves, {} if self._is_tied else None)

    def with_parameters(self, values: Sequence[Any]) -> Any:
        """Make a tree with new parameters, which shares its other leaves with this one."""
        return self.rebuild(self._placed(values, self.leaves.copy()))

    def gradient(self, values: Sequence[Any], again: Callable[[Any], Any] | None = None) -> Any:
        """Make a tree with each value where its parameter first occurs, and None elsewhere.

        With ``again``, the later places of a tied parameter get ``again(value)``.
        """
        leaves = self._placed(values, [None] * len(self.leaves))
        if self._is_tied and isinstance(self._root, Branch):
            later = [None if again is None or leaf is None else again(leaf) for leaf in leaves]
            return build_untied(self._root, leaves, later, {})
        return self.rebuild(leaves)

    def _placed(self, values: Sequence[Any], leaves: list[Any]) -> list[Any]:
        if len(values) != len(self.trainable):
            raise ValueError(
                f"The tree has {len(self.trainable)} parameters, and got {len(values)}."
            )
        for at, index in enumerate(self.trainable):
            leaves[index] = values[at]
        return leaves

    def gather(self, other: Any, *, repeats: bool = False) -> list[list[Any]]:
        """For each leaf, list what another tree holds in the places where that leaf occurs.

        ``other`` must have the same keys, but None may stand for any part of it, and is left out
        of the lists. An array that is tied in ``other`` too is listed once, unless ``repeats``.
        """
        found: list[list[Any]] = [[] for _ in self.leaves]
        if isinstance(self._root, Branch):
            gather_into(found, self._root, other, (), None if repeats else set())
        elif other is not None:
            found[0].append(other)
        return found

    def setter(self, index: int) -> Callable[[Any], None] | None:
        """A function that replaces a number in the original tree; None if its parent is frozen."""
        if index not in self._mutable_parents:
            return None
        branch, key = self._mutable_parents[index]
        return functools.partial(branch.kind.assign, branch.node, key)

    @functools.cached_property
    def _mutable_parents(self) -> dict[Branch | int, tuple[Branch, Hashable]]:
        return {
            child: (branch, key)
            for branch in self._branches
            if branch.kind.is_mutable
            for key, child in zip(branch.keys, branch.children, strict=True)
        }

    def _suspects(self) -> tuple[Sequence[int], Sequence[Branch]]:
        """The leaves and the branches that could, by their classes, hide a parameter."""
        opaque = [
            index
            for index, cls in enumerate(map(type, self.leaves))
            if SORTS[cls] in (OPAQUE, SPARSE) and cls not in _CHILDLESS
        ]
        irregular = [
            b for b in self._branches if b.kind.may_have_extras or b.kind.cached_properties
        ]
        return opaque, irregular

    def _foreign_floats(self) -> Sequence[int]:
        return [index for index, leaf in enumerate(self.leaves) if is_foreign_float(leaf)]
