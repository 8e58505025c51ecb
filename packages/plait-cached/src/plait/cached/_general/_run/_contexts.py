"""The ``with`` statement."""

from typing import Any

import numpy as np

from ._iteration import unpack
from ._special import MISSING, find, python_method


class context:
    """A context manager whose methods run derived. ``shape`` is how its value is unpacked."""

    def __init__(self, manager: Any, shape: Any = None) -> None:
        enter, leave = find(type(manager), "__enter__"), find(type(manager), "__exit__")
        if enter is MISSING or leave is MISSING:
            name = type(manager).__name__
            raise TypeError(f"{name!r} object does not support the context manager protocol")
        self._manager, self._shape = manager, shape

    def __enter__(self) -> Any:
        value = self._method("__enter__")()
        return value if self._shape is None else unpack(value, self._shape)

    def __exit__(self, *error: Any) -> Any:
        return self._method("__exit__")(*error)

    def _method(self, name: str) -> Any:
        """`np.errstate` only sets flags, and to search all that its token holds would be slow."""
        derived = None if type(self._manager) is np.errstate else python_method(self._manager, name)
        return derived or getattr(self._manager, name)
