"""Fused SIMD kernels for the CPU. Installing this package is enough for plait to use them."""

from . import _kernels as _kernels
from ._runtime._buffers import release_memory
from ._runtime._code import cache_directory
from ._runtime._threads import set_threads, threads

__all__ = ["cache_directory", "release_memory", "set_threads", "threads"]
