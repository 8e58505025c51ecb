"""Making sure that what reaches machine code is what it expects."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from plait import devices, jit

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

_INDEX = np.dtype(np.int64)


def _can_compile() -> bool:
    """Where numba is turned off, or machine code cannot read arrays, the portable kernels serve."""
    try:
        jit.array_layout()
    except jit.UnsupportedError:
        return False
    return os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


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
    Floats | None: as_floats,
    Matrix: _as_matrix,
    Integers: _as_integers,
}

# A small model's step is mostly calls of kernels, and a loop over the arguments would take longer
# than the arithmetic. So each implementation gets a guard with its checks written out.
_GUARD = """
def guarded({defaults}, /, *extra, **keywords):
    if extra or keywords or {last} is absent:
        return NotImplemented
{checks}
    return implementation({names})
"""
_CHECK = """
    if not ({optional} type({x}) is ndarray and {x}.dtype is {x}_dtype
            and {x}.flags.carray and {x}.size):
        if ({x} := {x}_convert({x})) is NotImplemented:
            return NotImplemented
"""


def serves(name: str) -> Callable[[Function], Function]:
    """Register an implementation, which is called only with arrays that are as annotated."""

    def register(implementation: Function) -> Function:
        if _can_compile():
            devices.implements(name, device="cpu")(_guarded(implementation))
        return implementation

    return register


def _guarded(implementation: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(implementation).parameters.values()
    hints = {f"x{at}": parameter.annotation for at, parameter in enumerate(parameters)}
    scope: dict[str, Any] = {
        "implementation": implementation,
        "ndarray": np.ndarray,
        "absent": object(),
    }
    checks = ""
    for x, hint in hints.items():
        if hint in _CONVERSIONS:
            scope[f"{x}_dtype"] = _INDEX if hint == Integers else FLOAT
            scope[f"{x}_convert"] = _CONVERSIONS[hint]
            checks += _CHECK.format(x=x, optional=f"{x} is None or" * (hint == Floats | None))
    source = _GUARD.format(
        defaults=", ".join(f"{x}=absent" for x in hints),
        last=list(hints)[-1],
        checks=checks,
        names=", ".join(hints),
    )
    exec(compile(source, f"<guard of {implementation.__name__}>", "exec"), scope)
    return functools.wraps(implementation)(scope["guarded"])


def shaped(shape: Sizes, *arrays: Array | None) -> bool:
    """Tell whether every array that is given has this shape."""
    for array in arrays:  # noqa: SIM110 - A generator would take three times as long.
        if array is not None and array.shape != shape:
            return False
    return True
