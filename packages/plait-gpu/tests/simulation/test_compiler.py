"""The simulated card catches the mistakes that it is trusted to catch."""

import shutil

import numpy as np
import pytest

from plait.gpu import _launch

from .array import StrictArray, host_view
from .compiler import Compiler

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="A real card needs no g++.")

MISTAKES = """
KERNEL reverse(float* x, Index waits) {
    __shared__ float shared[2];
    if (threadIdx.x == 0) shared[threadIdx.y] = x[threadIdx.y];
    if (waits) __syncthreads();
    if (threadIdx.x == 0) x[threadIdx.y] = shared[1 - threadIdx.y];
}
KERNEL diverge(float*, Index) { if (threadIdx.x) __syncthreads(); }
KERNEL overrun(float* x, Index size) { x[size] = 0; }
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    prelude = "typedef long long Index;\n#define KERNEL void"
    monkeypatch.setattr(_launch, "source_of", lambda *_: prelude + MISTAKES)
    compiler = Compiler(tmp_path)

    def run(name, setting):
        x = StrictArray(np.array([1, 2], np.float32))
        compiler.load("mistakes", name, x.dtype)((1,), (32, 2), (x, setting))
        return host_view(x).tolist()

    return run


def test_a_missing_barrier_gives_a_wrong_result(run):
    assert run("reverse", np.int64(0)) != [2, 1]
    assert run("reverse", np.int64(1)) == [2, 1]


@pytest.mark.parametrize(
    ("name", "setting", "words"),
    [
        ("diverge", np.int64(0), "only some threads"),
        ("overrun", np.int64(2), "out of bounds"),
        ("reverse", np.float64(1), "does not take these arguments"),
        ("reverse", None, "null pointer"),
    ],
)
def test_a_mistake_is_reported(name, setting, words, run):
    with pytest.raises(AssertionError, match=words):
        run(name, setting)
