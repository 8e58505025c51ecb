"""Products, linear algebra, transforms and polynomials. Importing a module registers its rules."""

from . import (
    _convolution,
    _determinants,
    _eigen,
    _einsum,
    _fourier,
    _interpolation,
    _least_squares,
    _matmul,
    _norms,
    _polynomials,
    _products,
    _series,
    _solves,
    _svd,
    _triangular,
)

__all__ = [
    "_convolution",
    "_determinants",
    "_eigen",
    "_einsum",
    "_fourier",
    "_interpolation",
    "_least_squares",
    "_matmul",
    "_norms",
    "_polynomials",
    "_products",
    "_series",
    "_solves",
    "_svd",
    "_triangular",
]
