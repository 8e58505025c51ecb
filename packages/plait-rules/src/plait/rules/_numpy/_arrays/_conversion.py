"""Making arrays from other values, and changing their dtype or layout."""

import enum
import inspect
from typing import Any

import numpy as np

from plait import devices, functors

from ..._context import is_active, level_of
from ..._conversions import as_array, cast
from ..._define import composite, rrule, shortcut_rule
from ..._errors import GradientError, user_line
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function, Pullback
from .._arguments import dtype_of, shape_of
from .._borrowed_slopes import with_derivatives_of


@shortcut_rule(cast)
def cast_rule(x: Array, dtype: Any) -> tuple[Array, Pullback]:
    return cast(x, dtype), lambda dy: (dy, None)


@rrule(np.copy, linear=1)
def copy_rule(a: Array, order: Any = "K", subok: bool = False) -> tuple[Array, Pullback]:
    return np.copy(a, order=order), lambda dy: (dy, None, None)


@rrule(as_array, linear=1)
def as_array_rule(nested: Any) -> tuple[Array, Pullback]:
    layout = layout_of_nested(nested)
    return as_array(nested), lambda dy: (cotangent_of_nested(dy, layout),)


def layout_of_nested(nested: Any) -> Any:
    """Keep the lists and tuples, with None in place of each number or array."""
    if not isinstance(nested, list | tuple):
        return None
    return _shaped_like(nested, [layout_of_nested(item) for item in nested])


def cotangent_of_nested(dy: Array, layout: Any) -> Any:
    """Take the cotangent of an array apart, into the lists that the array was made from."""
    if layout is None:
        return dy
    return _shaped_like(
        layout, [cotangent_of_nested(dy[at], item) for at, item in enumerate(layout)]
    )


def _shaped_like(sequence: Any, items: list[Any]) -> Any:
    return type(sequence)._make(items) if hasattr(sequence, "_make") else items


def converted(x: Array, dtype: Any) -> Array:
    """Give ``x`` in a dtype, copying it only to change that. Integers are constants."""
    if dtype is None or (hasattr(x, "dtype") and x.dtype == dtype):
        return x
    kind = np.dtype(dtype).kind
    if kind == "V":
        if functors.is_bfloat16(np.dtype(dtype)):
            return _rounded(converted(x, np.float32), dtype)
        raise _dtype_error(dtype)
    if kind == "O":
        return _as_objects(x)
    if kind in "fc" and dtype_of(x).kind == "O":
        return cast(as_array([_as_number(item) for item in x.flat]), dtype).reshape(x.shape)
    return cast(x if kind in "fc" else stop_gradient(x), dtype)


def _rounded(x: Array, dtype: Any) -> Array:
    """Engines hold a bfloat16 that needs a gradient as a float32 of the same value."""
    rounded = cast(stop_gradient(x), dtype)
    return with_derivatives_of(x, cast(rounded, np.float32)) if is_active(x) else rounded


def _dtype_error(dtype: Any) -> GradientError:
    return GradientError(
        f"{user_line()} converts a value that needs a gradient to the dtype {np.dtype(dtype)}, "
        "which cannot carry one. Use a float or complex dtype, or a list, or wrap the value in "
        "stop_gradient."
    )


def _as_objects(x: Any) -> Array:
    """Make an array of Python's numbers. Only an engine without wrappers can follow those."""
    if any(map(level_of, functors.fleaves(x))):
        raise _dtype_error(object)
    objects = np.empty(np.array(stop_gradient(x), object).shape, object)
    objects[...] = x
    return objects


def _as_number(item: Any) -> Any:
    """What NumPy makes of an object, for an array of floats."""
    if isinstance(item, complex | np.complexfloating):
        return item
    return np.nan if item is None else float(item)


def _has_active_leaf(nested: Any) -> bool:
    return any(map(is_active, functors.fleaves(nested)))


def _has_order(a: Array, order: Any) -> bool:
    flags = devices.unwrap(a).flags
    return bool({"C": flags.c_contiguous, "F": flags.f_contiguous}.get(order, True))


def _is_array(x: Any) -> bool:
    return hasattr(x, "shape") and not isinstance(devices.unwrap(x), np.generic)


@composite(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Array:
    order = (order or "K").upper()
    if isinstance(copy, enum.Enum):  # SciPy passes NumPy's own names for the three choices.
        copy = None if copy.name == "IF_NEEDED" else copy.value
    if _is_array(object):
        result = converted(object, dtype)
    elif dtype is not None and np.dtype(dtype).kind == "O" and _has_active_leaf(object):
        result = _as_objects(object)
    else:
        result = converted(as_array(object), dtype)
    if (copy and result is object) or not _has_order(result, order):
        result = np.copy(result, order=order)
    if copy is False and result is not object:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if result.ndim < ndmin:
        result = np.reshape(result, (1,) * (ndmin - result.ndim) + result.shape)
    return result


@composite(np.asarray)
@composite(np.asanyarray)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    return array(a, dtype, copy=copy, order=order)


@composite(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Array:
    result = asarray(a, dtype, order)
    if not np.all(np.isfinite(result)):
        raise ValueError("array must not contain infs or NaNs")
    return result


@composite(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@composite(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@composite(np.require)
def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Array:
    np.require(np.empty(0), requirements=requirements)  # NumPy checks the names.
    letters = {name[0].upper() for name in requirements or ()}
    order: Any = "F" if "F" in letters else "C" if "C" in letters else "A"
    result = array(a, dtype, copy=None, order=order)
    flags = devices.unwrap(result).flags
    is_fit = all(flags[letter] for letter in letters & set("AWO"))
    return result if is_fit else np.copy(result, order)


@composite(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True, device: Any = None) -> Array:
    return astype_method(x, dtype, copy=copy)


@composite(np.ndarray.astype)
def astype_method(
    a: Array,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Array:
    dtype = np.dtype(dtype)
    if casting != "unsafe":
        stop_gradient(a).astype(dtype, casting=casting)  # NumPy judges the cast.
    result = converted(a, dtype)
    if not _is_array(a):
        return cast(a, dtype) if result is a else result
    if (copy and result is a) or not _has_order(result, order):
        return np.copy(result, order=order)
    return result


def _define_scalar_type(scalar_type: Function) -> None:
    @composite(scalar_type)
    def construct(value: Array = 0) -> Array:
        result = converted(value, scalar_type)
        return result if shape_of(result) else result[()]


for _code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]:
    _define_scalar_type(np.dtype(_code).type)


@composite(np.ndarray.to_device)
def to_device(a: Array, device: Any, *, stream: Any = None) -> Array:
    np.empty(0).to_device(device, stream=stream)  # NumPy accepts only the device it is on.
    return a


@composite(np.ndarray.view)
def view(a: Array, dtype: Any = None, type: Any = None) -> Array:
    if not _is_array(a) and inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        return a  # A scalar stays one.
    keeps_dtype = dtype is None or dtype is np.ndarray or dtype == dtype_of(a)
    if keeps_dtype and type in (None, np.ndarray):
        return a[...]
    raise GradientError(
        f"ndarray.view at {user_line()} reads the bytes of a value that needs a gradient as "
        "another type. Use astype, or .real and .imag, or wrap the value in stop_gradient."
    )
