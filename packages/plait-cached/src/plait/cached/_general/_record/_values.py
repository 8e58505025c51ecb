"""The sorts of value that the engine tells apart."""

from collections import deque
from collections.abc import MappingView
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from plait import devices
from plait.ad.engine import has_own_arithmetic
from plait.functors.origins import package_of

_IMMUTABLE_TYPE = 1 << 8
_NUMPY_SCALARS = {np.dtype(code).type for code in "?" + np.typecodes["AllInteger"]}
INEXACT_SCALARS = frozenset({float, complex, *[np.dtype(c).type for c in np.typecodes["AllFloat"]]})
SCALARS: frozenset[Any] = frozenset({int, bool, *_NUMPY_SCALARS, *INEXACT_SCALARS})

# The types that the fast paths serve. Subclasses and other devices' arrays take the general ones.
NUMERIC = frozenset({np.ndarray, *SCALARS})

# Nothing active can be, or be reached through, a value of these types.
INERT: frozenset[Any] = (SCALARS - INEXACT_SCALARS) | {
    *(str, bytes, range, type(None), type(...), type(NotImplemented)),
    *(CodeType, FrameType, ModuleType, np.random.Generator),
    *[type(np.dtype(code)) for code in np.typecodes["All"]],
}

_WINDOWS = frozenset({memoryview, np.nditer, np.broadcast})

# What a subclass of ndarray cannot replace without changing values.
_OPERATIONS = frozenset(vars(np.ndarray)) - {
    *("__new__", "__doc__", "__module__", "__hash__", "__repr__", "__str__", "__format__"),
    *("__array_finalize__", "__array_priority__", "__reduce__", "__reduce_ex__", "__setstate__"),
}


class _ArrayTypes(dict[type, bool]):
    def __missing__(self, cls: type) -> bool:
        has_memory = all(hasattr(cls, name) for name in ("base", "dtype", "strides", "__setitem__"))
        found = has_memory and not hasattr(cls, "__plait_unwrap__")
        if len(self) > _MOST_CLASSES:  # A program may make classes without end.
            self.clear()
        if "<locals>" not in cls.__qualname__:  # Its methods would keep their closures alive.
            self[cls] = found
        return found


_MOST_CLASSES = 1000
_ARRAY_TYPES = _ArrayTypes()


def is_array(x: Any) -> bool:
    """Tell whether a value is an array of any device, and not a wrapper, table or the like."""
    return _ARRAY_TYPES[type(x)]


def is_on_device(x: Any) -> bool:
    """Tell whether a value is a device's array, which means what NumPy's does, however written."""
    return _ARRAY_TYPES[type(x)] and not isinstance(x, np.ndarray) and devices.device_of(x) != "cpu"


def is_masked(x: Any) -> bool:
    """Tell whether a value is one of NumPy's masked arrays, without importing their module."""
    has_the_name = type(x).__name__ in ("MaskedArray", "MaskedConstant")
    return has_the_name and isinstance(x, np.ma.MaskedArray)


def unmasked(x: Any) -> Any:
    """The data of a masked array, as a view. Any other value is given back."""
    return np.ndarray.view(x, np.ndarray) if is_masked(x) else x


def changes_numpy(array: Any) -> bool:
    """Tell whether an array's class changes what NumPy does, so that the rules do not hold."""
    cls = type(array)
    return cls is not np.ndarray and (has_own_arithmetic(cls) or bool(overridden_by(array)))


def overridden_by(array: Any) -> set[str]:
    """The operations of ``ndarray`` that an array's class, from outside NumPy, has replaced."""
    if not isinstance(array, np.ndarray):
        return set()
    classes = type(array).__mro__[: type(array).__mro__.index(np.ndarray)]
    foreign = [cls for cls in classes if package_of(cls.__module__) != "numpy"]
    return {name for cls in foreign for name in _OPERATIONS.intersection(vars(cls))}


def is_raw_memory(x: Any) -> bool:
    """Tell whether a value reads or writes an array's memory where the tape cannot see it."""
    cls = type(x)
    return cls in _WINDOWS or any(base.__module__ == "_ctypes" for base in cls.__mro__)


def is_python_class(cls: type) -> bool:
    """Tell whether a class can have methods written in Python: it is not sealed, as C's are."""
    return not cls.__flags__ & _IMMUTABLE_TYPE


def behind_proxy(proxy: Any) -> Any:
    """The object that a ``weakref.proxy`` stands for, or None if that has gone."""
    try:
        return proxy.__sizeof__.__self__
    except ReferenceError:
        return None


def is_wrapper(x: Any) -> bool:
    """Tell whether a value is another engine's wrapper around an array."""
    return hasattr(type(x), "__plait_unwrap__")


def is_numeric(x: Any) -> bool:
    """Tell whether a value is a number or an array."""
    return type(x) in NUMERIC or _ARRAY_TYPES[type(x)]


def is_number_class(cls: type) -> bool:
    """Tell whether a compiled class is one of numbers or arrays."""
    return (hasattr(cls, "strides") and hasattr(cls, "base")) or cls in (int, float, complex)


def is_container(x: Any) -> bool:
    """Tell whether a value's compiled methods only hold others, and give back the same ones."""
    return isinstance(x, list | tuple | dict | set | frozenset | deque | MappingView)


def is_inexact(x: Any) -> bool:
    """Tell whether a value could carry a gradient."""
    return type(x) in INEXACT_SCALARS or (is_array(x) and x.dtype.kind in "fc")


def duplicate(x: Any) -> Any:
    """An equal number or array that is a new object, since activity goes by identity."""
    return x.copy(order="K") if _ARRAY_TYPES[type(x)] else -(-x)  # noqa: B002
