"""Products of sparse matrices, with arrays and with each other."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._context import is_active
from ..._define import rrule
from ..._errors import unserved
from ..._inspection import inspection
from ..._primitive import primitive
from ..._sparse.dropped_zeros import dropped_from
from ..._sparse.product import product
from ..._sparse.storage import Matrix, around, put, stored, with_stored
from ..._types import Array, Cotangents, Function, Pullback, Shape
from ._elementwise import is_scalar, scaled
from ._entries import Known, entries, holding, holding_once, shaped_as
from ._patterns import Coords, directly, is_sparse, places, plainly, sampled, shape_of
from ._serving import methods, serves

_BLOCK = 1 << 22  # The most terms of a product that are computed at once, to be sampled.


class Places:
    """Where the entries of a matrix are. It is never changed, so a pullback may keep it."""

    __plait_constant__ = True

    @inspection
    def __init__(self, pattern: Matrix) -> None:
        self._pattern = pattern
        self._coords: Coords | None = None

    @inspection
    def coords(self) -> Coords:
        if self._coords is None:
            self._coords = places(self._pattern)[0]
        return self._coords

    @inspection
    def transposed(self) -> "Places":
        return Places(self._pattern.T)

    @inspection
    def matrix(self, values: Array) -> Matrix:
        """The matrix that has these very values. It must not be changed."""
        return around(self._pattern, values)

    def outer(self, left: Array, right: Array) -> Array:
        """The entries of ``left @ right.conj().T``, for two vectors or two sets of columns."""
        rows, columns = self.coords()
        terms = left[rows] * np.conjugate(right)[columns]
        return terms if terms.ndim == 1 else np.sum(terms, axis=1)


def taken_apart(matrix: Any) -> tuple[Places, Array]:
    """The places and the values of a matrix or an array with two axes."""
    if _stores_all(matrix):
        return _own_places(matrix), stored(matrix)
    coords, values = entries(matrix)
    return places_at(coords, shape_of(matrix)), values


@inspection
def _stores_all(x: Any) -> bool:
    return is_sparse(x) and x.format in ("csr", "csc") and dropped_from(x) is None


@inspection
def _own_places(matrix: Matrix) -> Places:
    return Places(with_stored(matrix, np.ones(len(matrix.data), bool)))


@inspection
def places_at(coords: Coords, shape: Shape) -> Places:
    return Places(sparse.coo_array((np.ones(len(coords[0]), bool), coords), shape=shape))


@serves(*methods("__matmul__", "__rmatmul__"), sparse.spmatrix.__mul__, sparse.spmatrix.__rmul__)
def matmul(f: Function, matrix: Matrix, other: Any) -> Any:
    is_reflected = f.__name__.startswith("__r")
    if _is_plain_product(matrix, other, is_reflected):
        if is_reflected:
            return np.transpose(product(matrix, np.transpose(other), True))
        return product(matrix, other, False)
    if is_scalar(other) and "matmul" not in f.__name__:
        return scaled(matrix, other)
    result = directly(f, matrix, other)
    if result is NotImplemented:
        return result
    if max(len(shape_of(matrix)), len(shape_of(other))) > 2:
        raise unserved(f, "an operand has more than two axes", "Reshape it to two")
    if is_sparse(other):
        return _of_sparse(result, *((other, matrix) if is_reflected else (matrix, other)))
    other = np.asarray(other)
    if len(shape_of(matrix)) == 1:
        matrix = matrix.reshape((-1, 1) if is_reflected else (1, -1))
    return shaped_as(result, matmul(f, matrix, other))


@inspection
def _is_plain_product(matrix: Matrix, x: Any, is_reflected: bool) -> bool:
    if type(x) is not np.ndarray or x.ndim not in (1, 2) or matrix.ndim != 2 or x.dtype.hasobject:
        return False
    return bool(x.shape[-1] == matrix.shape[0] if is_reflected else len(x) == matrix.shape[1])


def _of_sparse(result: Any, a: Matrix, b: Matrix) -> Any:
    for axis, (diagonal, other) in enumerate([(a, b), (b, a)]):
        if _is_diagonal(diagonal) and len(shape_of(other)) == 2:  # It scales rows or columns.
            coords, values = entries(other)
            return holding_once(result, (coords, values * stored(diagonal)[0][coords[axis]]))
    is_row, is_column = len(shape_of(a)) == 1, len(shape_of(b)) == 1
    left, u = taken_apart(a.reshape((1, -1)) if is_row else a)
    right, v = taken_apart(b.reshape((-1, 1)) if is_column else b)
    pattern = _pattern_of_product(left, u, right, v)
    if _is_complete(result, pattern):
        return put(result, _sampled(left, u, right, v, _own_places(result), Known(result)))
    wanted = Places(pattern)
    values = _sampled(left, u, right, v, wanted, None)
    if not is_sparse(result):
        return shaped_as(result, np.sum(values))
    return holding(result, (wanted.coords()[is_row : 2 - is_column], values))


@inspection
def _is_diagonal(matrix: Matrix) -> bool:
    if matrix.format != "dia" or dropped_from(matrix) is not None:
        return False
    size = matrix.shape[0]
    return bool(
        matrix.shape[1] == size and matrix.data.shape == (1, size) and not matrix.offsets[0]
    )


@inspection
def _pattern_of_product(left: Places, u: Array, right: Places, v: Array) -> Matrix:
    """Every entry that has a term, though the terms be zeros that need a gradient, or cancel."""
    a, b = (
        places.matrix(np.ones(len(x), bool) if is_active(x) else x != 0)
        for places, x in ((left, u), (right, v))
    )
    return (a if a.format == "csc" else a.tocsr()) @ b


@inspection
def _is_complete(result: Any, pattern: Matrix) -> bool:
    return _stores_all(result) and (result.shape, result.nnz) == (pattern.shape, pattern.nnz)


@primitive
def _sampled(left: Places, u: Array, right: Places, v: Array, wanted: Places, known: Any) -> Array:
    """Give some entries of a product, which may have many more, unless they are already known."""
    if known is not None:
        return known.values.copy()
    a, b, (rows, columns) = left.matrix(u), right.matrix(v), wanted.coords()
    if a.format == "csc":  # The transposes are then stored by rows.
        a, b, rows, columns = b.T, a.T, columns, rows
    a, b = a.tocsr(), b.tocsr()
    lengths, values = np.diff(b.indptr), np.zeros(len(rows), np.result_type(u, v))
    if a.nnz * int(lengths.max(initial=0)) <= _BLOCK:
        return sampled(a @ b, (rows, columns)) if len(rows) else values
    terms_before = np.append(0, np.cumsum(lengths[a.indices]))[a.indptr[:-1]]
    starts = np.unique(terms_before // _BLOCK, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], a.shape[0]], strict=True):
        if len(index := np.flatnonzero((start <= rows) & (rows < stop))):
            values[index] = sampled(a[start:stop] @ b, (rows[index] - start, columns[index]))
    return values


@rrule(_sampled)
def _sampled_rule(
    left: Places, u: Array, right: Places, v: Array, wanted: Places, known: Any
) -> tuple[Array, Pullback]:
    def pullback(dw: Array) -> Cotangents:
        def of_u() -> Array:
            return _sampled(wanted, dw, right.transposed(), np.conjugate(v), left, None)

        def of_v() -> Array:
            return _sampled(left.transposed(), np.conjugate(u), wanted, dw, right, None)

        return None, of_u, None, of_v, None, None

    return _sampled(left, u, right, v, wanted, known), pullback


@serves(sparse.kron)
def kron(f: Function, A: Any, B: Any, format: Any = None) -> Matrix:
    result = plainly(f, A, B, format)
    count = len(shape_of(result))
    (outer, u), (inner, v) = [entries(_with_axes(x, count)) for x in (A, B)]
    sizes = (1,) * (count - len(shape_of(B))) + shape_of(B)
    coords = [
        np.ravel(np.add.outer(i.astype(np.int64) * size, j))
        for i, j, size in zip(outer, inner, sizes, strict=True)
    ]
    return holding(result, (tuple(coords), np.ravel(np.outer(u, v))))


def _with_axes(x: Any, count: int) -> Any:
    shape = shape_of(x)
    if len(shape) == count:
        return x
    return (x if is_sparse(x) else np.asarray(x)).reshape((1,) * (count - len(shape)) + shape)
