"""What the stages must agree on about operations, which have NumPy's names."""

import math

from .atoms import DType

# The routines of BLAS and LAPACK that a `Call` may name.
FORTRAN = ("dgemm", "sgemm", "dgemv", "sgemv", "dtrsm", "dpotrf", "dgetrf")

# SciPy computes these for one number, and polynomials do for a vector.
SPECIAL_BY_POLYNOMIAL = frozenset(
    f"special_{name}"
    for name in ("gammaln", "betaln", "psi", "erf", "erfcx", "erfc", "ndtr", "log_ndtr")
)
# The C library computes these for one number. For a vector they are built on other polynomials.
COMPOSED = frozenset(
    {"log2", "log10", "hypot", "arcsin", "arccos", "arctan2", "arcsinh", "arccosh", "arctanh"}
)
# These are computed by polynomials, which run on vectors.
BY_POLYNOMIAL = frozenset(
    {"exp", "expm1", "log", "log1p", "power", "sin", "cos", "arctan", "sinh", "cosh", "tanh"}
    | COMPOSED
    | SPECIAL_BY_POLYNOMIAL
)
# These are computed by the C library, one number at a time.
BY_C_LIBRARY = frozenset({"cbrt", "exp2", "tan", "fmod"})


def neutral(combine: str, dtype: DType) -> float:
    """The value that a reduction starts from."""
    if combine == "add":
        return -0.0
    bits = 8 * dtype.itemsize - (dtype.kind == "i")
    low, high = (-(2**bits) if dtype.kind == "i" else 0), 2**bits - 1
    limits = (-math.inf, math.inf) if dtype.kind == "f" else (low, high)
    return limits[combine == "minimum"]


def is_call(name: str) -> bool:
    """Tell whether an operation has no vector form, and so runs one element at a time."""
    is_division = name in ("floor_divide", "remainder")
    is_special = name.startswith("special_") and name not in SPECIAL_BY_POLYNOMIAL
    return is_division or is_special or name in BY_C_LIBRARY
