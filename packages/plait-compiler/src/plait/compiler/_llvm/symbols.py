"""The table through which a program calls BLAS and LAPACK."""

import ctypes

from plait import jit

from .._ir.operations import FORTRAN

# Null until a run needs one. Importing them is slow, and small matrices do without.
fortran_table = (ctypes.c_void_p * len(FORTRAN))()


def link_fortran() -> None:
    """Fill the table of the routines of BLAS and LAPACK."""
    fortran_table[:] = [jit.blas_routine(name) for name in FORTRAN]
