"""The nodes of a tree that has been taken apart: the paths through them, and building on them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ._keypath import KeyPath
from ._nodes import Keys, Kind


class Branch:
    """A node of a flattened tree. A child is a branch, or an index into the leaves."""

    __slots__ = ("children", "keys", "kind", "node")

    def __init__(self, kind: Kind, node: Any, keys: Keys, children: list["Branch | int"]) -> None:
        self.kind = kind
        self.node = node
        self.keys = keys
        self.children = children


def places(root: Branch | int) -> Iterator[tuple[KeyPath, Branch | int]]:
    """Yield each distinct branch and leaf with the first path to it, parents first."""
    done: set[Branch | int] = set()
    stack: list[tuple[KeyPath, Branch | int]] = [(KeyPath(), root)]
    while stack:
        path, place = stack.pop()
        if place not in done:
            done.add(place)
            yield path, place
            if isinstance(place, Branch):
                below = [KeyPath(*path, key) for key in place.keys]
                stack.extend(reversed(list(zip(below, place.children, strict=True))))


def path_to(branch: Branch, root: Branch | int) -> KeyPath:
    return next(path for path, place in places(root) if place is branch)


def list_paths(place: Branch | int, path: tuple[Hashable, ...], found: list[list[KeyPath]]) -> None:
    """Add every path to each leaf to that leaf's list in ``found``."""
    if isinstance(place, int):
        found[place].append(KeyPath(*path))
    else:
        for key, child in zip(place.keys, place.children, strict=True):
            list_paths(child, (*path, key), found)


def unshared(place: Branch | int, branches: list[Branch], origins: list[int]) -> Branch | int:
    """Copy a place so that nothing in it occurs twice. ``origins`` gets each leaf's old index."""
    if isinstance(place, int):
        origins.append(place)
        return len(origins) - 1
    branches.append(branch := Branch(place.kind, place.node, place.keys, []))
    branch.children += [unshared(child, branches, origins) for child in place.children]
    return branch


def build(branch: Branch, leaves: Sequence[Any], built: dict[Branch, Any] | None) -> Any:
    """Make a node around new leaves. ``built`` keeps a shared node shared, if the tree has any."""
    if built is not None and branch in built:
        return built[branch]
    children = []
    for child in branch.children:
        children.append(leaves[child] if isinstance(child, int) else build(child, leaves, built))
    node = branch.kind.rebuild(branch.node, branch.keys, children)
    if built is not None:
        built[branch] = node
    return node


def build_untied(
    branch: Branch, leaves: list[Any], later: list[Any], blanks: dict[Branch, Any]
) -> Any:
    """Use up each leaf at its first occurrence, and put its entry in ``later`` at the others.

    A shared node is built twice. The second, kept in ``blanks``, serves for all later occurrences.
    """
    if blanks.get(branch) is not None:
        return blanks[branch]
    children = []
    for child in branch.children:
        if isinstance(child, int):
            children.append(leaves[child])
            leaves[child] = later[child]
        else:
            children.append(build_untied(child, leaves, later, blanks))
    node = branch.kind.rebuild(branch.node, branch.keys, children)
    blanks[branch] = node if branch in blanks else None
    return node
