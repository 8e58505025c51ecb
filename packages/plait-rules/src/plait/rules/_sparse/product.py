"""The product of one of SciPy's sparse matrices with an array."""

from typing import Any

import numpy as np

from .._define import rrule
from .._inspection import inspection
from .._primitive import primitive
from .._types import Array, Cotangents, Pullback, Shape
from .dropped_zeros import dropped_from
from .storage import holds_scalars

# The class and shape of a matrix, and the integers that its constructor takes after the values.
Pattern = tuple[Any, Shape, tuple[Any, ...]]

_INDICES = {"coo": ("coords",), "dia": ("offsets",)}


def sparse_matmul(matrix: Any, x: Array) -> Array:
    """Give ``matrix @ x``, differentiably in the matrix and in ``x``, a vector or a matrix."""
    return product(matrix, x, False)


def product(matrix: Any, x: Array, is_transposed: bool) -> Array:
    """Give ``matrix @ x`` or ``matrix.T @ x``."""
    if holds_scalars(matrix):
        matrix = matrix.tocsr()
    y = _product(*_taken_apart(matrix), x, is_transposed)
    zeros = dropped_from(matrix)
    return y if zeros is None else y + product(zeros, x, is_transposed)


@inspection
def _taken_apart(matrix: Any) -> tuple[Pattern, Array]:
    """Engines then copy the parts, as they do any constant arrays."""
    names = _INDICES.get(matrix.format, ("indices", "indptr"))
    return (type(matrix), matrix.shape, tuple([getattr(matrix, n) for n in names])), matrix.data


def _assembled(pattern: Pattern, data: Array) -> Any:
    cls, shape, indices = pattern
    return cls((data, *indices), shape=shape)


@inspection
def _places(pattern: Pattern, shape: Shape) -> tuple[Array, Array, Array]:
    """The row and column of each stored value, and a mask that leaves out padding, or None."""
    matrix = _assembled(pattern, np.ones(shape, bool))
    if matrix.format != "dia":
        entries = matrix.tocoo(copy=False)
        return entries.row, entries.col, None
    columns = np.tile(np.arange(shape[1]), shape[0])
    rows = columns - np.repeat(matrix.offsets, shape[1])
    is_inside = (rows >= 0) & (rows < matrix.shape[0]) & (columns < matrix.shape[1])
    return rows * is_inside, columns * is_inside, is_inside


@primitive
def _product(pattern: Pattern, data: Array, x: Array, is_transposed: bool) -> Array:
    matrix = _assembled(pattern, data)
    y = (matrix.T if is_transposed else matrix) @ x
    return np.reshape(y, (-1,)) if y.ndim < x.ndim else y  # COO gives a number for one row.


@rrule(_product)
def _product_rule(
    pattern: Pattern, data: Array, x: Array, is_transposed: bool
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        def of_data() -> Array:
            rows, columns, is_inside = _places(pattern, data.shape)
            rows, columns = (columns, rows) if is_transposed else (rows, columns)
            terms = dy[rows] * np.conjugate(x)[columns]
            terms = terms if x.ndim == 1 else np.sum(terms, axis=1)
            terms = terms if is_inside is None else np.where(is_inside, terms, 0)
            return np.reshape(terms, data.shape)

        def of_x() -> Array:
            return np.conjugate(_product(pattern, data, np.conjugate(dy), not is_transposed))

        return None, of_data, of_x, None

    return _product(pattern, data, x, is_transposed), pullback
