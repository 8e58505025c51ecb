"""The shapes of vectors and tiles that suit the processor's registers."""

import functools
from typing import NamedTuple

from plait import jit

SCRATCH = jit.SCRATCH_BYTES // 4
"""The floats of working space that each thread has. Most routines touch little of it."""
STRIP = 8
"""The pixels that a depthwise convolution holds in registers."""


class Registers(NamedTuple):
    lanes: int
    """The floats in a vector register."""
    panel: int
    """The columns of the widest register tile."""


@functools.cache
def registers() -> Registers:
    if jit.target().has("avx512f"):
        lanes, count = 16, 32
    elif jit.target().triple.startswith("x86"):
        lanes, count = 8, 16
    else:
        lanes, count = 4, 32
    # Six rows of sums take three quarters of the registers, and the operands take the rest.
    return Registers(lanes, panel=lanes * count // 8)
