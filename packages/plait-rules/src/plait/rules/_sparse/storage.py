"""Where each format of sparse matrix keeps its values."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

from .._context import level_of
from .._errors import GradientError
from .._inspection import inspection
from .dropped_zeros import ATTRIBUTE, dropped_from

Matrix: TypeAlias = Any


@inspection
def holds_scalars(matrix: Matrix) -> bool:
    """Tell whether the values are separate numbers, each of which is active or not by itself."""
    return matrix.format in ("lil", "dok")


@inspection
def stored(matrix: Matrix) -> Any:
    """The matrix's own array of values, or a list of its separate numbers."""
    if matrix.format == "lil":
        return list(itertools.chain.from_iterable(matrix.data))
    return list(matrix.values()) if matrix.format == "dok" else matrix.data


@inspection
def bare(matrix: Matrix) -> Matrix:
    """A matrix that shares all its storage with another, and has none of its dropped zeros."""
    return _twin(matrix) if ATTRIBUTE in vars(matrix) else matrix


def _twin(matrix: Matrix) -> Matrix:
    twin = object.__new__(type(matrix))
    vars(twin).update(vars(matrix))
    vars(twin).pop(ATTRIBUTE, None)
    return twin


@inspection
def with_stored(pattern: Matrix, values: Any, dtype: Any = None) -> Matrix:
    """A matrix with a copy of a pattern, around these very values, in the order of `stored`."""
    if not holds_scalars(pattern):
        matrix = _twin(pattern)
        for name in vars(matrix).keys() & ("indices", "indptr", "offsets"):
            setattr(matrix, name, getattr(matrix, name).copy())
        if matrix.format == "coo":
            matrix.coords = tuple([axis.copy() for axis in matrix.coords])
        return put(matrix, values)
    matrix = type(pattern)(pattern.shape, dtype=values.dtype if dtype is None else dtype)
    remaining = iter(values)
    if pattern.format == "dok":
        for key in pattern.keys():  # noqa: SIM118 - A sparse matrix iterates over its rows.
            matrix.setdefault(key, next(remaining))
    else:
        for at, columns in enumerate(pattern.rows):
            matrix.rows[at] = list(columns)
            matrix.data[at] = list(itertools.islice(remaining, len(columns)))
    return matrix


@inspection
def put(matrix: Matrix, values: Any) -> Matrix:
    """Give a matrix, once these very values have replaced its array."""
    shape = matrix.data.shape
    matrix.data = values if values.shape == shape else values.reshape(shape)
    return matrix


@inspection
def around(pattern: Matrix, values: Any) -> Matrix:
    """Like `with_stored`, for a format with an array of values. It shares the pattern's indices."""
    return put(_twin(pattern), values)


class SparseLeaves:
    """A sparse matrix as a tree of parameters, with the methods of `functors.Flattened`.

    Attributes:
        parameters: Its array of values, or its separate numbers. Integers are left out.

    >>> from scipy import sparse
    >>> leaves = SparseLeaves(sparse.csr_array([[1.0, 0.0], [0.0, 2.0]]))
    >>> leaves.gradient([3 * leaves.parameters[0]]).diagonal()
    array([3., 6.])
    """

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._pattern = matrix, with_stored(matrix, stored(matrix), matrix.dtype)
        values = stored(matrix) if holds_scalars(matrix) else [matrix.data]
        self.parameters: list[Any] = values if matrix.dtype.kind in "fc" else []

    def gradient(self, leaves: Sequence[Any]) -> Matrix:
        """A matrix of the same class and pattern, around other leaves."""
        pattern = self._pattern
        return with_stored(pattern, leaves if holds_scalars(pattern) else leaves[0], pattern.dtype)

    def with_parameters(self, leaves: Sequence[Any]) -> Matrix:
        """The matrix that the function is given, around an engine's own leaves."""
        if any(map(level_of, leaves)):
            raise GradientError(
                "An engine that wraps its values cannot differentiate in a sparse matrix. Use "
                "backend=Cached()."
            )
        matrix = self.gradient(leaves)
        if (zeros := dropped_from(self._matrix)) is not None:  # An enclosing call needs them.
            setattr(matrix, ATTRIBUTE, zeros)
        return matrix
