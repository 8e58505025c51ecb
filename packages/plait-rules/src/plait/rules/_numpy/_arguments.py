"""Reading NumPy's arguments, which may be arrays of any device, wrappers or Python numbers."""

import inspect
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from plait import devices

from .._conversions import as_array
from .._cotangents import conform
from .._define import non_differentiable
from .._types import Array, Axis, Shape

# NumPy's own mark for an argument that was left out, which its functions pass on to each other.
UNSET: Any = inspect.signature(np.sum).parameters["initial"].default


def given(**keywords: Any) -> dict[str, Any]:
    """Keep the keywords that the caller passed. CuPy refuses some even at their defaults."""
    return {name: value for name, value in keywords.items() if value is not UNSET}


def shape_of(x: Array) -> Shape:
    return getattr(x, "shape", ())


def dtype_of(x: Array) -> np.dtype[Any]:
    return x.dtype if hasattr(x, "dtype") else np.result_type(x)


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c" if hasattr(x, "dtype") else isinstance(x, complex)


def conj(x: Array) -> Array:
    """The complex conjugate, which for a real array is not a copy."""
    return np.conjugate(x) if is_complex(x) else x


def real(x: Array) -> Array:
    return np.real(x) if is_complex(x) else x


def as_read_in(dtype: Any, x: Array) -> Array:
    """What a reduction with that ``dtype=`` sees of ``x``: a real one drops imaginary parts."""
    return np.real(x) if dtype is not None and np.dtype(dtype).kind != "c" else x


def real_dtype(x: Array) -> np.dtype[Any]:
    """The dtype for counts and weights that must not raise the precision of ``x``."""
    return np.finfo(np.result_type(dtype_of(x), 1.0)).dtype


def ensure_array(x: Any) -> Array:
    """Make an array of a list or a Python number, and leave anything with a shape as it is."""
    return x if hasattr(x, "shape") else as_array(x)


def arrays_in(sequence: Any) -> list[Array]:
    """Make an array of each item that is a list. Numbers stay, so that they adapt to a dtype."""
    return [as_array(item) if isinstance(item, list | tuple | range) else item for item in sequence]


def axes_of(axis: Axis, ndim: int) -> tuple[int, ...]:
    """The axes that a reduction removes, counted from the front."""
    if axis is None or ndim == 0:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return normalize_axis_tuple(axis, ndim)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies ``index`` to one axis, which may be negative."""
    if axis < 0:
        return (..., index, *[slice(None)] * (-1 - axis))
    return (*[slice(None)] * axis, index)


def lying_along(vector: Array, axis: int, ndim: int) -> Array:
    """Reshape a vector so that it broadcasts along one axis of an array."""
    return np.reshape(vector, (-1, *[1] * (ndim - 1 - axis % ndim)))


def sum_leading(x: Array, ndim: int) -> Array:
    """Sum the axes that broadcasting put in front of the last ``ndim``."""
    return conform(x, x.shape[x.ndim - ndim :], x.dtype) if x.ndim > ndim else x


def beside(x: Array, constant: Any) -> Array:
    """Put a NumPy array on the device that holds ``x``."""
    if isinstance(x, (np.ndarray, np.generic, float)):
        return constant
    device = devices.device_of(x)
    return constant if device == "cpu" else devices.to(constant, device)


def range_beside(x: Array, size: int) -> Array:
    """Make ``np.arange(size)`` on the device that holds ``x``, with no copy from the host."""
    if isinstance(x, (np.ndarray, np.generic, float)) or devices.device_of(x) == "cpu":
        return np.arange(size)
    return _range_like(x, size)


@non_differentiable
def _range_like(x: Array, size: int) -> Array:
    return np.arange(size, like=devices.unwrap(x))


def outline(shape: Shape) -> Array:
    """An array that has a shape and no contents, on which NumPy can check arguments."""
    return np.empty(shape, dtype=[])
