"""Functions that only look at values, which no engine need follow."""

from collections.abc import Iterable
from typing import TypeVar

from ._types import Function

F = TypeVar("F", bound=Function)

_passive: set[Function] = set()


def inspection(f: F) -> F:
    """Declare that a function computes no float: it only looks at values, or passes them on.

    An engine that derives functions from their source runs it as written, which is quicker.

    >>> @inspection
    ... def is_square(x):
    ...     return x.ndim == 2 and x.shape[0] == x.shape[1]
    >>> is_inspection(is_square)
    True
    """
    f.__plait_inspection__ = f  # type: ignore[attr-defined]
    return f


def declare_passive(functions: Iterable[Function]) -> None:
    """Declare the same of a library's functions, compiled or not, without touching them."""
    _passive.update(functions)


def is_inspection(f: Function) -> bool:
    """Tell whether this very function, and not one that it wraps, is an `inspection`."""
    try:
        return f in _passive or getattr(f, "__plait_inspection__", None) is f
    except TypeError:  # It cannot be hashed, so was not declared.
        return False
