"""Fused SIMD kernels for the CPU. Installing this package is enough for plait to use them."""

from plait.jit import cache_directory, set_threads, threads

from . import _kernels as _kernels
from ._runtime._buffers import release_memory

__all__ = ["cache_directory", "release_memory", "set_threads", "threads"]
