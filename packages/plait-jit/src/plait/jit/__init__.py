"""What machine code needs: the LLVM target, one cache on disk, and one team of threads.

Importing this does not load LLVM.
"""

from ._cache import cache_directory
from ._code import MachineCode, load_module, load_object
from ._internals import (
    ArrayLayout,
    UnsupportedError,
    array_layout,
    blas_integer,
    blas_routine,
    special_function,
)
from ._target import Target, target
from ._team import SCRATCH_BYTES, set_threads, team_board, this_thread, threads

__all__ = [
    "SCRATCH_BYTES",
    "ArrayLayout",
    "MachineCode",
    "Target",
    "UnsupportedError",
    "array_layout",
    "blas_integer",
    "blas_routine",
    "cache_directory",
    "load_module",
    "load_object",
    "set_threads",
    "special_function",
    "target",
    "team_board",
    "this_thread",
    "threads",
]
