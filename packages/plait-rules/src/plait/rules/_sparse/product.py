"""The product of one of SciPy's sparse matrices with an array."""

import functools
import weakref
from typing import Any

import numpy as np

from .._define import rrule
from .._inspection import inspection
from .._primitive import primitive
from .._types import Array, Cotangents, Pullback
from .dropped_zeros import dropped_from
from .storage import Matrix, around, holds_scalars, with_stored


class _Layout:
    """A copy of the pattern of a matrix, which serves all its products until that changes."""

    __plait_constant__ = True

    def __init__(self, matrix: Matrix) -> None:
        self._pattern = with_stored(matrix, np.ones(matrix.data.shape, bool))

    def fits(self, matrix: Matrix) -> bool:
        own = self._pattern
        if type(own) is not type(matrix) or own.shape != matrix.shape:
            return False
        pairs = zip(_indices(own), _indices(matrix), strict=True)
        return own.data.shape == matrix.data.shape and all(np.array_equal(*pair) for pair in pairs)

    def matrix(self, data: Array, is_transposed: bool) -> Matrix:
        if is_transposed and self._pattern.format in ("csr", "csc", "coo"):
            return around(self._transposed, data)
        matrix = around(self._pattern, data)
        return matrix.T if is_transposed else matrix

    @functools.cached_property
    def _transposed(self) -> Matrix:
        return self._pattern.T

    @functools.cached_property
    def places(self) -> tuple[Array, Array, Array]:
        """The row and column of each stored value, and a mask that leaves out padding, or None."""
        pattern = self._pattern
        if pattern.format != "dia":
            entries = pattern.tocoo(copy=False)
            return entries.row, entries.col, None
        count, width = pattern.data.shape
        columns = np.tile(np.arange(width), count)
        rows = columns - np.repeat(pattern.offsets, width)
        is_inside = (rows >= 0) & (rows < pattern.shape[0]) & (columns < pattern.shape[1])
        return rows * is_inside, columns * is_inside, is_inside


def _indices(matrix: Matrix) -> tuple[Array, ...]:
    if matrix.format == "coo":
        return tuple(matrix.coords)
    return (matrix.offsets,) if matrix.format == "dia" else (matrix.indptr, matrix.indices)


# By the identity of a matrix. A layout lives only as long as the pullbacks that hold it.
_layouts: weakref.WeakValueDictionary[int, _Layout] = weakref.WeakValueDictionary()


def sparse_matmul(matrix: Any, x: Array) -> Array:
    """Give ``matrix @ x``, differentiably in the matrix and in ``x``, a vector or a matrix."""
    return product(matrix, x, False)


def product(matrix: Matrix, x: Array, is_transposed: bool) -> Array:
    """Give ``matrix @ x`` or ``matrix.T @ x``."""
    if holds_scalars(matrix):
        matrix = matrix.tocsr()
    layout, data, zeros = _taken_apart(matrix)
    y = _product(layout, data, x, is_transposed)
    return y if zeros is None else y + product(zeros, x, is_transposed)


@inspection
def _taken_apart(matrix: Matrix) -> tuple[_Layout, Array, Matrix]:
    layout = _layouts.get(id(matrix))
    if layout is None or not layout.fits(matrix):
        layout = _layouts[id(matrix)] = _Layout(matrix)
    return layout, matrix.data, dropped_from(matrix)


@inspection
def _places(layout: _Layout) -> tuple[Array, Array, Array]:
    return layout.places


@primitive
def _product(layout: _Layout, data: Array, x: Array, is_transposed: bool) -> Array:
    y = layout.matrix(data, is_transposed) @ x
    return np.reshape(y, (-1,)) if y.ndim < x.ndim else y  # COO gives a number for one row.


@rrule(_product)
def _product_rule(
    layout: _Layout, data: Array, x: Array, is_transposed: bool
) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        def of_data() -> Array:
            rows, columns, is_inside = _places(layout)
            rows, columns = (columns, rows) if is_transposed else (rows, columns)
            terms = dy[rows] * np.conjugate(x)[columns]
            terms = terms if x.ndim == 1 else np.sum(terms, axis=1)
            terms = terms if is_inside is None else np.where(is_inside, terms, 0)
            return np.reshape(terms, data.shape)

        def of_x() -> Array:
            if data.dtype.kind != "c":
                return _product(layout, data, dy, not is_transposed)
            return np.conjugate(_product(layout, data, np.conjugate(dy), not is_transposed))

        return None, of_data, of_x, None

    return _product(layout, data, x, is_transposed), pullback
