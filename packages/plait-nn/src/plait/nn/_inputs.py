"""Checking a layer's input, and bringing it to the layer's dtype."""

import sys
import warnings
import weakref
from typing import Any

import numpy as np

from plait import devices, functors, rules

from ._errors import RangeError, name_layer, running_models, shape_error
from ._types import Array

_warned: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def as_features(layer: Any, x: Any, parameter: Array | None, size: int) -> Array:
    """Give ``x`` as `as_input` does, after checking that its last axis has ``size`` features."""
    x = as_input(layer, x, parameter)
    if x.shape[-1:] != (size,):
        raise shape_error(layer, f"{size} features on the last axis", x)
    return x


def as_input(layer: Any, x: Any, parameter: Array | None = None) -> Array:
    """Give ``x`` as an array with the dtype of one of the layer's parameters.

    For a layer that has none, floats stay as they are and integers become float32.
    """
    if not hasattr(x, "dtype"):
        x = np.asarray(x) if parameter is None else beside(np.asarray(x), parameter)
    if parameter is not None and x.__class__ is not parameter.__class__:
        _check_devices(layer, x, parameter)
    given = x.dtype
    if given.kind == "f" and (parameter is None or given == parameter.dtype):
        return x
    wanted = np.dtype(np.float32) if parameter is None else parameter.dtype
    if given.kind not in "fiub" or wanted.kind != "f":
        raise TypeError(
            f"{name_layer(layer)} works on real numbers with float parameters, and got an input of "
            f"{given} for parameters of {wanted}. Convert them with astype."
        )
    if given.kind == "f" and given.itemsize > wanted.itemsize and _is_first_warning(parameter):
        _warn(
            f"{name_layer(layer)} has {wanted} parameters, so its {given} input is converted. "
            f"Convert the data with devices.astype(x, np.{wanted}), or make the layer with "
            f"dtype=np.{given}."
        )
    return x.astype(wanted)


def _check_devices(layer: Any, x: Array, parameter: Array) -> None:
    if devices.device_of(x) != devices.device_of(parameter):
        arrays = {"its input": x, "its parameter": parameter}
        raise devices.mixed_devices_error(name_layer(layer), arrays)


@rules.non_differentiable
def _is_first_warning(parameter: Array) -> bool:
    """Know a layer by its parameter. For an engine's copies, Python's filter drops the repeats."""
    array = devices.unwrap(parameter)
    is_first = id(array) not in _warned
    _warned[id(array)] = array
    return is_first


@rules.non_differentiable  # So that an engine runs it as written, and its frames can be counted.
def _warn(message: str) -> None:
    """Warn at the user's line, however many of plait's frames lie between."""
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("plait."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def as_indices(layer: Any, indices: Any, name: str, stop: int, like: Array) -> Array:
    """Give integers in ``range(stop)`` as an array on the device of ``like``, or raise."""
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


@rules.non_differentiable
def _check_range(layer: Any, indices: Array, name: str, stop: int) -> None:
    low, high = indices.min(), indices.max()
    # A device's answer comes after the models that give the layer its name have returned.
    models = None if isinstance(indices, np.ndarray) else running_models()

    def error() -> RangeError:
        got = int(low if low < 0 else high)
        return RangeError(
            f"{name_layer(layer, models)} needs {name} from 0 to {stop - 1}, and got {got}."
        )

    devices.require((low >= 0) & (high < stop), error)


def beside(constant: Array, like: Array) -> Array:
    """Give an array on the device of another."""
    device = devices.device_of(like)
    return constant if devices.device_of(constant) == device else devices.to(constant, device)
