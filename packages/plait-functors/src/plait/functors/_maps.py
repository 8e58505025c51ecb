"""Mapping over the leaves of a tree, and listing them."""

from collections.abc import Callable
from typing import Any

from ._branches import Branch, places
from ._flattened import Flattened
from ._keypath import KeyPath
from ._walk import IsLeaf


def fmap(f: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """Rebuild a tree with ``f(leaf, *other_leaves)`` in place of each leaf.

    ``f`` sees a tied array once, and its result is tied again. The other trees must have the same
    keys; None may stand for any part of them. ``is_leaf`` stops the walk at the nodes it accepts.

    >>> fmap(lambda a, b: a + b, {"x": 1, "y": [2, 3]}, {"x": 10, "y": [20, 30]})
    {'x': 11, 'y': [22, 33]}
    """
    flat = Flattened(tree, is_leaf)
    return flat.rebuild([f(*row) for row in _rows(flat, others)])


def fmap_with_path(f: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """Like `fmap`, but call ``f(path, leaf, *other_leaves)``.

    >>> fmap_with_path(lambda path, leaf: str(path), {"a": [0, 0]})
    {'a': ['a.0', 'a.1']}
    """
    flat = Flattened(tree, is_leaf)
    rows = zip(flat.paths(), _rows(flat, others), strict=True)
    return flat.rebuild([f(path, *row) for path, row in rows])


def fmapstructure(f: Callable[..., Any], tree: Any, *others: Any, is_leaf: IsLeaf = None) -> Any:
    """Like `fmap`, but give plain containers: whatever has named children becomes a dict.

    >>> from types import SimpleNamespace
    >>> fmapstructure(abs, SimpleNamespace(a=-1, b=(-2, 3)))
    {'a': 1, 'b': (2, 3)}
    """
    flat = Flattened(tree, is_leaf)
    return _plain(flat._root, [f(*row) for row in _rows(flat, others)])


def fleaves(tree: Any, *, is_leaf: IsLeaf = None) -> list[Any]:
    """List the leaves of a tree in order, with a tied array once.

    >>> fleaves({"a": 1.5, "b": ["text", None]})
    [1.5, 'text', None]
    """
    return Flattened(tree, is_leaf).leaves


def fleaves_with_path(tree: Any, *, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """List ``(path, leaf)`` pairs, with a tied array once, under its first path.

    >>> fleaves_with_path({"a": [7]})
    [(KeyPath('a', 0), 7)]
    """
    flat = Flattened(tree, is_leaf)
    return list(zip(flat.paths(), flat.leaves, strict=True))


def fcollect(tree: Any, *, is_leaf: IsLeaf = None) -> list[Any]:
    """List every node and leaf, parents first, with whatever is shared once.

    >>> fcollect({"a": [7]})
    [{'a': [7]}, [7], 7]
    """
    flat = Flattened(tree, is_leaf)
    return [flat.leaves[at] if isinstance(at, int) else at.node for _, at in places(flat._root)]


def trainables(tree: Any) -> list[Any]:
    """List the leaves that train: float and complex arrays and numbers, with a tied array once.

    >>> trainables({"rate": 0.5, "steps": 3, "bias": None})
    [0.5]
    """
    return Flattened(tree).parameters


def _rows(flat: Flattened, others: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    columns = [[found[0] if found else None for found in flat.gather(other)] for other in others]
    return list(zip(flat.leaves, *columns, strict=True))


def _plain(place: Branch | int, leaves: list[Any]) -> Any:
    if isinstance(place, int):
        return leaves[place]
    children = [_plain(child, leaves) for child in place.children]
    if isinstance(place.keys, range):
        return children if isinstance(place.node, list) else tuple(children)
    return dict(zip(place.keys, children, strict=True))
