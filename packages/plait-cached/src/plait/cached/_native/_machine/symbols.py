"""The addresses of the compiled functions that SciPy offers to other compiled code."""

import ctypes
import functools
import importlib
import re
from typing import Any

_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _capsules(module: str) -> dict[str, Any]:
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


def link_fortran() -> None:
    """Fill the table of the routines of BLAS and LAPACK."""
    capsules = _capsules("scipy.linalg.cython_blas") | _capsules("scipy.linalg.cython_lapack")
    for at, name in enumerate(FORTRAN):
        fortran_table[at] = _pointer_in_capsule(capsules[name], _name_of_capsule(capsules[name]))
