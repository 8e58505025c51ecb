"""The patterns of sparse matrices, and SciPy's own results. All of this is constant."""

import math
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..._context import is_active
from ..._inspection import inspection
from ..._sparse.storage import Matrix, around, holds_scalars, stored, with_stored
from ..._types import Array, Function, Shape

Coords: TypeAlias = tuple[Any, ...]  # An array of integers for each axis.

_SHORT = 32  # Entries. A line of a matrix that has no more is quicker to scan than to sort.


@inspection
def is_sparse(x: Any) -> bool:
    return bool(sparse.issparse(x))


@inspection
def format_of(matrix: Matrix) -> str:
    return str(matrix.format)


@inspection
def shape_of(x: Any) -> Shape:
    return tuple(np.shape(x))


@inspection
def dtype_of(matrix: Matrix) -> Any:
    return matrix.dtype


@inspection
def size_of(matrix: Matrix) -> int:
    """How many values are stored, with the padding of the DIA format."""
    return int(matrix.nnz if holds_scalars(matrix) else matrix.data.size)


@inspection
def numbered(pattern: Matrix, start: int = 1) -> Matrix:
    """A matrix whose values count up from ``start``, to show where SciPy moves each of them."""
    return with_stored(pattern, np.arange(start, start + size_of(pattern), dtype=float))


@inspection
def places(matrix: Matrix) -> tuple[Coords, Array]:
    """The coordinates of the entries, and the index of each in `stored`, or None if in order."""
    if matrix.format in ("csr", "csc") and matrix.ndim == 2:
        lengths = matrix.indptr[1:] - matrix.indptr[:-1]
        coords = (
            np.repeat(np.arange(len(lengths), dtype=lengths.dtype), lengths),
            matrix.indices.copy(),
        )
        return coords if matrix.format == "csr" else coords[::-1], None
    if matrix.format in ("csr", "coo", "bsr"):
        return matrix.tocoo(copy=True).coords, None
    entries = numbered(matrix).tocoo()
    return entries.coords, entries.data.astype(np.intp) - 1


@inspection
def pattern_of(coords: Coords, shape: Shape) -> Matrix:
    """A matrix in COO format that has an entry at each of some places, once."""
    pattern = sparse.coo_array((np.ones(len(coords[0])), coords), shape=shape)
    if len(shape) == 2:  # This way sorts only within rows.
        return pattern.tocsr().tocoo()
    pattern.sum_duplicates()
    return pattern


@inspection
def slots_in(pattern: Matrix, coords: Coords) -> Array:
    """Find some places in the storage of a matrix with no duplicates. A missing one gives -1."""
    if not len(coords[0]):
        return np.zeros(0, np.intp)
    if pattern.format in ("csr", "csc") and pattern.ndim == 2:
        return sampled(around(pattern, np.arange(1, len(pattern.data) + 1)), coords) - 1
    table = numbered(pattern)
    if table.ndim != 2:
        *leading, last = table.shape
        table = table.tocoo().reshape((math.prod(leading), last))
        rows = np.ravel_multi_index(coords[:-1], leading) if leading else np.zeros_like(coords[0])
        coords = rows, coords[-1]
    return sampled(table.tocsr(), coords).astype(np.intp) - 1


def sampled(matrix: Matrix, coords: Coords) -> Array:
    """Read a constant matrix in a compressed format at some places."""
    lengths = matrix.indptr[1:] - matrix.indptr[:-1]
    if lengths.max() > _SHORT and not matrix.has_canonical_format:
        matrix = matrix.sorted_indices()  # SciPy then searches each line by bisection.
    return np.ravel(matrix[coords])


@inspection
def without_duplicates(matrix: Matrix) -> Matrix:
    """The matrix itself if it stores no place twice, or else a constant copy that does not."""
    if getattr(matrix, "has_canonical_format", True):
        return matrix
    canonical = matrix.copy()
    canonical.sum_duplicates()
    return matrix if canonical.nnz == matrix.nnz else canonical


@inspection
def has_duplicates(x: Any) -> bool:
    return is_sparse(x) and without_duplicates(x) is not x


@inspection
def directly(f: Function, matrix: Matrix, other: Any) -> Any:
    """Like `plainly`, for an operator, which needs no copy of a format that it only reads."""
    is_read = [not is_sparse(x) or x.format in ("csr", "csc", "dia") for x in (matrix, other)]
    return f(matrix if is_read[0] else constant(matrix), other if is_read[1] else constant(other))


def plainly(f: Function, *args: Any, **kwargs: Any) -> Any:
    """Give SciPy's own result, as a constant, and tidy the operands that it tidies in place."""
    result, tidied = _on_copies(f, args, kwargs)
    for matrix in tidied:
        matrix.sum_duplicates()
    return result


@inspection
def _on_copies(f: Function, args: Any, kwargs: dict[str, Any]) -> tuple[Any, list[Matrix]]:
    copies = [constant(x) for x in args]
    result = f(*copies, **{name: constant(x) for name, x in kwargs.items()})
    pairs = zip(args, copies, strict=True)
    return result, [x for x, twin in pairs if _is_canonical(twin) and not _is_canonical(x)]


def _is_canonical(x: Any) -> bool:
    return is_sparse(x) and getattr(x, "has_canonical_format", False)


@inspection
def after(method: Function, matrix: Matrix, *args: Any) -> Matrix:
    """Give a constant matrix, once a method has changed it."""
    method(matrix, *args)
    return matrix


@inspection
def constant(x: Any) -> Any:
    """A copy of a matrix as it would be outside a gradient call, or of an array or nested list."""
    if type(x) in (list, tuple) and x and not np.isscalar(x[0]):
        return type(x)(map(constant, x))
    if not is_sparse(x):
        return x.copy("K") if isinstance(x, np.ndarray) and x.dtype != object else x
    if not holds_scalars(x):
        return with_stored(x, x.data.copy())
    values = stored(x)
    matrix = with_stored(x, np.array(values, x.dtype))
    kept_zeros = [at for at, value in enumerate(values) if value == 0 and is_active(value)]
    if kept_zeros:
        coords, index = places(matrix)
        is_kept_zero = np.isin(index, kept_zeros)
        for place in zip(*[axis[is_kept_zero].tolist() for axis in coords], strict=True):
            matrix[place] = 0
    return matrix


@inspection
def take_over(matrix: Matrix, other: Matrix) -> None:
    """Make one matrix hold all that another of its class holds."""
    matrix.__dict__ = dict(vars(other))
