"""Which device holds an array, and moving trees between devices."""

from typing import Any, Protocol

import numpy as np

from plait import functors

from ._plugins import load_plugins
from ._wrappers import rewrap, unwrap


class DeviceError(RuntimeError):
    """A device is not available, or arrays that must be together are on different devices."""


class Device(Protocol):
    """What plait needs to know of an array library other than NumPy."""

    def owns(self, x: Any) -> bool:
        """Tell whether ``x`` is one of this device's arrays."""

    def check(self) -> None:
        """Raise a `DeviceError` that says what is missing, if the device cannot be used."""

    def from_host(self, x: Any) -> Any:
        """Copy a NumPy array to the device."""

    def to_host(self, x: Any) -> Any:
        """Copy one of the device's arrays into a NumPy array."""


_devices: dict[str, Device] = {}


def register_device(name: str, device: Device) -> None:
    """Make a device known to `to`, `device_of` and `implements`.

    Call it from a module that an entry point in ``plait.kernels`` names, or from a program, whose
    device then replaces an installed one of that name.
    """
    load_plugins("plait.kernels")
    _devices[name] = device


def array_device(array: Any) -> str:
    """Name the device of one plain array."""
    if not isinstance(array, np.ndarray):
        load_plugins("plait.kernels")
        for name, device in _devices.items():
            if device.owns(array):
                return name
    return "cpu"


def device_of(x: Any) -> str:
    """Name the device that holds an array, or all the arrays of a tree.

    >>> device_of({"weight": np.ones(3)})
    'cpu'
    """
    if functors.is_array(x):
        return array_device(unwrap(x))
    flat = functors.flatten(x)
    first: dict[str, int] = {}
    for index, leaf in enumerate(flat.leaves):
        if functors.is_array(leaf):
            first.setdefault(array_device(unwrap(leaf)), index)
    if len(first) > 1:
        paths = flat.paths()
        places = " and ".join(f"{paths[index]} is on the {name}" for name, index in first.items())
        raise DeviceError(f"{places}. Move the whole tree to one device with devices.to.")
    return next(iter(first), "cpu")


def to(tree: Any, device: str) -> Any:
    """Rebuild a tree with its arrays on a device, keeping ties.

    An array that is there already is shared, not copied. Numbers and None stay as they are.

    >>> to({"weight": np.ones(2), "bias": None}, "cpu")
    {'weight': array([1., 1.]), 'bias': None}
    """
    target = None if device == "cpu" else _available(device)

    def move(leaf: Any) -> Any:
        array = unwrap(leaf)
        if not functors.is_array(array) or (source := array_device(array)) == device:
            return leaf
        if source != "cpu":
            array = _devices[source].to_host(array)
        return rewrap(leaf, array if target is None else target.from_host(array))

    return functors.fmap(move, tree)


def cpu(tree: Any) -> Any:
    """Move a tree's arrays to the host: ``to(tree, "cpu")``.

    >>> cpu([np.ones(2), 3])
    [array([1., 1.]), 3]
    """
    return to(tree, "cpu")


def gpu(tree: Any) -> Any:
    """Move a tree's arrays to the GPU: ``to(tree, "gpu")``. With no GPU, say what is missing."""
    return to(tree, "gpu")


def _available(name: str) -> Device:
    load_plugins("plait.kernels")
    if name not in _devices:
        if name == "gpu":
            raise DeviceError(
                "The GPU adapter is not installed. Install the package plait-gpu, with its extra "
                "cuda12 or cuda13 to match your driver."
            )
        raise DeviceError(f"There is no device {name!r}. Choose from {['cpu', *_devices]}.")
    _devices[name].check()
    return _devices[name]
