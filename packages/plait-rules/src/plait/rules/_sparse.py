"""The product of one of SciPy's sparse matrices with an array."""

from typing import Any

import numpy as np

from ._define import rrule
from ._primitive import primitive
from ._types import Array, Cotangents, Pullback, Shape

# The class, shape, indices and index pointers of a matrix in CSR or CSC format.
Pattern = tuple[Any, Shape, Array, Array]


def sparse_matmul(matrix: Any, x: Array) -> Array:
    """Give ``matrix @ x``, differentiably in ``matrix.data`` and in ``x``, a vector or a matrix."""
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    # Taken apart, so that engines copy it as they do any constant arrays.
    return _product((type(matrix), matrix.shape, matrix.indices, matrix.indptr), matrix.data, x)


def _assembled(pattern: Pattern, data: Array) -> Any:
    cls, shape, indices, pointers = pattern
    return cls((data, indices, pointers), shape=shape)


@primitive
def _product(pattern: Pattern, data: Array, x: Array) -> Array:
    return _assembled(pattern, data) @ x


@rrule(_product)
def _product_rule(pattern: Pattern, data: Array, x: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        blank = _assembled(pattern, np.ones(data.shape, bool))

        def of_data() -> Array:
            entries = blank.tocoo()
            terms = dy[entries.row] * np.conjugate(x[entries.col])
            return terms if x.ndim == 1 else np.sum(terms, axis=1)

        def of_x() -> Array:
            transposed = (type(blank.T), blank.shape[::-1], *pattern[2:])
            return np.conjugate(_product(transposed, data, np.conjugate(dy)))

        return None, of_data, of_x

    return _product(pattern, data, x), pullback
