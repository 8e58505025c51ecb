"""Making sure that what reaches machine code is what it expects."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from plait import devices

from .._runtime._buffers import FLOAT, empty
from .._runtime._buffers import Array as Array

Function = TypeVar("Function", bound=Callable[..., Any])
Sizes = tuple[int, ...]

Floats = Annotated[Array, "row-major"]
"""An array of float32 that is not empty. The implementation gets it contiguous and aligned."""
Matrix = Annotated[Array, "either order"]
"""Like `Floats`, but a transposed matrix is not copied."""
Integers = Annotated[Array, "integers"]
"""An array of integers that is not empty. The implementation gets it as contiguous int64."""

_ARRAY = np.ndarray
_INDEX = np.dtype(np.int64)
# With this set numba compiles nothing, so the portable kernels must serve.
_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"


def as_floats(x: Any) -> Any:
    """Give `x` as `Floats` describes, or NotImplemented."""
    if type(x) is not np.ndarray or x.dtype != FLOAT or not x.size:
        return NotImplemented
    flags = x.flags
    if flags.c_contiguous and flags.aligned:
        return x
    copy = empty(x.shape)
    copy[...] = x
    return copy


def _as_optional_floats(x: Any) -> Any:
    return None if x is None else as_floats(x)


def _as_matrix(x: Any) -> Any:
    if (
        type(x) is np.ndarray
        and x.ndim == 2
        and x.flags.fnc
        and x.flags.aligned
        and x.dtype == FLOAT
    ):
        return x
    return as_floats(x)


def _as_integers(x: Any) -> Any:
    if type(x) is not np.ndarray or x.dtype.kind not in "iu" or not x.size:
        return NotImplemented
    return x.astype(np.int64, order="C", copy=not x.flags.aligned)


_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {
    Floats: as_floats,
    Floats | None: _as_optional_floats,
    Matrix: _as_matrix,
    Integers: _as_integers,
}


def serves(name: str) -> Callable[[Function], Function]:
    """Register an implementation, which is called only with arrays that are as annotated."""

    def register(implementation: Function) -> Function:
        hints = [p.annotation for p in inspect.signature(implementation).parameters.values()]
        checks = [
            (at, _CONVERSIONS[hint], _INDEX if hint == Integers else FLOAT)
            for at, hint in enumerate(hints)
            if hint in _CONVERSIONS
        ]

        @functools.wraps(implementation)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if keywords or len(arguments) != len(hints):
                return NotImplemented
            for at, convert, dtype in checks:
                x = arguments[at]
                if type(x) is _ARRAY and x.dtype is dtype and x.flags.carray and x.size:
                    continue
                if (converted := convert(x)) is NotImplemented:
                    return NotImplemented
                if converted is not x:
                    arguments = (*arguments[:at], converted, *arguments[at + 1 :])
            return implementation(*arguments)

        if not _DISABLED:
            devices.implements(name, device="cpu")(guarded)
        return implementation

    return register


def shaped(shape: Sizes, *arrays: Array | None) -> bool:
    """Tell whether every array that is given has this shape."""
    for array in arrays:  # noqa: SIM110 - A generator would take three times as long.
        if array is not None and array.shape != shape:
            return False
    return True
