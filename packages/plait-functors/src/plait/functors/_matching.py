"""Lining up a second tree, such as a gradient, with one that has been taken apart."""

from collections.abc import Hashable, Sequence
from typing import Any

from ._branches import Branch
from ._keypath import KeyPath
from ._leaves import ARRAY, SORTS
from ._nodes import KINDS


def gather_into(
    found: list[list[Any]],
    branch: Branch,
    other: Any,
    path: tuple[Hashable, ...],
    done: set[tuple[Branch, int]] | None,
) -> None:
    """Add what ``other`` has in the place of each leaf to that leaf's list in ``found``.

    Without ``done``, what is tied in both trees is listed as often as it occurs.
    """
    if other is None:
        return
    if done is not None:
        if (branch, id(other)) in done:
            return
        done.add((branch, id(other)))
    values = _children_like(branch, other, path)
    for key, child, value in zip(branch.keys, branch.children, values, strict=True):
        if not isinstance(child, int):
            gather_into(found, child, value, (*path, key), done)
        elif value is not None:
            earlier = found[child]
            may_be_tied = earlier and done is not None and SORTS[type(value)] == ARRAY
            if not (may_be_tied and any(value is array for array in earlier)):
                earlier.append(value)


def _children_like(branch: Branch, other: Any, path: tuple[Hashable, ...]) -> Sequence[Any]:
    """The children of a node, in the order of a branch that must have the same keys."""
    with_keys = ""
    if (kind := KINDS[type(other)]) is not None:
        keys, values = kind.children(other)
        if keys == branch.keys:
            return values
        if set(keys) == set(branch.keys):
            by_key = dict(zip(keys, values, strict=True))
            return [by_key[key] for key in branch.keys]
        with_keys = f" with keys {list(keys)}"
    raise ValueError(
        f"The trees differ at {KeyPath(*path).describe()}: one has a {branch.kind.cls.__name__} "
        f"with keys {list(branch.keys)}, and the other a {type(other).__name__}{with_keys}. Pass "
        "trees of the same structure."
    )
