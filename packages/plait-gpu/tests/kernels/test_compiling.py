"""NVRTC needs no driver, so NVIDIA's own compiler reads every kernel on any machine."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cupy.cuda import nvrtc

from plait.gpu import _launch

from ..simulation.compiler import kernels_in

FILES = sorted(path.stem for path in Path(_launch.__file__).with_name("_cuda").glob("*.cu"))
LAUNCHED_ONLY_IN = {"dropout": ["float32"], "optimisers": ["float32", "float64"]}


@pytest.mark.parametrize(
    ("file", "dtype"),
    [(file, dtype) for file in FILES for dtype in LAUNCHED_ONLY_IN.get(file, _launch.STORED)],
)
def test_every_kernel_compiles_to_machine_code_with_no_warning(file, dtype):
    source = _launch.source_of(file, np.dtype(getattr(ml_dtypes, dtype, dtype)))
    program = nvrtc.createProgram(source, f"{file}.cu", [], [])
    try:
        # CuPy adds the last two. ptxas warns of any kernel that falls back on slow local memory.
        options = [*_launch.OPTIONS, "-Xptxas=-warn-lmem-usage", "-ftz=true", "-arch=sm_90"]
        nvrtc.compileProgram(program, options)
        machine_code = nvrtc.getCUBIN(program)
    finally:
        log = nvrtc.getProgramLog(program)
        nvrtc.destroyProgram(program)
        assert not log.strip()
    names = kernels_in(source)
    assert names
    assert all(f".text.{name}\0".encode() in machine_code for name in names)
