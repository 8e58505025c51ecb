"""The product of a constant sparse matrix of SciPy's with an array."""

from typing import Any

import numpy as np

from ._define import primitive, rrule
from ._types import Array, Cotangents, Pullback, Shape

# The class, shape, values, indices and index pointers of a matrix in CSR or CSC format.
Compressed = tuple[Any, Shape, Array, Array, Array]


def sparse_matmul(matrix: Any, x: Array) -> Array:
    """Give ``matrix @ x``, differentiably in ``x``, which is a vector or a matrix."""
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    # Taken apart, so that engines copy it as they do any constant arrays.
    return _product((type(matrix), matrix.shape, matrix.data, matrix.indices, matrix.indptr), x)


def _assembled(parts: Compressed) -> Any:
    cls, shape, *arrays = parts
    return cls(tuple(arrays), shape=shape)


@primitive
def _product(parts: Compressed, x: Array) -> Array:
    return _assembled(parts) @ x


@rrule(_product)
def _product_rule(parts: Compressed, x: Array) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return None, np.conjugate(sparse_matmul(_assembled(parts).T, np.conjugate(dy)))

    return _product(parts, x), pullback
