"""The conversions that `Rule.bind` makes of arguments. Their rules are among NumPy's."""

from typing import Any

import numpy as np

from plait import devices, functors

from ._primitive import primitive
from ._types import Array


@primitive
def cast(x: Array, dtype: Any) -> Array:
    """Copy an array or number in another dtype."""
    return x.astype(dtype) if hasattr(x, "astype") else np.dtype(dtype).type(x)


@primitive
def as_array(nested: Any) -> Array:
    """Make an array from nested lists, whose items may need gradients."""
    try:
        return np.array(nested)
    except TypeError:  # Which a device's array raises. Looking for one first would slow the host.
        device = device_among(functors.fleaves(nested))
        if device == "cpu":
            raise
    return _stacked(nested, device)


def _stacked(nested: Any, device: str) -> Array:
    if isinstance(nested, list | tuple):
        return np.stack([_stacked(item, device) for item in nested])
    return devices.to(nested if functors.is_array(nested) else np.array(nested), device)


def device_among(values: Any) -> str:
    """Name the device of the first of these that is not on the host, if there is one."""
    for value in values:
        if functors.is_array(value) and (device := devices.device_of(value)) != "cpu":
            return device
    return "cpu"


def array_among(arguments: Any, nested: Any) -> Array:
    """Make an array from the lists in one argument of a call, on the device of the others."""
    array, device = as_array(nested), device_among(arguments)
    return array if device == "cpu" else devices.to(array, device)
