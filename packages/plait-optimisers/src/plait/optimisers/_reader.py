"""Reading trees of one known structure, at a small part of the cost of walking them."""

from typing import Any

from plait import functors

# How a node's children are reached: as a sequence, as a dict, in its __dict__, or one by one.
_ITEMS, _VALUES, _VARS, _ATTRIBUTES = range(4)


class Reader:
    """Lists all that a tree holds, nodes and leaves, if it has the structure of the first one.

    Attributes:
        leaves: The place of each leaf in those lists, by path.
    """

    def __init__(self, tree: Any) -> None:
        self.leaves: dict[tuple[Any, ...], int] = {}
        self._program: list[tuple[int, Any, int, Any]] = []
        queue: list[tuple[tuple[Any, ...], Any, Any]]
        queue = [((), tree, functors.fmapstructure(lambda _: None, tree))]
        for at, (path, node, outline) in enumerate(queue):
            if outline is None:
                self.leaves[path] = at
                continue
            parts = outline if isinstance(outline, dict) else dict(enumerate(outline))
            access = _access(node, tuple(parts))
            self._program.append((at, type(node), access, tuple(parts)))
            for (key, part), child in zip(parts.items(), _children(node, parts), strict=True):
                queue.append(((*path, key), child, part))

    def read(self, tree: Any) -> list[Any] | None:
        """List the nodes and leaves breadth first, or give None if the structure differs."""
        places = [tree]
        for at, cls, access, keys in self._program:
            node = places[at]
            if type(node) is not cls:
                return None
            if access == _ITEMS:
                if len(node) != len(keys):
                    return None
                places += node
            elif access == _ATTRIBUTES:
                places += [getattr(node, key, None) for key in keys]
            else:
                children = node.__dict__ if access == _VARS else node
                if tuple(children) != keys:
                    return None
                places += children.values()
        return places


def _access(node: Any, keys: tuple[Any, ...]) -> int:
    if isinstance(node, list | tuple):
        return _ITEMS
    if isinstance(node, dict):
        return _VALUES
    return _VARS if tuple(getattr(node, "__dict__", [None])) == keys else _ATTRIBUTES


def _children(node: Any, keys: Any) -> list[Any]:
    if isinstance(node, list | tuple | dict):
        return list(node.values() if isinstance(node, dict) else node)
    return [getattr(node, key) for key in keys]
