"""Where an array lives, its precision, and which kernel serves it."""

from ._kernels import Kernel, implements, kernel, portable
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
    "cpu",
    "device_of",
    "f16",
    "f32",
    "f64",
    "gpu",
    "implements",
    "kernel",
    "load_plugins",
    "portable",
    "register_device",
    "rewrap",
    "to",
    "unwrap",
]
