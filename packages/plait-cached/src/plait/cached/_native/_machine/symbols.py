"""The addresses of the compiled functions that SciPy offers to other compiled code."""

import ctypes
import functools
import importlib
import re
from typing import Any

import numpy as np

from plait.devices.extend import loading_lock

from .._declined import Declined

_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _capsules(module: str) -> dict[str, Any]:
    with loading_lock:
        capsules: dict[str, Any] = importlib.import_module(module).__pyx_capi__
    return capsules


@functools.cache
def special_function(name: str, arity: int) -> int | None:
    """The float64 form of a function of `scipy.special`. It takes one more argument, a zero."""
    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for key, capsule in _capsules("scipy.special.cython_special").items():
        is_named = re.sub(r"^__pyx_fuse_\d+(_\d+)*", "", key) == name
        if is_named and _name_of_capsule(capsule) == signature:
            return int(_pointer_in_capsule(capsule, signature))
    return None


FORTRAN = ("dgemm", "sgemm", "dgemv", "sgemv", "dtrsm", "dpotrf", "dgetrf")
# Null until a run needs one. Importing them is slow, and small matrices do without.
fortran_table = (ctypes.c_void_p * len(FORTRAN))()


@functools.cache
def fortran_integer() -> np.dtype[Any]:
    """The type of the sizes and pivots of SciPy's BLAS and LAPACK, found without importing them."""
    with loading_lock:
        import scipy
    blas = scipy.show_config("dicts")["Build Dependencies"]["blas"]
    return np.dtype(np.int64 if blas.get("cython blas ilp64") else np.int32)


def link_fortran() -> None:
    """Fill the table of the routines of BLAS and LAPACK."""
    capsules = _capsules("scipy.linalg.cython_blas") | _capsules("scipy.linalg.cython_lapack")
    for at, name in enumerate(FORTRAN):
        signature = _name_of_capsule(capsules[name])
        if bool(re.search(rb"\bint \*", signature)) != (fortran_integer() == np.int32):
            raise Declined(f"SciPy's {name} does not take the integers that its build declares")
        fortran_table[at] = _pointer_in_capsule(capsules[name], signature)
