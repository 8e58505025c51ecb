"""Compiling the files in ``_cuda``, and launching their kernels."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from plait.devices import DeviceError

from ._activations import activation_functions

Array: TypeAlias = Any
Function: TypeAlias = Callable[[tuple[int, ...], tuple[int, ...], tuple[Any, ...]], None]

# These two are also in common.cuh.
LANES = 32
WARPS = 8

# By name, since bfloat16 has a dtype only where ml_dtypes is installed.
STORED = {"float64": "double", "float32": "float", "float16": "Float16", "bfloat16": "BFloat16"}
OPTIONS = ("--std=c++17",)
_NULL = np.uint64(0)  # For None itself CuPy passes no value, and the kernel gets a stray address.
_MOST_BLOCKS = 4096  # Enough to fill a card. Each kernel loops over whatever lies beyond.


class Grid(NamedTuple):
    """The blocks of a launch, and the threads of each."""

    blocks: tuple[int, ...]
    threads: tuple[int, ...]


def real_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Give the dtype in which the kernels compute with arrays of this one."""
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def over_elements(size: int) -> Grid:
    """A grid for the loop ``EACH_ELEMENT``."""
    return Grid((min(-(-size // (LANES * WARPS)), _MOST_BLOCKS),), (LANES * WARPS,))


def over_rows(rows: int) -> Grid:
    """A grid for the loop ``EACH_ROW``, which gives each row to one warp."""
    return Grid((min(-(-rows // WARPS), _MOST_BLOCKS),), (LANES, WARPS))


def over_jobs(jobs: int) -> Grid:
    """A grid for the loop ``EACH_JOB``, which gives each job to one block."""
    return Grid((min(jobs, _MOST_BLOCKS),), (LANES, WARPS))


def launch(path: str, dtype: np.dtype[Any], grid: Grid, *arguments: Any) -> None:
    """Queue the kernel ``file.name``, in which ``stored`` stands for ``dtype``.

    An array must be contiguous, and None is a null pointer. The kernel takes an integer or a
    boolean as an ``Index``, a float as a ``double``, and a result of `structure` by value.
    """
    file, name = path.split(".")
    load(file, name, dtype)(*grid, tuple(map(_typed, arguments)))


def structure(fields: Array) -> Array:
    """Pack a host array as one structure, which travels with the launch and needs no upload."""
    return fields.ravel().view([("fields", fields.dtype, (fields.size,))])


def _typed(argument: Any) -> Any:
    if argument is None:
        return _NULL
    if isinstance(argument, int | np.integer | np.bool_):
        return np.int64(argument)
    return np.float64(argument) if isinstance(argument, float | np.floating) else argument


def source_of(file: str, dtype: np.dtype[Any]) -> str:
    """The whole text to compile. CuPy keys its cache by it, and would not notice a header."""
    from importlib import resources  # Slow to import, and a program with no GPU never needs it.

    folder = resources.files(__package__) / "_cuda"
    names = "storage.cuh", "common.cuh", f"{file}.cu"
    storage, common, own = [(folder / name).read_text("utf-8") for name in names]
    types = f"typedef {STORED[dtype.name]} stored;\ntypedef {STORED[real_of(dtype).name]} real;"
    fused = activation_functions(is_double=dtype == np.float64)
    return "\n".join([storage, types, common, fused, own])


@functools.cache
def load(file: str, name: str, dtype: np.dtype[Any]) -> Function:
    """Compile a kernel, or fetch it from CuPy's cache on disk."""
    import cupy

    kernel = cupy.RawKernel(source_of(file, dtype), name, options=OPTIONS)

    def run(blocks: tuple[int, ...], threads: tuple[int, ...], arguments: tuple[Any, ...]) -> None:
        card = cupy.cuda.runtime.getDevice()
        for argument in arguments:  # CuPy checks this for its own kernels, but not for raw ones.
            if isinstance(argument, cupy.ndarray) and argument.data.device_id != card:
                raise DeviceError(
                    f"{name} got an array on card {argument.data.device_id}, while card {card} is "
                    "in use. Choose the card with cupy.cuda.Device(n).use() before devices.gpu."
                )
        kernel(blocks, threads, arguments)

    return run
