"""Converting between float16 and float32, with the processor's own instructions."""

import functools
from typing import Any

import numpy as np

from plait import jit

from .._registers import registers
from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import routine
from ._operands import HALF, serves

_ROUTINES = {(HALF, FLOAT): routine("halves.widen"), (FLOAT, HALF): routine("halves.narrow")}
_FEW = 512  # NumPy converts so many in the time that a launch takes.


@functools.cache
def _has_instructions() -> bool:
    """Without them, LLVM would call a library that may not be there."""
    return jit.target().has("f16c")


@serves("convert")
def convert(x: Any, dtype: Any) -> Any:
    if type(x) is not np.ndarray or x.size < _FEW or not _has_instructions():
        return NotImplemented
    launch = _ROUTINES.get((x.dtype, np.dtype(dtype)))
    if launch is None:
        return NotImplemented
    if x.flags.fnc:
        return convert(x.T, dtype).T
    x = np.require(x, requirements=["C", "A"])
    result = empty(x.shape) if x.dtype == HALF else np.empty(x.shape, HALF)
    vectors, rest = divmod(x.size, registers().lanes)
    launch(vectors, 2 * x.size, x, result)
    if rest:
        result.reshape(-1)[-rest:] = x.reshape(-1)[-rest:]
    return result
