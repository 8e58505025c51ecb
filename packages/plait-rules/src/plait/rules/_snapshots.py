"""Copies of constants, so that changing one after its use cannot change a gradient."""

from types import FunctionType
from typing import Any

import numpy as np

from plait import functors

from ._context import level_of

_IMMUTABLE = frozenset(
    {int, float, bool, complex, str, slice, type, type(None), type(...), FunctionType}
    | {np.float64, np.float32, np.int64}
)
_SMALL = 4096  # Bytes. Below this, a copy is cheaper than a comparison.


class Snapshots:
    """Copies for one gradient call. A large array that does not change is held once."""

    __slots__ = ("_last",)

    def __init__(self) -> None:
        self._last: dict[Any, Any] = {}

    def of(self, value: Any) -> Any:
        """Give a leaf or tree whose contents later writes to ``value`` do not reach."""
        cls = type(value)
        if cls in _IMMUTABLE:
            return value
        if cls is np.ndarray:
            return value.copy("K") if value.nbytes < _SMALL else self._of_large(value)
        if cls is tuple:
            return tuple([self.of(item) for item in value])
        if functors.is_array(value):
            return np.copy(value, subok=True) if isinstance(value, np.ndarray) else np.copy(value)
        flat = functors.flatten(value)
        if len(flat.leaves) == 1 and flat.leaves[0] is value:
            return value
        return flat.rebuild([self.of(leaf) for leaf in flat.leaves])

    def _of_large(self, array: Any) -> Any:
        owner = array if array.base is None else array.base
        key = id(owner), array.shape, array.strides, array.dtype
        last = self._last.get(key)
        if last is None or not _same_bytes(last, array):
            last = self._last[key] = array.copy(order="K")
        return last


def _same_bytes(a: Any, b: Any) -> bool:
    if a.dtype.kind == "f" and a.itemsize <= 8:  # So that NaN equals NaN, and -0.0 is not 0.0.
        a, b = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    return bool(a.flat[0] == b.flat[0] and (a == b).all())
