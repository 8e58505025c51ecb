"""The forms in which rules see parameters: real arrays of at least single precision."""

from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.extend import convert, is_half

from ._rule import Array, is_recording

# For code that writes in place. Under np.seterr(all="raise"), or with warnings as errors, an
# overflow or underflow in one parameter would otherwise leave only the earlier ones stepped.
quietly = np.errstate(all="ignore")


def bare(leaf: Any) -> Any:
    """Unwrap a wrapper only: `devices.unwrap` would stop the gradient of a plain array too."""
    return devices.unwrap(leaf) if hasattr(type(leaf), "__plait_unwrap__") else leaf


def as_array(leaf: Any) -> Array:
    """The array inside a wrapper, or a new array of no dimensions for a number."""
    array = bare(leaf)
    return array if functors.is_array(array) else np.array(array)


def as_leaf(like: Any, array: Array) -> Any:
    """Undo `as_array`."""
    if is_recording(array):
        return array
    original = bare(like)
    if not functors.is_array(original):
        array = type(original)(array[()])
    elif isinstance(array, np.generic):
        array = np.array(array)
    return devices.rewrap(like, array)


def zeros_like(like: Array) -> Array:
    """Zeros that take no memory until they are written, as a frozen parameter's never are."""
    if type(like) is np.ndarray and (like.flags.c_contiguous or like.flags.f_contiguous):
        return np.zeros(like.shape, like.dtype, "C" if like.flags.c_contiguous else "F")
    return np.zeros_like(like)


def working_dtype(x: Array) -> np.dtype[Any]:
    """In half precision, ``eps`` and most squared gradients would underflow to zero."""
    dtype: np.dtype[Any] = np.dtype(np.float32) if is_half(x.dtype) else np.finfo(x.dtype).dtype
    return dtype


def widen(value: Array, x: Array) -> Array:
    """Put a parameter ``x``, or its gradient, in working form. A complex number becomes a pair."""
    if x.dtype.kind == "c":
        value = np.stack([np.real(value), np.imag(value)], axis=-1)
    dtype = working_dtype(x)
    return value if value.dtype == dtype else convert(value, dtype)


def narrow(change: Array, x: Array) -> Array:
    """Make a change in working form into one that can be subtracted from ``x``."""
    return change[..., 0] + 1j * change[..., 1] if x.dtype.kind == "c" else change
