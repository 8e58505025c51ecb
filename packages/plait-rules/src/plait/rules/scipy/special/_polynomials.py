"""Orthogonal polynomials. The slope of each is a polynomial of one degree less."""

import numpy as np
from scipy import special as sp

from ..._define import scalar_rule
from ..._types import Array, Function
from .._differences import REAL, Range, measured_rule


def _lower(f: Function, n: Array, *args: Array) -> Array:
    """The polynomial of degree ``n - 1``, or zero if there is none."""
    return f(n - 1 + (n == 0), *args) * (n != 0)


def _legendre_slope(n: Array, x: Array, y: Array) -> Array:
    return _lower(sp.eval_gegenbauer, np.where(n < 0, -n - 1, n), 1.5, x)


def _second_kind_slope(n: Array, x: Array, y: Array) -> Array:
    degree = np.where(n < -1, -n - 2, n)
    return 2 * np.sign(n + 1) * _lower(sp.eval_gegenbauer, degree, 2.0, x)


def _jacobi_slope(n: Array, a: Array, b: Array, x: Array, y: Array) -> Array:
    return (n + a + b + 1) / 2 * _lower(sp.eval_jacobi, n, a + 1, b + 1, x)


scalar_rule(sp.eval_legendre, None, _legendre_slope)
scalar_rule(sp.eval_chebyt, None, lambda n, x, y: n * sp.eval_chebyu(n - 1, x))
scalar_rule(sp.eval_chebyu, None, _second_kind_slope)
scalar_rule(sp.eval_hermite, None, lambda n, x, y: 2 * n * _lower(sp.eval_hermite, n, x))
scalar_rule(sp.eval_hermitenorm, None, lambda n, x, y: n * _lower(sp.eval_hermitenorm, n, x))
scalar_rule(sp.eval_laguerre, None, lambda n, x, y: -_lower(sp.eval_genlaguerre, n, 1.0, x))
measured_rule(
    sp.eval_genlaguerre, None, REAL, lambda n, a, x, y: -_lower(sp.eval_genlaguerre, n, a + 1, x)
)
measured_rule(
    sp.eval_gegenbauer,
    None,
    REAL,
    lambda n, a, x, y: 2 * a * _lower(sp.eval_gegenbauer, n, a + 1, x),
)
measured_rule(sp.eval_jacobi, None, REAL, REAL, _jacobi_slope)
measured_rule(sp.lpmv, None, REAL, Range(-1, 1))
