"""What a device adapter, an engine or a layer needs, and a program that uses them does not."""

from ._activations import Activation, activations
from ._checks import checked_float, deferred_checks, require, take_checks
from ._interrupts import uninterrupted
from ._kernels import Kernel
from ._loading import loading_lock
from ._mapped import blocks_of, is_mapped
from ._mixing import mixed_devices_error
from ._narrow import bfloat16, convert, is_half
from ._placement import Device, register_device
from ._plugins import load_plugins
from ._seeds import Seeds, next_seed

__all__ = [
    "Activation",
    "Device",
    "Kernel",
    "Seeds",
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
    "next_seed",
    "register_device",
    "require",
    "take_checks",
    "uninterrupted",
]
