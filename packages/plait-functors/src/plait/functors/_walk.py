"""The one walk over a tree, which finds its leaves, its ties and what trains."""

from collections.abc import Callable, Hashable
from typing import Any

from ._branches import Branch, path_to
from ._keypath import KeyPath
from ._leaves import ARRAY, SORTS, is_inexact
from ._nodes import KINDS, Kind

IsLeaf = Callable[[Any], bool] | None


class Walk:
    """All that is found below a node.

    Attributes:
        branches: Each distinct node, parents first.
        leaves: Each distinct leaf.
        trainable: The indices in ``leaves`` of those that train.
        is_tied: Whether any array or mutable node was met twice.
    """

    __slots__ = ("branches", "is_tied", "leaves", "root", "trainable")

    def __init__(self, node: Any, kind: Kind, is_leaf: IsLeaf) -> None:
        self.branches: list[Branch] = []
        self.leaves: list[Any] = []
        self.is_tied = False
        try:
            self.root = self._visit(node, kind, is_leaf, {})
        except _CycleError as cycle:
            raise ValueError(
                f"The tree has a cycle: {KeyPath(*reversed(cycle.keys))} leads back to the "
                f"{type(cycle.node).__name__} that contains it. Remove the reference."
            ) from None
        found: set[int] = set()
        self._find_trainable(self.root, True, found, set())
        self.trainable = sorted(found)

    def _visit(self, node: Any, kind: Kind, is_leaf: IsLeaf, seen: dict[int, Any]) -> Branch:
        """``seen`` has the place of each array and mutable node, or None while inside that node."""
        if kind.has_identity:
            if id(node) in seen:
                earlier: Branch | None = seen[id(node)]
                if earlier is None:
                    raise _CycleError(node)
                self.is_tied = True
                return earlier
            seen[id(node)] = None
        keys, values = kind.children(node)
        leaves = self.leaves
        children: list[Branch | int] = []
        branch = Branch(kind, node, keys, children)
        self.branches.append(branch)
        for value in values:
            inner = KINDS[type(value)]
            if inner is not None and not (is_leaf is not None and is_leaf(value)):
                try:
                    children.append(self._visit(value, inner, is_leaf, seen))
                except _CycleError as cycle:
                    cycle.keys.append(keys[len(children)])
                    raise
                continue
            index = len(leaves)
            if SORTS[type(value)] >= ARRAY or (inner is not None and inner.has_identity):
                index = seen.setdefault(id(value), index)
            if index == len(leaves):
                leaves.append(value)
            else:
                self.is_tied = True
            children.append(index)
        if kind.has_identity:
            seen[id(node)] = branch
        return branch

    def _find_trainable(
        self, branch: Branch, floats: bool, found: set[int], done: set[tuple[Branch, bool]]
    ) -> None:
        """``floats`` tells whether Python floats train here, or are settings."""
        if self.is_tied:
            if (branch, floats) in done:
                return
            done.add((branch, floats))
        floats = floats and branch.kind.trains_floats
        leaves, children, names = self.leaves, branch.children, branch.kind.trainable
        if names is not None:
            self._check_names(branch, names)
            children = [c for key, c in zip(branch.keys, children, strict=True) if key in names]
        for child in children:
            if isinstance(child, Branch):
                self._find_trainable(child, floats, found, done)
            elif SORTS[type(leaf := leaves[child])] and is_inexact(leaf, floats or bool(names)):
                found.add(child)

    def _check_names(self, branch: Branch, names: tuple[str, ...]) -> None:
        for name in names:
            if name not in branch.keys:
                path = path_to(branch, self.root)
                raise ValueError(
                    f"{branch.kind.cls.__name__}.trainable lists {name!r}, but the one at "
                    f"{path.describe()} has only {list(branch.keys)}. Correct the name, or set "
                    "the attribute to None."
                )


class _CycleError(Exception):
    """Collects the path of a cycle while the walk unwinds, so that the walk need not carry it."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.keys: list[Hashable] = []
