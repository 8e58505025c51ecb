import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource
import numpy as np
from plait import ad
from plait.tracker import Tracker

gradient = ad.grad(lambda x: np.sum(np.sin(np.cos(np.sin(x))) * x), backend=Tracker())
x = np.ones(1 << 17)
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    gradient(x)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It is about glibc's allocator.")
def test_a_repeated_gradient_does_not_fault_its_arrays_in_again():
    faults = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True).stdout
    assert int(faults) < 256  # The pages of one array.
