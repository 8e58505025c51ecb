"""Running something on both devices, and comparing the results."""

import copy

import numpy as np
import pytest
from ml_dtypes import bfloat16

from plait import devices, functors, nn, optimisers
from plait.cached import Cached
from plait.tracker import Tracker

each_engine = pytest.mark.parametrize("engine", [Tracker(), Cached()], ids=["tracker", "cached"])
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_half = pytest.mark.parametrize("dtype", [np.float16, bfloat16])
ACTIVATIONS = ["identity", "relu", "tanh", "sigmoid", "gelu", "gelu_tanh", "silu"]
KERNELS = {
    kernel.name: kernel
    for package in (nn._kernels, optimisers)
    for module in vars(package).values()
    for kernel in getattr(module, "__dict__", {}).values()
    if isinstance(kernel, devices.extend.Kernel)
}


def assert_same(found, expected, tolerance=None):
    """Check that a tree is on the GPU, with the structure, dtypes and values of one on the host."""
    found, expected = functors.fleaves_with_path(found), functors.fleaves_with_path(expected)
    assert [path for path, _ in found] == [path for path, _ in expected]
    for (path, got), (_, wanted) in zip(found, expected, strict=True):
        if functors.is_array(wanted):
            assert devices.device_of(got) == "gpu", path
        if not isinstance(wanted, np.ndarray | np.generic | float | complex):
            assert (got is None) == (wanted is None), path
            continue
        got, wanted = np.asarray(devices.unwrap(devices.cpu(got))), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), path
        error = tolerance
        if functors.is_bfloat16(wanted.dtype):
            got, wanted, error = got.astype(float), wanted.astype(float), error or 2**-6
        if wanted.dtype.kind not in "fc":
            np.testing.assert_array_equal(got, wanted, err_msg=str(path))
            continue
        error = error or np.finfo(wanted.dtype).eps ** 0.7
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=error, atol=error * size, err_msg=str(path))


def on_both(f, *args):
    """Check that ``f`` gives the same on the GPU as on the host, and leaves its arguments so."""
    moved = devices.gpu(copy.deepcopy(args))
    with devices.portable(), np.errstate(all="ignore"):
        expected = f(*args)
    assert_same((f(*moved), moved), (expected, args))


def check_kernel(name, *args, transform=lambda x: x):
    """Check that the CUDA kernel takes these arguments, and agrees with the portable one."""
    moved = functors.fmap(lambda x: transform(x) if functors.is_array(x) else x, devices.gpu(args))
    with np.errstate(all="ignore"):
        expected = _on_host(KERNELS[name].portable, args)
    assert_same((on_card(name, *moved), moved), (expected, args))
    return expected


def on_card(name, *args):
    """Run a kernel on arrays that are on the GPU. Its CUDA form must not decline them."""
    kernel = KERNELS[name]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "portable", lambda *_: pytest.fail(f"{name} declined"))
        return kernel(*args)


def _on_host(portable, args):
    """Compute 16-bit floats in float32, and round the results that float16 would not keep wide."""
    dtype = getattr(args[0], "dtype", None)
    if not devices.extend.is_half(dtype):
        return portable(*args)

    def rounded(exact, half):
        return exact.astype(dtype) if getattr(half, "dtype", None) == np.float16 else exact

    halves = [x.astype(np.float16) if getattr(x, "dtype", None) is dtype else x for x in args]
    return functors.fmap(rounded, portable(*devices.f32(args)), portable(*halves))


def strided(x):
    """The same values, with gaps between them in memory."""
    return np.stack([x, x], axis=-1)[..., 0]


each_layout = pytest.mark.parametrize(
    "layout", [lambda x: x, strided], ids=["contiguous", "strided"]
)
