"""Making sure that what reaches machine code is what it expects."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from plait import devices, jit
from plait.devices.extend import convert, is_half

from .._runtime._buffers import FLOAT, empty
from .._runtime._buffers import Array as Array

Function = TypeVar("Function", bound=Callable[..., Any])
Sizes = tuple[int, ...]

Floats = Annotated[Array, "row-major"]
"""An array of float32 that is not empty. The implementation gets it contiguous and aligned."""
Matrix = Annotated[Array, "either order"]
"""Like `Floats`, but a transposed matrix is not copied."""
Statistics = Annotated[Array, "in single precision"]
"""Like `Floats`, but it may be float32 where the other arrays are float16."""
Integers = Annotated[Array, "integers"]
"""An array of integers that is not empty. The implementation gets it as contiguous int64."""

HALF = np.dtype(np.float16)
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
    Statistics: as_floats,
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
        if (converted := {x}_convert({x})) is NotImplemented:
            return widening({names}) if getattr({x}, "itemsize", 0) == 2 else NotImplemented
        {x} = converted
"""


def serves(name: str, *, statistics: Sizes = ()) -> Callable[[Function], Function]:
    """Register an implementation, which is called only with arrays that are as annotated.

    It serves 16-bit floats too, by way of float32. ``statistics`` has the places of the results
    that then stay in float32.
    """

    def register(implementation: Function) -> Function:
        if _can_compile():
            devices.implements(name, device="cpu")(_guarded(implementation, statistics))
        return implementation

    return register


def _in_single_precision(
    guarded: Callable[..., Any], hints: list[Any], statistics: Sizes, *args: Any
) -> Any:
    """Serve a call that is all in float16, or one in float32 with some bfloat16 parameters."""
    arrays = {
        at: x
        for at, (x, hint) in enumerate(zip(args, hints, strict=True))
        if hint in _CONVERSIONS and hint != Integers and type(x) is np.ndarray
    }
    dtypes = {x.dtype for at, x in arrays.items() if hints[at] != Statistics}
    halves = {at for at, x in arrays.items() if is_half(x.dtype)}
    if not halves or not (dtypes == {HALF} or (FLOAT in dtypes and HALF not in dtypes)):
        return NotImplemented
    result = guarded(*[convert(x, FLOAT) if at in halves else x for at, x in enumerate(args)])
    if FLOAT in dtypes:
        return result
    if type(result) is tuple:
        return tuple([y if at in statistics else _narrowed(y) for at, y in enumerate(result)])
    return _narrowed(result)


def _narrowed(y: Any) -> Any:
    return convert(y, HALF) if hasattr(y, "dtype") and y.dtype == FLOAT else y


def _guarded(implementation: Callable[..., Any], statistics: Sizes) -> Callable[..., Any]:
    parameters = inspect.signature(implementation).parameters.values()
    hints = {f"x{at}": parameter.annotation for at, parameter in enumerate(parameters)}
    scope: dict[str, Any] = {
        "implementation": implementation,
        "ndarray": np.ndarray,
        "absent": object(),
    }
    checks, names = "", ", ".join(hints)
    for x, hint in hints.items():
        if hint in _CONVERSIONS:
            scope[f"{x}_dtype"] = _INDEX if hint == Integers else FLOAT
            scope[f"{x}_convert"] = _CONVERSIONS[hint]
            optional = f"{x} is None or" * (hint == Floats | None)
            checks += _CHECK.format(x=x, names=names, optional=optional)
    source = _GUARD.format(
        defaults=", ".join(f"{x}=absent" for x in hints),
        last=list(hints)[-1],
        checks=checks,
        names=names,
    )
    exec(compile(source, f"<guard of {implementation.__name__}>", "exec"), scope)
    guarded = scope["guarded"]
    scope["widening"] = functools.partial(
        _in_single_precision, guarded, [*hints.values()], statistics
    )
    return functools.wraps(implementation)(guarded)


def shaped(shape: Sizes, *arrays: Array | None) -> bool:
    """Tell whether every array that is given has this shape."""
    for array in arrays:  # noqa: SIM110 - A generator would take three times as long.
        if array is not None and array.shape != shape:
            return False
    return True
