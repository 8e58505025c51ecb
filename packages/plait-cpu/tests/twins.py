"""Comparing a kernel with its portable twin, on arrays laid out to catch faults."""

import contextlib
import ctypes
import math
import mmap
import sys
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import plait.cpu  # noqa: F401 - Registers the kernels.
from plait import devices

ACTIVATIONS = ["identity", "relu", "tanh", "sigmoid", "gelu", "gelu_tanh", "silu"]
LAYOUTS = ["plain", "plain", "transposed", "strided", "misaligned", "broadcast", "read-only"]
# Either side of each vector width and panel width.
channels = st.sampled_from([1, 2, 3, 5, 8, 15, 16, 17, 24, 33, 48, 64, 70])


def fenced(shape, dtype=np.float32):
    """Make an array of NaN that ends where an unreadable page begins, so an overrun is a crash."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    fence = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, fence + mmap.PAGESIZE), np.uint8)
    pages[:] = 0xFF
    if sys.platform != "win32":
        address = ctypes.c_void_p(pages.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return pages[fence - size : fence].view(dtype).reshape(shape)


class Arrays:
    """Makes the random arrays of one example, each in a layout of its own."""

    def __init__(self, seed=0, flavour="plain"):
        self.rng = np.random.default_rng(seed)
        self.flavour = flavour
        self.dtype = np.float64 if flavour == "float64" else np.float32

    def __repr__(self):
        return f"Arrays({self.rng.bit_generator.seed_seq.entropy}, {self.flavour!r})"

    def __call__(self, *shape, scale=1.0, nan=False):
        """With `nan`, the array has one NaN in examples of that flavour."""
        values = np.asarray(scale * self.rng.normal(size=shape), self.dtype)
        if nan and self.flavour == "nan" and values.size:
            values.flat[self.rng.integers(values.size)] = np.nan
        return self.laid_out(values)

    def maybe(self, *shape):
        return self(*shape) if self.rng.random() < 0.6 else None

    def batch(self, size):
        return 0 if self.flavour == "empty" else size

    def laid_out(self, values):
        layout = self.rng.choice(LAYOUTS) if self.flavour == "layouts" else "plain"
        if layout == "transposed":
            return np.asfortranarray(values)
        if layout == "strided":
            return np.repeat(values, 2, axis=-1)[..., ::-2][..., ::-1]
        if layout == "broadcast" and values.ndim > 1:
            return np.broadcast_to(values[:1], values.shape)
        if layout == "misaligned":
            array = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
            array = array.reshape(values.shape)
        else:
            array = fenced(values.shape, values.dtype)
        array[...] = values
        array.flags.writeable = layout != "read-only"
        return array


flavours = st.sampled_from(["plain", "plain", "layouts", "layouts", "nan", "empty", "float64"])
arrays = st.builds(Arrays, st.integers(0, 2**16), flavours)


def _arrays_in(tree):
    if isinstance(tree, tuple | list):
        return [array for part in tree for array in _arrays_in(part)]
    return [tree] if isinstance(tree, np.ndarray) else []


def _in_double(value):
    is_single = isinstance(value, np.ndarray) and value.dtype == np.float32
    return value.astype(np.float64) if is_single else value


@contextlib.contextmanager
def _fenced_results():
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("plait.cpu._kernels.") and hasattr(module, "empty"):
                stack.enter_context(mock.patch.object(module, "empty", fenced))
        yield


def run(kernel, *args, fast=True):
    """Call a kernel, and check that plait.cpu served it, or with ``fast=False`` declined it."""
    with mock.patch.object(kernel, "portable", wraps=kernel.portable) as twin, _fenced_results():
        result = kernel(*args)
    assert twin.called != fast
    return result


def check(kernel, *args, tolerance=2e-5):
    """Compare a kernel with its twin in double precision, and give its result."""
    given = _arrays_in(args)
    before = [array.copy() for array in given]
    fast = all(array.size and array.dtype != np.float64 for array in given)
    with np.errstate(all="ignore"):
        result = run(kernel, *args, fast=fast)
        with devices.portable():
            expected = kernel(*map(_in_double, args))
            if type(expected) is tuple:  # Which results are kept depends on the precision.
                both = zip(kernel(*args), expected, strict=True)
                expected = tuple(None if kept is None else exact for kept, exact in both)

    single = any(array.dtype == np.float32 for array in given)
    pairs = zip(result, expected, strict=True) if type(expected) is tuple else [(result, expected)]
    for got, wanted in pairs:
        if wanted is None:
            assert got is None
            continue
        assert got.shape == wanted.shape
        assert got.dtype == (np.float32 if single and wanted.dtype.kind == "f" else wanted.dtype)
        scale = max(1, np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)
    for array, copy in zip(given, before, strict=True):
        np.testing.assert_array_equal(array, copy)
    return result
