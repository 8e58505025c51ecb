"""One walk over a tree, which every other function of the package builds on."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ._keypath import KeyPath
from ._leaves import ARRAY, OPAQUE, SORTS, is_inexact
from ._nodes import KINDS, Keys, Kind

IsLeaf = Callable[[Any], bool] | None

_CHILDLESS = frozenset({type(None), str, bool, int})


class Branch:
    """A node of a flattened tree. A child is a branch, or an index into the leaves."""

    __slots__ = ("children", "keys", "kind", "node")

    def __init__(self, kind: Kind, node: Any, keys: Keys, children: list["Branch | int"]) -> None:
        self.kind = kind
        self.node = node
        self.keys = keys
        self.children = children


class Flattened:
    """A tree taken apart once, so that it can be rebuilt around other values. See `flatten`.

    Attributes:
        leaves: Every leaf, in order. A tied array is listed once.
        trainable: The indices in ``leaves`` of those that train.
        parameters: The leaves that train.
    """

    __slots__ = ("_branches", "_is_tied", "_root", "leaves", "parameters", "trainable")

    def __init__(self, tree: Any, is_leaf: IsLeaf = None) -> None:
        self.leaves: list[Any] = []
        self._branches: list[Branch] = []
        self._is_tied = False
        self._root: Branch | int = 0
        kind = KINDS[type(tree)]
        if kind is None or (is_leaf is not None and is_leaf(tree)):
            self.leaves.append(tree)
            self.trainable, self.parameters = ([0], [tree]) if is_inexact(tree) else ([], [])
            return
        try:
            self._root = self._visit(tree, kind, is_leaf, {})
        except _CycleError as cycle:
            raise ValueError(
                f"The tree has a cycle: {KeyPath(*reversed(cycle.keys))} leads back to the "
                f"{type(cycle.node).__name__} that contains it. Remove the reference."
            ) from None
        found: set[int] = set()
        self._find_trainable(self._root, True, found, set())
        self.trainable = sorted(found)
        self.parameters = list(map(self.leaves.__getitem__, self.trainable))

    def _visit(self, node: Any, kind: Kind, is_leaf: IsLeaf, seen: dict[int, Any]) -> Branch:
        """``seen`` has the place of each array and mutable node, or None while inside that node."""
        if kind.has_identity:
            if id(node) in seen:
                earlier: Branch | None = seen[id(node)]
                if earlier is None:
                    raise _CycleError(node)
                self._is_tied = True
                return earlier
            seen[id(node)] = None
        keys, values = kind.children(node)
        leaves = self.leaves
        children: list[Branch | int] = []
        branch = Branch(kind, node, keys, children)
        self._branches.append(branch)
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
            if SORTS[type(value)] == ARRAY or (inner is not None and inner.has_identity):
                index = seen.setdefault(id(value), index)
            if index == len(leaves):
                leaves.append(value)
            else:
                self._is_tied = True
            children.append(index)
        if kind.has_identity:
            seen[id(node)] = branch
        return branch

    def _find_trainable(
        self, branch: Branch, floats: bool, found: set[int], done: set[tuple[Branch, bool]]
    ) -> None:
        if self._is_tied:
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
                path = next(path for path, place in self._places() if place is branch)
                raise ValueError(
                    f"{branch.kind.cls.__name__}.trainable lists {name!r}, but the one at "
                    f"{path.describe()} has only {list(branch.keys)}. Correct the name, or set "
                    "the attribute to None."
                )

    def _places(self) -> Iterator[tuple[KeyPath, Branch | int]]:
        """Yield each distinct node and leaf with the first path to it, parents first."""
        done: set[Branch | int] = set()
        stack: list[tuple[KeyPath, Branch | int]] = [(KeyPath(), self._root)]
        while stack:
            path, place = stack.pop()
            if place not in done:
                done.add(place)
                yield path, place
                if isinstance(place, Branch):
                    below = [KeyPath(*path, key) for key in place.keys]
                    stack.extend(reversed(list(zip(below, place.children, strict=True))))

    def _suspects(self) -> tuple[Sequence[int], Sequence[Branch]]:
        """The leaves and the branches that could, by their classes, hide a parameter."""
        opaque = [
            index
            for index, cls in enumerate(map(type, self.leaves))
            if SORTS[cls] == OPAQUE and cls not in _CHILDLESS
        ]
        irregular = [
            b for b in self._branches if b.kind.may_have_extras or b.kind.cached_properties
        ]
        return opaque, irregular

    def paths(self) -> list[KeyPath]:
        """The first path to each of the leaves."""
        return [path for path, place in self._places() if isinstance(place, int)]

    def parameter_paths(self) -> list[KeyPath]:
        """The first path to each of the parameters."""
        paths = self.paths()
        return [paths[index] for index in self.trainable]

    def all_paths(self) -> list[list[KeyPath]]:
        """Every path to each of the leaves: a tied leaf has several."""
        found: list[list[KeyPath]] = [[] for _ in self.leaves]
        _list_paths(self._root, (), found)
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

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        """Make a tree of the same types and ties around one new value for each leaf."""
        if len(leaves) != len(self.leaves):
            raise ValueError(f"The tree has {len(self.leaves)} leaves, and got {len(leaves)}.")
        root = self._root
        if isinstance(root, int):
            return leaves[root]
        return _build(root, leaves, {} if self._is_tied else None)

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
            return _build_untied(self._root, leaves, later, {})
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
            _gather(self._root, other, (), found, None if repeats else set())
        elif other is not None:
            found[0].append(other)
        return found

    def setter(self, index: int) -> Callable[[Any], None] | None:
        """A function that replaces a number in the original tree; None if its parent is frozen."""
        for branch in self._branches:
            if index in branch.children and branch.kind.is_mutable:
                break
        else:
            return None
        key = branch.keys[branch.children.index(index)]
        return lambda value: branch.kind.assign(branch.node, key, value)


class _CycleError(Exception):
    """Collects the path of a cycle while the walk unwinds, so that the walk need not carry it."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.keys: list[Hashable] = []


