"""A sparse matrix as a list of entries, on which NumPy's rules do all the work.

A rule lets SciPy compute its result from constants, which settles the class, the pattern and any
error. It then computes the same entries differentiably, and `holding` puts them in that pattern.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..._context import is_active
from ..._inspection import inspection
from ..._numpy._arrays._scattering import added_at
from ..._sparse.dropped_zeros import ATTRIBUTE, dropped_from, keeps_zeros
from ..._sparse.storage import Matrix, holds_scalars, stored, with_stored
from ..._types import Array, Shape
from ._patterns import (
    Coords,
    dtype_of,
    has_duplicates,
    is_sparse,
    pattern_of,
    places,
    shape_of,
    size_of,
    slots_in,
    without_duplicates,
)

Entries = tuple[Coords, Array]  # The values at one place add up.


def entries(x: Any) -> Entries:
    """The entries of a matrix or an array, with each zero that needs a gradient."""
    if is_sparse(x):
        coords, index = places(x)
        values = stored_vector(x) if index is None else stored_vector(x)[index]
    else:
        x = np.asarray(x)
        coords, values = _every_place(x.shape), np.ravel(x)
    if not is_active(values) and not np.all(values):
        coords, values = chosen((coords, values), values != 0)
    zeros = dropped_from(x)
    return (coords, values) if zeros is None else joined((coords, values), entries(zeros))


@inspection
def _every_place(shape: Shape) -> Coords:
    return tuple(np.indices(shape).reshape(len(shape), -1))


def stored_vector(matrix: Matrix) -> Array:
    values = stored(matrix)
    if holds_scalars(matrix):
        return np.array(values, dtype_of(matrix))
    return values if values.ndim == 1 else np.ravel(values)


def refilled(pattern: Matrix, values: Array) -> Matrix:
    """A matrix that has some pattern, and the values of a new vector like its `stored_vector`."""
    return with_stored(pattern, list(values) if holds_scalars(pattern) else values, values.dtype)


def chosen(found: Entries, index: Array) -> Entries:
    coords, values = found
    return tuple([axis[index] for axis in coords]), values[index]


def joined(first: Entries, second: Entries) -> Entries:
    coords = [np.concatenate(pair) for pair in zip(first[0], second[0], strict=True)]
    return tuple(coords), np.concatenate([first[1], second[1]])


def holding(result: Matrix, found: Entries) -> Matrix:
    """Give SciPy's result differentiable values. Those that it lacks are the zeros it dropped."""
    coords, values = found
    dtype = dtype_of(result)
    if dtype.kind not in "fc":
        return result
    if _has_places(result, coords):
        return refilled(result, values.astype(dtype))
    pattern = without_duplicates(result)
    slots = slots_in(pattern, coords)
    is_dropped = slots < 0
    if not np.any(is_dropped):
        return _summed(pattern, slots, values, dtype)
    if keeps_zeros() or holds_scalars(pattern):
        pattern = _widened(pattern, coords)
        return _summed(pattern, slots_in(pattern, coords), values, dtype)
    matrix = _summed(pattern, slots[~is_dropped], values[~is_dropped], dtype)
    return with_dropped(matrix, chosen(found, is_dropped))


def with_dropped(matrix: Matrix, zeros: Entries) -> Matrix:
    """Let a matrix keep some entries apart, whose values add up to zero."""
    if len(zeros[1]):
        _attach(matrix, merged(zeros, shape_of(matrix)))
    return matrix


@inspection
def _attach(matrix: Matrix, zeros: Matrix) -> None:
    vars(matrix)[ATTRIBUTE] = zeros


def merged(found: Entries, shape: Shape) -> Matrix:
    """A matrix in COO format that stores every one of some entries, with duplicates summed."""
    coords, values = found
    pattern = pattern_of(coords, shape)
    return _summed(pattern, slots_in(pattern, coords), values, values.dtype)


def values_at(matrix: Matrix, coords: Coords) -> Array:
    """Read a matrix with no duplicates and no dropped zeros at some places."""
    return or_zero(stored_vector(matrix), slots_in(matrix, coords))


def or_zero(values: Array, index: Array) -> Array:
    """Give ``values[index]``, where an index of -1 stands for zero."""
    return np.concatenate([values, np.zeros(1, values.dtype)])[index]


def dense(matrix: Matrix) -> Array:
    """Give a sparse matrix as an array, and anything else as it is."""
    if not is_sparse(matrix):
        return np.asarray(matrix)
    coords, values = entries(matrix)
    return added_at(np.zeros(shape_of(matrix), dtype_of(matrix)), coords, values)


def shaped_as(result: Any, values: Array) -> Any:
    """Give values the shape, dtype and class of a dense result of SciPy's."""
    values = np.reshape(values, shape_of(result)).astype(result.dtype, copy=False)
    return _as_matrix(values) if isinstance(result, np.matrix) else values[()]


@inspection
def _as_matrix(values: Array) -> Any:
    return values.view(np.matrix)


def _summed(pattern: Matrix, slots: Array, values: Array, dtype: Any) -> Matrix:
    values = values.astype(dtype, copy=False)
    return refilled(pattern, added_at(np.zeros(size_of(pattern), dtype), slots, values))


@inspection
def _has_places(matrix: Matrix, coords: Coords) -> bool:
    """Tell whether a matrix stores just these places, in this order."""
    if size_of(matrix) != len(coords[0]):
        return False
    own, index = places(matrix)
    return index is None and all(map(np.array_equal, own, coords))


@inspection
def _widened(pattern: Matrix, coords: Coords) -> Matrix:
    both = map(np.concatenate, zip(places(pattern)[0], coords, strict=True))
    return _in_format_of(pattern, pattern_of(tuple(both), pattern.shape))


@inspection
def _in_format_of(model: Matrix, pattern: Matrix) -> Matrix:
    if model.format == "bsr":
        return type(model)(sparse.csr_array(pattern), blocksize=model.blocksize)
    return type(model)(pattern)


def whole(matrix: Matrix) -> Matrix:
    """A matrix of the same class that stores each entry once, the dropped zeros among them."""
    if dropped_from(matrix) is None and not has_duplicates(matrix):
        return matrix
    coords, values = entries(matrix)
    pattern = _widened(matrix, coords)
    return _summed(pattern, slots_in(pattern, coords), values, values.dtype)
