"""The processor that the routines are compiled for."""

import functools
import os
from typing import Any, NamedTuple

SCRATCH = 1 << 21
"""The floats of working space that each thread has. Most routines touch little of it."""
STRIP = 8
"""The pixels that a depthwise convolution holds in registers."""


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int
    """The floats in a vector register."""
    panel: int
    """The columns of the widest register tile."""

    def machine(self) -> Any:
        """Make LLVM's code generator for this processor."""
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu, features=self.features, opt=3, jit=True
        )


@functools.cache
def target() -> Target:
    """Describe the host, or the processor that numba's environment variables name."""
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if cpu == "generic" else llvm.get_host_cpu_features().flatten()

    if "+avx512f" in features.split(","):
        lanes, registers = 16, 32
    elif triple.startswith("x86"):
        lanes, registers = 8, 16
    else:
        lanes, registers = 4, 32
    # Six rows of sums take three quarters of the registers, and the operands take the rest.
    return Target(triple, cpu, features, lanes, panel=lanes * registers // 8)
