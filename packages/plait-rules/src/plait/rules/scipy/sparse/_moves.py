"""Operations that only move values. SciPy is run on their numbers, to see where each one goes."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from ..._context import is_active
from ..._inspection import inspection
from ..._sparse.dropped_zeros import dropped_from
from ..._sparse.storage import Matrix, with_stored
from ..._types import Array, Function
from ._entries import Entries, holding, or_zero, shaped_as, stored_vector, whole
from ._patterns import after, constant, has_duplicates, is_sparse, plainly, take_over
from ._serving import methods, serves


class Numbering:
    """The values that one of SciPy's results is made from, numbered from 1 as they are added."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self._parts: list[Array] = []
        self._count = 0

    def add(self, x: Any) -> Any:
        """Give a matrix or array like ``x``, that has the numbers of its values."""
        if not is_sparse(x):
            x = np.asarray(x)
        elif dropped_from(x) is not None or not has_duplicates(self._result):
            x = whole(x)  # SciPy would add up the numbers of duplicates.
        values = stored_vector(x) if is_sparse(x) else np.ravel(x)
        numbers = np.arange(self._count + 1.0, self._count + 1.0 + len(values))
        if not is_active(values):  # SciPy may drop these zeros for good.
            numbers[values == 0] = 0
        self._parts.append(values)
        self._count += len(values)
        return with_stored(x, numbers) if is_sparse(x) else numbers.reshape(x.shape)

    def values(self, numbers: Array) -> Array:
        """The values that have some numbers, with zero for the number 0."""
        return or_zero(np.concatenate(self._parts), np.asarray(numbers).astype(np.intp) - 1)

    def fill(self, numbers: Any) -> Any:
        """Make the result differentiable, given what SciPy made of the numbers."""
        if is_sparse(self._result):
            coords, found = _entries_of(numbers, self._result)
            return holding(self._result, (coords, self.values(found)))
        return shaped_as(self._result, self.values(numbers))


@inspection
def _entries_of(numbers: Matrix, result: Matrix) -> Entries:
    """The entries of a matrix of numbers, without constant zeros unless the result has them."""
    found = numbers.tocoo()
    is_value = (found.data != 0) | (found.nnz == result.nnz)
    return tuple([axis[is_value] for axis in found.coords]), found.data[is_value]


@inspection
def quietly(f: Function, *args: Any, **kwargs: Any) -> Any:
    """Call SciPy a second time, without a second warning."""
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        return f(*args, **kwargs)


@serves(*methods("diagonal", "getrow", "getcol"), sparse.tril, sparse.triu)
def moved(f: Function, A: Any, *args: Any, **kwargs: Any) -> Any:
    """For a function that picks from its first argument."""
    numbering = Numbering(plainly(f, A, *args, **kwargs))
    return numbering.fill(quietly(f, numbering.add(A), *args, **kwargs))


def assign(f: Function, matrix: Matrix, args: tuple[Any, ...], at: int | None) -> None:
    """Call a method that changes a matrix. ``args[at]`` has the values that it puts in, if any."""
    numbering = Numbering(after(f, constant(matrix), *[constant(x) for x in args]))
    numbers = numbering.add(matrix)
    quietly(f, numbers, *[numbering.add(x) if n == at else x for n, x in enumerate(args)])
    take_over(matrix, numbering.fill(numbers))


@serves(*methods("setdiag"))
def setdiag(f: Function, matrix: Matrix, values: Any, k: int = 0) -> None:
    assign(f, matrix, (values, k), 0)


@serves(*methods("resize"))
def resize(f: Function, matrix: Matrix, *shape: Any) -> None:
    assign(f, matrix, shape, None)


def _stacked(f: Function, blocks: Any, depth: int, format: Any, dtype: Any) -> Matrix:
    numbering = Numbering(plainly(f, blocks, format=format, dtype=dtype))

    def numbers(part: Any, depth: int) -> Any:
        if depth:
            return [numbers(item, depth - 1) for item in part]
        if part is None:
            return None
        return numbering.add(part if is_sparse(part) else np.atleast_2d(part))

    return numbering.fill(quietly(f, numbers(blocks, depth)))


@serves(sparse.hstack, sparse.vstack)
def stack(f: Function, blocks: Any, format: Any = None, dtype: Any = None) -> Matrix:
    return _stacked(f, list(blocks), 1, format, dtype)


@serves(sparse.bmat, sparse.block_array)
def block_array(f: Function, blocks: Any, format: Any = None, dtype: Any = None) -> Matrix:
    return _stacked(f, [list(row) for row in blocks], 2, format, dtype)


@serves(sparse.block_diag)
def block_diag(f: Function, mats: Any, format: Any = None, dtype: Any = None) -> Matrix:
    return _stacked(f, list(mats), 1, format, dtype)
