"""Comparing a program that uses sparse matrices with differences of the same program."""

import warnings

import numpy as np
from scipy import sparse

from plait import ad
from plait.cached import Cached

ENGINE = Cached(native=False)
GENERIC = np.array([0.9, -1.3, 0.6, 1.9, -0.4, 1.1, 0.8])
WITH_ZEROS = np.array([0.9, 0.0, 0.6, 0.0, -0.9, 0.0, 0.8])

ROWS, COLUMNS = np.array([2, 0, 1, 3, 0, 3, 2]), np.array([1, 0, 2, 3, 3, 0, 1])  # One is repeated.
DENSE = np.array([[2.0, 0, -1, 0], [0, 3, 0, 0], [1, 0, 0, 4], [0, -2, 0, 5]])
VECTOR = np.array([1.0, -2, 0.5, 3])


def assembled(x, cls=sparse.csr_array):
    return cls(sparse.coo_array((x, (ROWS, COLUMNS)), shape=(4, 4)))


def thinned(x, cls=sparse.csr_array):
    """The same matrix, after SciPy has dropped its zeros."""
    return cls(assembled(x) + sparse.csr_array((4, 4)))


def weighed(y):
    """One real number that depends on every element of a result."""
    y = np.ravel(y.toarray() if sparse.issparse(y) else np.asarray(y))
    total = np.sum((y + 0.1 * y * y) * np.cos(np.arange(y.size)))
    return np.real(total) + 0.5 * np.imag(total)


def differences(f, x, step=1e-6):
    slopes = [(f(x + step * unit) - f(x - step * unit)) / (2 * step) for unit in np.eye(len(x))]
    return np.array(slopes)


def described(y):
    if not sparse.issparse(y):
        return type(y), np.shape(y), np.result_type(y)
    return type(y), y.shape, y.dtype, None if y.format in ("lil", "dok") else y.nnz


def check(program, x, *, second_order=False, tolerance=1e-6):
    """Check the value, the form of the result and the gradient."""
    forms = []

    def loss(x):
        y = program(x)
        forms.append(described(y))
        return weighed(y)

    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        expected = loss(x.copy())
        value, gradient = ad.value_and_grad(loss, backend=ENGINE)(x)
        assert forms[1] == forms[0]
        np.testing.assert_allclose(value, expected, tolerance * 1e-4, 1e-12)
        np.testing.assert_allclose(gradient, differences(loss, x), tolerance, tolerance)
        if second_order:
            way, slope = np.cos(np.arange(len(x))), ad.grad(loss, backend=ENGINE)
            curvature = ad.grad(lambda x: slope(x) @ way, backend=ENGINE)(x)
            nearby = (slope(x + 1e-5 * way) - slope(x - 1e-5 * way)) / 2e-5
            np.testing.assert_allclose(curvature, nearby, 10 * tolerance, 10 * tolerance)
