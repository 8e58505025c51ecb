"""The processor that code is compiled for."""

import functools
import os
from typing import Any, NamedTuple

from plait.devices.extend import loading_lock


class Target(NamedTuple):
    """A processor, in LLVM's terms."""

    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        """Tell whether it has a feature, such as ``"avx2"``."""
        return f"+{feature}" in self.features.split(",")

    def machine(self, level: int = 2) -> Any:
        """Make llvmlite's code generator for it, at a level of optimisation from 0 to 3."""
        with loading_lock:
            kind = binding().Target.from_triple(self.triple)
            return kind.create_target_machine(self.cpu, self.features, opt=level, jit=True)


@functools.cache
def target() -> Target:
    """Describe the host, or the processor that ``NUMBA_CPU_NAME`` and ``NUMBA_CPU_FEATURES`` name.

    >>> target().has("no-such-feature")
    False
    """
    with loading_lock:
        llvm = binding()
        cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
        features = os.environ.get("NUMBA_CPU_FEATURES")
        if features is None:
            features = "" if cpu == "generic" else llvm.get_host_cpu_features().flatten()
        return Target(llvm.get_process_triple(), cpu, features)


@functools.cache
def binding() -> Any:
    """Load LLVM, which is slow, and which a program may never need."""
    with loading_lock:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    return llvm
