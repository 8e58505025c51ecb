"""The address of a place in a tree."""

from collections.abc import Hashable
from typing import Self


class KeyPath(tuple[Hashable, ...]):
    """The keys that lead from the root of a tree to one of its nodes or leaves.

    >>> path = KeyPath("layers", 0, "weight")
    >>> str(path), path[-1]
    ('layers.0.weight', 'weight')
    """

    __slots__ = ()

    def __new__(cls, *keys: Hashable) -> Self:
        return super().__new__(cls, keys)

    def __getnewargs__(self) -> tuple[Hashable, ...]:
        return tuple(self)

    def __str__(self) -> str:
        return ".".join(map(str, self))

    def __repr__(self) -> str:
        return f"KeyPath({', '.join(map(repr, self))})"

    def describe(self) -> str:
        """Name the place in a message, where the empty path needs words."""
        return str(self) if self else "the root"
