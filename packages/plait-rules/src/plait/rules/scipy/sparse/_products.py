"""Products of sparse matrices, with arrays and with each other."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._define import rrule
from ..._errors import unserved
from ..._inspection import inspection
from ..._primitive import primitive
from ..._sparse.product import product
from ..._sparse.storage import Matrix
from ..._types import Array, Cotangents, Function, Pullback, Shape
from ._elementwise import is_scalar, scaled
from ._entries import entries, holding, shaped_as
from ._patterns import Coords, is_sparse, plainly, shape_of
from ._serving import methods, serves

_BLOCK = 1 << 22  # The most terms of a product that are computed at once, to be sampled.


class Places:
    """Where the entries of a matrix are. It is never changed, so a pullback may keep it."""

    __plait_constant__ = True

    @inspection
    def __init__(self, coords: Coords, shape: Shape) -> None:
        self.rows, self.columns = coords
        self.shape = shape

    @inspection
    def transposed(self) -> "Places":
        return Places((self.columns, self.rows), self.shape[::-1])

    def matrix(self, values: Array) -> Matrix:
        return sparse.csr_array((values, (self.rows, self.columns)), shape=self.shape)

    def outer(self, left: Array, right: Array) -> Array:
        """The entries of ``left @ right.conj().T``, for two vectors or two sets of columns."""
        terms = left[self.rows] * np.conjugate(right)[self.columns]
        return terms if terms.ndim == 1 else np.sum(terms, axis=1)


def taken_apart(matrix: Any) -> tuple[Places, Array]:
    """The places and the values of a matrix or an array with two axes."""
    coords, values = entries(matrix)
    return Places(coords, shape_of(matrix)), values


@serves(*methods("__matmul__", "__rmatmul__"), sparse.spmatrix.__mul__, sparse.spmatrix.__rmul__)
def matmul(f: Function, matrix: Matrix, other: Any) -> Any:
    is_reflected = f.__name__.startswith("__r")
    if _is_plain_product(matrix, other, is_reflected):
        if is_reflected:
            return np.transpose(product(matrix, np.transpose(other), True))
        return product(matrix, other, False)
    if is_scalar(other) and "matmul" not in f.__name__:
        return scaled(matrix, other)
    result = plainly(f, matrix, other)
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
    is_row, is_column = len(shape_of(a)) == 1, len(shape_of(b)) == 1
    left, u = taken_apart(a.reshape((1, -1)) if is_row else a)
    right, v = taken_apart(b.reshape((-1, 1)) if is_column else b)
    places = _places_of_product(left, right)
    values = _sampled(left, u, right, v, places)
    if not is_sparse(result):
        return shaped_as(result, np.sum(values))
    coords = (places.rows, places.columns)[is_row : 2 - is_column]
    return holding(result, (coords, values))


@inspection
def _places_of_product(left: Places, right: Places) -> Places:
    a, b = (places.matrix(np.ones(len(places.rows), bool)) for places in (left, right))
    found = (a @ b).tocoo()
    return Places(found.coords, found.shape)


@primitive
def _sampled(left: Places, u: Array, right: Places, v: Array, wanted: Places) -> Array:
    """Give some entries of a product, which may have many more than are wanted."""
    a, b = left.matrix(u), right.matrix(v)
    values = np.zeros(len(wanted.rows), np.result_type(u, v))
    terms_before = np.append(0, np.cumsum(np.diff(b.indptr)[a.indices]))[a.indptr[:-1]]
    starts = np.unique(terms_before // _BLOCK, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], a.shape[0]], strict=False):
        index = np.flatnonzero((start <= wanted.rows) & (wanted.rows < stop))
        if len(index):
            block = (a if len(starts) == 1 else a[start:stop]) @ b
            block.sort_indices()
            values[index] = block[wanted.rows[index] - start, wanted.columns[index]]
    return values


@rrule(_sampled)
def _sampled_rule(
    left: Places, u: Array, right: Places, v: Array, wanted: Places
) -> tuple[Array, Pullback]:
    def pullback(dw: Array) -> Cotangents:
        def of_u() -> Array:
            return _sampled(wanted, dw, right.transposed(), np.conjugate(v), left)

        def of_v() -> Array:
            return _sampled(left.transposed(), np.conjugate(u), wanted, dw, right)

        return None, of_u, None, of_v, None

    return _sampled(left, u, right, v, wanted), pullback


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
