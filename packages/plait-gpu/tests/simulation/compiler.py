"""Stands in for ``cupy.RawKernel``: the same source and arguments, compiled by g++."""

import ctypes
import functools
import re
import subprocess
from pathlib import Path

import numpy as np

from plait.gpu import _launch

from .array import StrictArray, host_view

MARGIN = 64  # Elements on each side of an array, in which a stray read or write shows.
FAILURES = {1: "does not take these arguments", 2: "has a barrier that only some threads reach"}


def kernels_in(source):
    return re.findall(r"^KERNEL (\w+)", source, re.MULTILINE)


class Compiler:
    def __init__(self, folder):
        self.library = functools.cache(functools.partial(build, folder))

    def load(self, file, name, dtype):
        return functools.partial(run, name, getattr(self.library(file, dtype), f"launch_{name}"))


def build(folder, file, dtype):
    source, path = _launch.source_of(file, dtype), folder / f"{file}-{dtype}.so"
    text = "\n".join([source, *(f"EXPORT({name})" for name in kernels_in(source))])
    header = Path(__file__).with_name("threads.h")
    options = [
        "-std=c++17",
        "-O1",
        "-shared",
        "-fPIC",
        "-fvisibility-inlines-hidden",
        "-Wl,-Bsymbolic",
    ]
    command = ["g++", *options, "-include", header, "-xc++", "-", "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL(str(path))


class Guarded:
    """A copy of an array between two margins."""

    def __init__(self, array):
        assert array.flags.c_contiguous, "A kernel was given an array that is not contiguous."
        self.array = array
        filler = np.nan if array.dtype.kind in "fV" else 77
        self.margin = np.full(MARGIN, filler).astype(array.dtype)
        self.whole = np.concatenate([self.margin, array.ravel(), self.margin])
        self.inside = self.whole[MARGIN:-MARGIN]

    def write_back(self):
        margins = {self.whole[:MARGIN].tobytes(), self.whole[-MARGIN:].tobytes()}
        assert margins == {self.margin.tobytes()}, "A kernel wrote out of bounds."
        if self.inside.tobytes() != self.array.tobytes():
            self.array[...] = self.inside.reshape(self.array.shape)


def run(name, function, blocks, threads, arguments):
    shape = np.array([*(*blocks, 1)[:2], *(*threads, 1)[:2]], np.uint32)
    assert shape.all() and shape[1] < 2**16 and shape[2] * shape[3] <= 1024
    guarded, codes, values = {}, [], []
    for argument in arguments:
        assert argument is not None, "CuPy does not make a null pointer of None."
        if type(argument) is np.uint64 and not argument:
            code, value = 0, np.zeros(1, np.intp)
        elif isinstance(argument, StrictArray):
            copy = guarded.setdefault(argument.data.ptr, Guarded(host_view(argument)))
            code, value = -code_of(argument.dtype), np.array([copy.inside.ctypes.data])
        else:
            assert isinstance(argument, np.generic | np.ndarray) and argument.size == 1
            code, value = code_of(argument.dtype), np.array(argument)
        codes.append(code)
        values.append(value)
    tables = np.array(codes), np.array([value.ctypes.data for value in values])
    outcome = function(shape.ctypes, len(values), *(table.ctypes for table in tables))
    assert not outcome, f"{name} {FAILURES[outcome]}."
    for copy in guarded.values():
        copy.write_back()


def code_of(dtype):
    kind = "V" if dtype == np.float16 else dtype.kind  # A kernel takes it as a structure.
    return dtype.itemsize * 256 + ord(kind if kind in "fV" else "i")
