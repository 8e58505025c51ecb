"""Checks of values that lie on a device, where reading each one would make the host wait."""

import functools
import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

Check = tuple[Any, Callable[[], Exception]]

_pending: ContextVar[list[Check] | None] = ContextVar("pending_checks", default=None)


def require(condition: Any, error: Callable[[], Exception]) -> None:
    """Raise ``error()`` unless a boolean is true: at once, or when `deferred_checks` ends.

    The code in between must not crash on the values that the check would refuse.

    >>> require(np.True_, lambda: ValueError("An id is out of range."))
    """
    pending = _pending.get()
    if pending is not None and not isinstance(condition, bool | np.generic | np.ndarray):
        pending.append((condition, error))
    elif not condition:
        raise error()


def are_checks_deferred() -> bool:
    return _pending.get() is not None


class deferred_checks:
    """A block at whose end all that `require` asked of a device is read, with one wait.

    Every gradient call is such a block. Of nested blocks, only the outermost waits.

    >>> with deferred_checks():
    ...     require(np.True_, lambda: ValueError("An id is out of range."))
    """

    __slots__ = ("_opened",)

    def __enter__(self) -> None:
        self._opened = _pending.set([]) if _pending.get() is None else None

    def __exit__(self, kind: object = None, *_: object) -> None:
        if self._opened is not None:
            try:
                if kind is None and _pending.get():
                    checked_float(0.0)
            finally:
                _pending.reset(self._opened)


def take_checks() -> list[Check]:
    """Remove the deferred checks so far, for the caller to read later: each a boolean and an error.

    >>> with deferred_checks():
    ...     take_checks()
    []
    """
    pending = _pending.get() or []
    checks = pending.copy()
    pending.clear()
    return checks


def checked_float(value: Any) -> float:
    """Give ``float(value)``, and settle the deferred checks so far in the same wait.

    >>> checked_float(np.float32(0.5))
    0.5
    """
    if not _pending.get():
        return float(value)
    checks = take_checks()
    have_passed = functools.reduce(operator.and_, [condition for condition, _ in checks])
    number = float(np.where(have_passed, value, np.nan))
    if math.isnan(number):
        for condition, error in checks:
            if not condition:
                raise error()
    return number
