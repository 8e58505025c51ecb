"""Checking a layer's input, and bringing it to the layer's dtype."""

import warnings
import weakref
from typing import Any

import numpy as np

from plait import devices, functors, rules
from plait.functors.origins import warn_user
from plait.rules.engine import inspection

from ._arrays import working_dtype
from ._errors import RangeError, name_layer, require_of_layer, shape_error
from ._plain import as_plain, is_foreign
from ._types import Array

# A layer is known by its parameter. A gradient call runs on copies, so there it is known by its
# message, which is remembered until warnings.catch_warnings puts other filters in place.
_warned_parameters: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_warned_in_gradients: dict[str, object] = {}


@inspection
def is_ready(x: Any, parameter: Array | None, size: int | None = None) -> bool:
    """Tell at a glance that an input needs no conversion, and would pass every check."""
    if parameter is None:
        fits = functors.is_array(x) and not is_foreign(x) and x.dtype.kind == "f"
    else:
        is_alike = type(x) is type(parameter) or type(x) is type(devices.unwrap(parameter))
        fits = is_alike and (dtype := x.dtype) is parameter.dtype and dtype.kind == "f"
    return fits and (size is None or x.shape[-1:] == (size,))


def as_features(layer: Any, x: Any, parameter: Array | None, size: int) -> Array:
    """Give ``x`` as `as_input` does, after checking that its last axis has ``size`` features."""
    if is_ready(x, parameter, size):
        return x
    x = as_input(layer, x, parameter)
    if x.shape[-1:] != (size,):
        raise shape_error(layer, f"{size} features on the last axis", x)
    return x


def as_input(layer: Any, x: Any, parameter: Array | None = None) -> Array:
    """Give ``x`` as an array with the dtype of one of the layer's parameters.

    For a layer that has none, floats stay as they are and integers become float32.
    """
    if is_ready(x, parameter):
        return x
    if not hasattr(x, "dtype"):  # A list or a table, which is moved to the layer's device.
        x = np.asarray(as_plain(x))
        x = x if parameter is None else beside(x, parameter)
    x = as_plain(x)
    if parameter is not None and x.__class__ is not parameter.__class__:
        _check_devices(layer, x, parameter)
    given = x.dtype
    if given.kind == "f" and (parameter is None or given == parameter.dtype):
        return x
    wanted = np.dtype(np.float32) if parameter is None else working_dtype(parameter)
    if given == wanted and given.kind == "f":
        return x
    if given.kind not in "fiub" or wanted.kind != "f":
        raise TypeError(
            f"{name_layer(layer)} works on real numbers with float parameters, and got an input of "
            f"{given} for parameters of {wanted}. Convert them with astype."
        )
    if given.kind == "f" and given.itemsize > wanted.itemsize:
        _warn_once(layer, parameter, given)
    return x.astype(wanted)


def as_sparse_rows(layer: Any, x: Any, parameter: Array, size: int) -> Any:
    """Do as `as_features` does for a sparse batch, and give it as one matrix in CSR format."""
    if x.shape[-1] != size:
        raise shape_error(layer, f"{size} features on the last axis", x)
    if devices.device_of(parameter) != "cpu":
        raise devices.DeviceError(
            f"{name_layer(layer)} is on the {devices.device_of(parameter)}, and takes a sparse "
            "batch only on the cpu. Move the layer, or convert the batch with toarray()."
        )
    rows = (x if x.ndim == 2 else x.reshape((-1, size))).tocsr()
    values = as_input(layer, rows.data, parameter)
    if values.dtype == np.float16:  # Which SciPy does not multiply.
        values = values.astype(np.float32)
    return type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)


def as_parameter(parameter: Array, x: Array) -> Array:
    """Give a parameter in the dtype of the checked input, whatever has been assigned to it."""
    return parameter.astype(x.dtype) if _has_other_dtype(parameter, x) else parameter


@inspection
def _has_other_dtype(parameter: Array, x: Array) -> bool:
    dtype = getattr(parameter, "dtype", None)
    return dtype is not None and dtype != x.dtype and dtype.kind != "c"


def _check_devices(layer: Any, x: Array, parameter: Array) -> None:
    if devices.device_of(x) != devices.device_of(parameter):
        arrays = {"its input": x, "its parameter": parameter}
        raise devices.extend.mixed_devices_error(name_layer(layer), arrays)


@rules.non_differentiable  # So that an engine runs it as written, and its frames can be counted.
def _warn_once(layer: Any, parameter: Array, given: np.dtype[Any]) -> None:
    """Warn of a conversion at the user's line, however many of plait's frames lie between."""
    array = devices.unwrap(parameter)
    if id(array) in _warned_parameters:
        return
    _warned_parameters[id(array)] = array
    message = (
        f"{name_layer(layer)} has {array.dtype} parameters, so its {given} input is converted. "
        f"Convert the data with devices.astype(x, np.{working_dtype(array)}), or make the layer "
        f"with dtype=np.{given}."
    )
    if _warned_in_gradients.get(message) is warnings.filters:
        return
    warn_user(message)
    if rules.within_gradient():
        _warned_in_gradients[message] = warnings.filters


def as_indices(layer: Any, indices: Any, name: str, stop: int, like: Array) -> Array:
    """Give integers in ``range(stop)`` as an array on the device of ``like``, or raise."""
    indices = as_plain(indices)
    if not functors.is_array(indices):
        indices = np.asarray(indices) if np.size(indices) else np.asarray(indices, np.intp)
    if indices.dtype.kind not in "iu":
        raise TypeError(
            f"{name_layer(layer)} needs integer {name}, and got {indices.dtype}. Convert them with "
            "astype(int)."
        )
    if indices.size:
        _check_range(layer, indices, name, stop)
    return beside(indices, like)


def _check_range(layer: Any, indices: Array, name: str, stop: int) -> None:
    low, high = indices.min(), indices.max()

    def error(named: str) -> RangeError:
        got = int(low if low < 0 else high)
        return RangeError(f"{named} needs {name} from 0 to {stop - 1}, and got {got}.")

    # CuPy may convert a Python integer to the ids' dtype, which may be too narrow for it.
    require_of_layer(layer, (low >= 0) & (high < np.int64(stop)), error)


@rules.non_differentiable
def range_beside(size: int, like: Array) -> Array:
    """Give ``np.arange(size)`` on the device of an array, with no copy from the host."""
    if devices.device_of(like) == "cpu":
        return np.arange(size)
    return np.arange(size, like=devices.unwrap(like))


def beside(constant: Array, like: Array) -> Array:
    """Give an array on the device of another."""
    device = devices.device_of(like)
    return constant if devices.device_of(constant) == device else devices.to(constant, device)