def _list_paths(
    place: Branch | int, path: tuple[Hashable, ...], found: list[list[KeyPath]]
) -> None:
    if isinstance(place, int):
        found[place].append(KeyPath(*path))
    else:
        for key, child in zip(place.keys, place.children, strict=True):
            _list_paths(child, (*path, key), found)


def _build(branch: Branch, leaves: Sequence[Any], built: dict[Branch, Any] | None) -> Any:
    if built is not None and branch in built:
        return built[branch]
    children = []
    for child in branch.children:
        children.append(leaves[child] if isinstance(child, int) else _build(child, leaves, built))
    node = branch.kind.rebuild(branch.node, branch.keys, children)
    if built is not None:
        built[branch] = node
    return node


def _build_untied(
    branch: Branch, leaves: list[Any], later: list[Any], blanks: dict[Branch, Any]
) -> Any:
    """Use up each leaf at its first occurrence, and put its entry in ``later`` at the others."""
    if blanks.get(branch) is not None:
        return blanks[branch]
    children = []
    for child in branch.children:
        if isinstance(child, int):
            children.append(leaves[child])
            leaves[child] = later[child]
        else:
            children.append(_build_untied(child, leaves, later, blanks))
    node = branch.kind.rebuild(branch.node, branch.keys, children)
    blanks[branch] = node if branch in blanks else None
    return node


def _gather(
    branch: Branch,
    other: Any,
    path: tuple[Hashable, ...],
    found: list[list[Any]],
    done: set[tuple[Branch, int]] | None,
) -> None:
    """Without ``done``, what is tied in both trees is listed as often as it occurs."""
    if other is None:
        return
    if done is not None:
        if (branch, id(other)) in done:
            return
        done.add((branch, id(other)))
    kind = KINDS[type(other)]
    keys, values = kind.children(other) if kind is not None else ((), ())
    if kind is None or keys != branch.keys:
        if kind is None or set(keys) != set(branch.keys):
            theirs = "" if kind is None else f" with keys {list(keys)}"
            raise ValueError(
                f"The trees differ at {KeyPath(*path).describe()}: one has a "
                f"{branch.kind.cls.__name__} with keys {list(branch.keys)}, and the other a "
                f"{type(other).__name__}{theirs}. Pass trees of the same structure."
            )
        by_key = dict(zip(keys, values, strict=True))
        values = [by_key[key] for key in branch.keys]
    for key, child, value in zip(branch.keys, branch.children, values, strict=True):
        if not isinstance(child, int):
            _gather(child, value, (*path, key), found, done)
        elif value is not None:
            earlier = found[child]
            may_be_tied = earlier and done is not None and SORTS[type(value)] == ARRAY
            if not (may_be_tied and any(value is e for e in earlier)):
                earlier.append(value)
