"""What machine code assumes of the insides of NumPy, SciPy and llvmlite, each with its check."""

import contextlib
import ctypes
import functools
import importlib
import os
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from plait.devices.extend import loading_lock

_WORD = 8


class UnsupportedError(RuntimeError):
    """This build of Python, NumPy or SciPy is not one that machine code can work with."""


class ArrayLayout(NamedTuple):
    """Where an ndarray's fields are, in words of 64 bits from its `id`.

    The rank and the flags are integers of 32 bits, and the others are pointers.
    """

    type: int
    data: int
    rank: int
    shape: int
    dtype: int
    flags: int


@functools.cache
def array_layout() -> ArrayLayout:
    """Give the layout of arrays, once it has been seen to hold, or raise `UnsupportedError`.

    >>> x = np.ones(3)
    >>> ctypes.c_void_p.from_address(id(x) + 8 * array_layout().data).value == x.ctypes.data
    True
    """
    header = object.__basicsize__ // _WORD  # It is longer in free-threaded Python.
    layout = ArrayLayout(*(header + at for at in (-1, 0, 1, 2, 5, 6)))
    if ctypes.sizeof(ctypes.c_void_p) != _WORD or not _describes(layout, np.empty((3, 5))):
        raise UnsupportedError(
            f"plait cannot read the arrays of NumPy {np.__version__} from machine code in this "
            "Python. Use Cached(native=False), or a 64-bit CPython with an earlier NumPy."
        )
    return layout


def _describes(layout: ArrayLayout, probe: np.ndarray[Any, Any]) -> bool:
    def field(at: int, kind: Any = ctypes.c_uint64) -> Any:
        return kind.from_address(id(probe) + _WORD * at).value

    return bool(
        field(layout.type) == id(np.ndarray)
        and field(layout.data) == probe.ctypes.data
        and field(layout.rank, ctypes.c_int32) == probe.ndim
        and field(layout.dtype) == id(probe.dtype)
        and field(layout.flags, ctypes.c_int32) == probe.flags.num
        # A pointer is followed only once the fields on both sides of it have been found.
        and tuple((ctypes.c_int64 * probe.ndim).from_address(field(layout.shape))) == probe.shape
    )


_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _capsules(module: str) -> dict[str, Any]:
    """Give what a Cython module of SciPy exports. Each capsule is named by its C signature."""
    with loading_lock:
        return getattr(importlib.import_module(module), "__pyx_capi__", {})


@functools.cache
def special_function(name: str, arity: int) -> int | None:
    """Give the address of the float64 form of a function of `scipy.special`, if it has one.

    It takes one more argument than in Python: a 32-bit zero.
    """
    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for key, capsule in _capsules("scipy.special.cython_special").items():
        is_named = re.sub(r"^__pyx_fuse_\d+(_\d+)*", "", key) == name
        if is_named and _name_of_capsule(capsule) == signature:
            return int(_pointer_in_capsule(capsule, signature))
    return None


@functools.cache
def blas_integer() -> np.dtype[Any]:
    """Give the type of the sizes and pivots of SciPy's BLAS and LAPACK, without loading them."""
    with loading_lock:
        import scipy
    blas = scipy.show_config("dicts")["Build Dependencies"]["blas"]
    return np.dtype(np.int64 if blas.get("cython blas ilp64") else np.int32)


def blas_routine(name: str) -> int:
    """Give the address of a routine of SciPy's BLAS or LAPACK, or raise `UnsupportedError`."""
    capsules = _capsules("scipy.linalg.cython_blas") | _capsules("scipy.linalg.cython_lapack")
    if name in capsules:
        signature = _name_of_capsule(capsules[name])
        if bool(re.search(rb"\bint \*", signature)) == (blas_integer() == np.int32):
            return int(_pointer_in_capsule(capsules[name], signature))
    raise UnsupportedError(
        f"SciPy offers no {name} with the {blas_integer()} sizes that its build declares. Use "
        "Cached(native=False), or SciPy's own wheel."
    )


def compiler_locks() -> list[Any]:
    """Give the locks of numba and llvmlite, if they are loaded, in the order that they are taken.

    Other threads take them without `loading_lock`: to free machine code, or for a program's own
    numba functions.
    """
    numba, ffi = map(sys.modules.get, ("numba.core.compiler_lock", "llvmlite.binding.ffi"))
    library = getattr(ffi, "lib", None)
    locks = getattr(numba, "global_compiler_lock", None), getattr(library, "_lock", None)
    return [lock for lock in locks if lock is not None]


_held_for_fork = contextlib.ExitStack()


def _hold_for_fork() -> None:
    _held_for_fork.enter_context(loading_lock)
    for lock in compiler_locks():
        _held_for_fork.enter_context(lock)


def _release_after_fork() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_for_fork,
        after_in_parent=_release_after_fork,
        after_in_child=_release_after_fork,
    )
