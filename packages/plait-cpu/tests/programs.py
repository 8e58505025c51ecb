"""Running a program in an interpreter of its own."""

import os
import subprocess
import sys
import textwrap

RELU = """
import numpy as np
import plait.cpu
import plait.nn  # It describes relu.
from plait import devices

@devices.kernel("activation")
def activation(x, name):
    raise NotImplementedError("declined")

def work(size=1_000_000):
    x = np.resize(np.float32([-1, 2]), size)
    assert activation(x, "relu").sum() == size
"""


def run_program(source, *, succeeds=True, before="", **variables):
    """Run some source after `RELU`. A hang is a failure."""
    environment = {**os.environ, "PLAIT_NUM_THREADS": "3", **variables}
    result = subprocess.run(
        [sys.executable, "-c", before + RELU + textwrap.dedent(source)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (result.returncode == 0) == succeeds, result.stderr
    return result
