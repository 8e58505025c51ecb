"""Remembering a fact about each class, at the cost of one look-up in a dict."""

from collections.abc import Callable
from typing import TypeVar

Fact = TypeVar("Fact")

_MOST_CLASSES = 256


class ClassTable(dict[type, Fact]):
    """What a function gives for each class that has been looked up lately.

    Weak keys would slow every walk. So that a class which is defined anew at each step is not kept
    for ever, with all that its methods close over, a full table starts again.
    """

    def __init__(self, find: Callable[[type], Fact]) -> None:
        self._find = find

    def __missing__(self, cls: type) -> Fact:
        if len(self) >= _MOST_CLASSES:
            self.clear()
        fact = self[cls] = self._find(cls)
        return fact
