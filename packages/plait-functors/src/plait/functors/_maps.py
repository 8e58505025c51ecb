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
    ``f`` sees every leaf, settings and None too: for arithmetic on models, use `fmap_trainables`.

    >>> fmap(lambda a, b: a + b, {"x": 1, "y": [2, 3]}, {"x": 10, "y": [20, 30]})
    {'x': 11, 'y': [22, 33]}
    """
    flat = Flattened(tree, is_leaf)
    return flat.rebuild([f(*row) for row in _rows(flat, others)])


def fmap_trainables(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Do arithmetic on models or gradients: like `fmap`, but only for the leaves that train.

    The result shares the first tree's other leaves, such as settings, None and running
    statistics. Each other tree must have one value for each parameter, and no further parameters.

    >>> model = {"weight": 1.0, "bias": None, "steps": 3}
    >>> fmap_trainables(lambda w, g: w - 0.5 * g, model, {**model, "weight": 4.0, "steps": None})
    {'weight': -1.0, 'bias': None, 'steps': 3}
    """
    flat = Flattened(tree)
    columns = [_partners(flat, other, number) for number, other in enumerate(others, 2)]
    return flat.with_parameters([f(*row) for row in zip(flat.parameters, *columns, strict=True)])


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


def _partners(flat: Flattened, other: Any, number: int) -> list[Any]:
    """List what another tree has for each parameter, or raise if they do not pair off."""
    found = flat.gather(other)
    partners = []
    for at in flat.trainable:
        if len(found[at]) != 1:
            fault = "different values, where it is tied" if found[at] else "None"
            raise ValueError(
                f"Tree 1 has a parameter at {flat.paths()[at].describe()}, and tree {number} has "
                f"{fault}. Pass models and gradients with the same parameters and ties."
            )
        partners.append(found[at][0])
    theirs = Flattened(other)
    if len(theirs.trainable) > len(partners):
        ours = dict(zip(flat.paths(), flat.leaves, strict=True))
        for path in theirs.parameter_paths():
            if path in ours and ours[path] is None:
                raise ValueError(
                    f"Tree {number} has a parameter at {path.describe()}, and tree 1 has None. "
                    "Pass models and gradients with the same parameters and ties."
                )
    return partners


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
