"""Where an array lives, its precision, and which kernel serves it."""

from . import extend, frames
from ._kernels import implements, kernel, portable
from ._placement import DeviceError, cpu, device_of, gpu, to
from ._precision import astype, bf16, f16, f32, f64
from ._wrappers import rewrap, unwrap

__all__ = [
    "DeviceError",
    "astype",
    "bf16",
    "cpu",
    "device_of",
    "extend",
    "f16",
    "f32",
    "f64",
    "frames",
    "gpu",
    "implements",
    "kernel",
    "portable",
    "rewrap",
    "to",
    "unwrap",
]
