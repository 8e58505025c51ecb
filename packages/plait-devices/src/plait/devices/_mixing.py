"""The error for arrays that meet in one operation, and are on different devices."""

import sys
from types import FrameType
from typing import Any

from plait import functors

from ._placement import DeviceError, array_device
from ._wrappers import unwrap


def mixed_devices_error(operation: str, arguments: dict[str, Any]) -> DeviceError:
    """Name an array on each device: by its path in a running model, or else in ``arguments``.

    >>> import numpy as np
    >>> mixed_devices_error("scale", {"x": np.ones(2)})
    DeviceError('scale needs its arrays on one device, and x is on the cpu. ...')
    """
    paths = _paths_in_running_models()
    leaves = [(path, unwrap(leaf)) for path, leaf in functors.fleaves_with_path(arguments)]
    names: dict[str, Any] = {}
    for path, leaf in sorted(leaves, key=lambda pair: id(pair[1]) not in paths):
        if functors.is_array(leaf):
            names.setdefault(array_device(leaf), paths.get(id(leaf), path))
    places = " while ".join(f"{name} is on the {device}" for device, name in names.items())
    return DeviceError(
        f"{operation} needs its arrays on one device, and {places}. Move the whole model and each "
        "batch with devices.gpu or devices.cpu."
    )


def _paths_in_running_models() -> dict[int, functors.KeyPath]:
    """Look at the call stack, so that calls that succeed pay nothing. The outermost model wins."""
    paths = {}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "__call__":
            for path, leaf in functors.fleaves_with_path(frame.f_locals.get("self")):
                paths[id(unwrap(leaf))] = path
        frame = frame.f_back
    return paths
