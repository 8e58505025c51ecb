"""Where an array lives, its precision, and which kernel serves it."""

from ._checks import checked_float, deferred_checks, require
from ._kernels import Kernel, implements, kernel, portable
from ._mixing import mixed_devices_error
from ._placement import Device, DeviceError, cpu, device_of, gpu, register_device, to
from ._plugins import PluginError, load_plugins
from ._precision import astype, f16, f32, f64
from ._wrappers import rewrap, unwrap

__all__ = [
    "Device",
    "DeviceError",
    "Kernel",
    "PluginError",
    "astype",
    "checked_float",
    "cpu",
    "deferred_checks",
    "device_of",
    "f16",
    "f32",
    "f64",
    "gpu",
    "implements",
    "kernel",
    "load_plugins",
    "mixed_devices_error",
    "portable",
    "register_device",
    "require",
    "rewrap",
    "to",
    "unwrap",
]
