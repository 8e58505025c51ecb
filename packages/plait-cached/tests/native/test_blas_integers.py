"""The width of BLAS's integers is that of SciPy's build, and no size overflows it."""

import ctypes
import mmap
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy

from plait import ad, jit
from plait.compiler._frontend._numpy import factorising, multiplying
from plait.compiler._llvm import symbols
from plait.jit import _internals

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, natively, normal

WIDE_BLAS = sorted(Path(np.__file__).parent.parent.glob("numpy.libs/libscipy_openblas64_*"))
SIGNATURE = b"void (char *, int64_t *)"


def forget_the_build():
    symbols.fortran_table[:] = [None] * len(symbols.FORTRAN)
    for cache in (
        jit.blas_integer,
        multiplying._multiply,
        factorising._substitute,
        factorising._factorise,
    ):
        cache.cache_clear()


@pytest.fixture
def declared_wide(monkeypatch):
    config = {"Build Dependencies": {"blas": {"cython blas ilp64": True}}}
    monkeypatch.setattr(scipy, "show_config", lambda mode: config)
    forget_the_build()
    yield
    forget_the_build()


def every_routine(a):
    h = np.linalg.solve(a, a[0])
    for _ in range(3):
        h = np.tanh(a @ h)
    return h @ h + np.sum(np.linalg.cholesky(a @ a.T + np.eye(len(a))))


@pytest.mark.skipif(not WIDE_BLAS, reason="needs the BLAS of NumPy's Linux wheel")
def test_a_blas_with_integers_of_64_bits(declared_wide, monkeypatch):
    library = ctypes.CDLL(str(WIDE_BLAS[0]))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = kind(("PyCapsule_New", ctypes.pythonapi))
    capsules = {
        name: capsule(library[f"scipy_{name}_64_"], SIGNATURE, None) for name in symbols.FORTRAN
    }
    monkeypatch.setattr(_internals, "_capsules", lambda module: capsules)
    assert_tiers_agree(every_routine, normal(100, 100), tolerance=1e-8)
    assert all(symbols.fortran_table)


def test_a_build_that_is_not_as_it_declares_is_refused(declared_wide):
    with pytest.raises(jit.UnsupportedError, match="sizes that its build declares"):
        natively(lambda a: np.sum(np.sin(a @ a)), normal(20, 20))


@pytest.mark.skipif(sys.platform != "linux", reason="needs memory that is only reserved")
def test_rows_further_apart_than_32_bits_can_say():
    gap, no_reserve = 2**31 + 8, 0x4000
    try:
        pages = mmap.mmap(-1, 2 * gap * 4, mmap.MAP_PRIVATE | no_reserve)
    except OSError:
        pytest.skip("the system reserves no more memory than it has")
    table = np.frombuffer(pages, np.float32).reshape(2, gap)
    table[:, :30] = corner = normal(2, 30).astype(np.float32)

    def loss(w, data):
        return np.sum(np.sin(data[:, :30] @ w))

    w = normal(30, 30).astype(np.float32)
    expected = ad.value_and_grad(loss, backend=GENERAL)(w, corner)
    assert_trees_close(natively(loss, w, table), expected, 1e-4)
