"""The rules for NumPy, a folder for each family. Importing a module registers its rules."""

# ruff: noqa: F401

from . import _constants
from ._arrays import (
    _applying,
    _conversion,
    _creation,
    _delegating,
    _diagonals,
    _gathering,
    _joining,
    _methods,
    _padding,
    _repeating,
    _splitting,
    _views,
    _writing,
)
from ._elementwise import _complex, _elementary, _emath, _math, _selection, _special
from ._linalg import (
    _aliases,
    _determinants,
    _eigen,
    _least_squares,
    _norms,
    _solves,
    _svd,
    _triangular,
)
from ._products import _einsum, _matmul, _tensors
from ._reductions import (
    _cumulative,
    _histograms,
    _quantiles,
    _skipping_nan,
    _sorting,
    _statistics,
    _totals,
    _ufunc_methods,
)
from ._signals import (
    _calculus,
    _convolution,
    _fourier,
    _interpolation,
    _polynomials,
    _series,
    _trimming,
)
