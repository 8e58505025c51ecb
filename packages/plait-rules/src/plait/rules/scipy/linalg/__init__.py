"""The functions of `scipy.linalg` that have rules.

>>> import numpy as np
>>> from plait.rules import rule_for
>>> value, pullback = rule_for(expm)(np.zeros((2, 2)))
>>> pullback(np.eye(2))[0]
array([[1., 0.],
       [0., 1.]])
"""

from scipy import linalg

from .._solver import stand_in
from ._decompositions import block_diag, det, norm, pinv, qr, svd, svdvals, toeplitz
from ._eigen import eigh, eigvalsh
from ._least_squares import lstsq
from ._matrix_functions import (
    expm,
    fractional_matrix_power,
    logm,
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
    sqrtm,
)
from ._solves import (
    cho_factor,
    cho_solve,
    cholesky,
    inv,
    lu_factor,
    lu_solve,
    solve,
    solve_banded,
    solve_triangular,
)

# The rules of these two are in plait-solvers.
solve_continuous_are = stand_in(linalg.solve_continuous_are)
solve_discrete_are = stand_in(linalg.solve_discrete_are)

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "expm",
    "fractional_matrix_power",
    "inv",
    "logm",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "norm",
    "pinv",
    "qr",
    "solve",
    "solve_banded",
    "solve_continuous_are",
    "solve_continuous_lyapunov",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
    "toeplitz",
]
