"""Copies of constants, so that changing one after its use cannot change a gradient."""

import array
import copy
from collections import deque
from types import FunctionType
from typing import Any

import numpy as np

from plait import functors

from ._loans import current_loans

_IMMUTABLE = frozenset(
    {int, float, bool, complex, str, type, type(None), type(...), FunctionType}
    | {np.float64, np.float32, np.int64}
)
_BUFFERS = frozenset({array.array, bytearray, deque})
_SMALL = 4096  # Bytes. Below this, a copy is cheaper than a comparison.
_DISCRETE = frozenset({int, bool, str, type(None)})


class Snapshots:
    """Copies for one gradient call. A large array that does not change is held once."""

    __slots__ = ("_last", "_loans")

    def __init__(self) -> None:
        self._last: dict[Any, Any] = {}
        self._loans = current_loans.get()

    def of_operand(self, value: Any) -> Any:
        """Like `of`, for one of plait's own rules, which may keep an array that `lending` has."""
        return value if self._loans is not None and self._loans.lend(value) else self.of(value)

    def is_lent(self, owner: Any) -> bool:
        """Tell whether a rule has been given the program's own array, and so might return it."""
        return self._loans is not None and self._loans.has_lent(owner)

    def of(self, value: Any) -> Any:
        """Give a leaf or tree whose contents later writes to ``value`` do not reach."""
        cls = type(value)
        if cls in _IMMUTABLE:
            return value
        if cls is np.ndarray:
            return value.copy("K") if value.nbytes < _SMALL else self._of_large(value)
        if cls is slice:  # A bound may be an array of rank 0.
            start, stop, step = value.start, value.stop, value.step
            if type(start) in _DISCRETE and type(stop) in _DISCRETE and type(step) in _DISCRETE:
                return value
            return slice(self.of(start), self.of(stop), self.of(step))
        if cls is tuple:
            return tuple([self.of(item) for item in value])
        if functors.is_array(value):
            return np.copy(value, subok=True) if isinstance(value, np.ndarray) else np.copy(value)
        if cls in _BUFFERS:
            return copy.copy(value)
        if cls.__module__.startswith("scipy.sparse") and hasattr(value, "nnz"):
            matrix = copy.copy(value)
            vars(matrix).update(self.of(vars(value)))
            return matrix
        flat = functors.flatten(value)
        if len(flat.leaves) == 1 and flat.leaves[0] is value:
            return value
        return flat.rebuild([self.of(leaf) for leaf in flat.leaves])

    def _of_large(self, x: Any) -> Any:
        # A view is often made anew for each use, and others of its shape may come in between.
        place = id(x) if x.base is None else x.__array_interface__["data"]
        key = place, x.shape, x.strides, x.dtype
        last = self._last.get(key)
        if last is None or not _same_bytes(last, x):
            last = self._last[key] = x.copy(order="K")
        return last


def has_own_arithmetic(cls: type) -> bool:
    """Tell whether a plain copy of such an array, as of a masked one, would act otherwise."""
    if not issubclass(cls, np.ndarray):
        return cls.__name__ == "Series"
    names = ("__array_ufunc__", "__array_function__", "__add__", "__mul__")
    return any(getattr(cls, name) is not getattr(np.ndarray, name) for name in names)


def _same_bytes(a: Any, b: Any) -> bool:
    if a.dtype.kind == "f" and a.itemsize <= 8:  # So that NaN equals NaN, and -0.0 is not 0.0.
        a, b = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    return bool(a.flat[0] == b.flat[0] and (a == b).all())
