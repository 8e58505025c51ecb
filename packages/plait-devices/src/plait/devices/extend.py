"""What a device adapter, an engine or a layer needs, and a program that uses them does not."""

from ._activations import Activation, activations
from ._checks import checked_float, deferred_checks, require
from ._interrupts import uninterrupted
from ._kernels import Kernel
from ._loading import loading_lock
from ._mapped import blocks_of, is_mapped
from ._mixing import mixed_devices_error
from ._narrow import bfloat16, convert, is_half
from ._placement import Device, register_device
from ._plugins import load_plugins

__all__ = [
    "Activation",
    "Device",
    "Kernel",
    "activations",
    "bfloat16",
    "blocks_of",
    "checked_float",
    "convert",
    "deferred_checks",
    "is_half",
    "is_mapped",
    "load_plugins",
    "loading_lock",
    "mixed_devices_error",
    "register_device",
    "require",
    "uninterrupted",
]
