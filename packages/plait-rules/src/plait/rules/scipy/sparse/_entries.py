"""A sparse matrix as a list of entries, on which NumPy's rules do all the work.

A rule lets SciPy compute its result from constants, which settles the class, the pattern and any
error. It then computes the entries differentiably, and `holding` gives the result their slopes.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..._context import is_active
from ..._define import rrule
from ..._inspection import inspection
from ..._numpy._arrays._scattering import added_at
from ..._primitive import primitive
from ..._sparse.dropped_zeros import ATTRIBUTE, dropped_from, keeps_zeros
from ..._sparse.storage import Matrix, holds_scalars, put, stored, with_stored
from ..._types import Array, Pullback, Shape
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
    if _has_constant_zeros(values):
        coords, values = chosen((coords, values), values != 0)
    zeros = dropped_from(x)
    return (coords, values) if zeros is None else joined((coords, values), entries(zeros))


@inspection
def _has_constant_zeros(values: Array) -> bool:
    return not (is_active(values) or np.all(values))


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


@inspection
def is_constant(x: Any) -> bool:
    """Tell, without a search, that an operand is a matrix in which nothing needs a gradient."""
    if not is_sparse(x) or holds_scalars(x):
        return False
    return dropped_from(x) is None and not is_active(x.data)


def chosen(found: Entries, index: Array) -> Entries:
    coords, values = found
    return tuple([axis[index] for axis in coords]), values[index]


def joined(first: Entries, second: Entries) -> Entries:
    coords = [np.concatenate(pair) for pair in zip(first[0], second[0], strict=True)]
    return tuple(coords), np.concatenate([first[1], second[1]])


def holding(result: Matrix, found: Entries) -> Matrix:
    """Give SciPy's result the slopes of some entries. Those that it lacks are zeros it dropped."""
    coords, values = found
    if _has_places(result, coords):
        return sloped(result, slice(None), values)
    return holding_once(without_duplicates(result), found)


def holding_once(result: Matrix, found: Entries) -> Matrix:
    """Do as `holding` does, for a result that is known to have no duplicates."""
    coords, values = found
    slots = slots_in(result, coords)
    if _are_all_found(slots):
        return sloped(result, slots, values)
    if keeps_zeros() or holds_scalars(result):
        return holding_once(_widened(result, coords), found)
    matrix = sloped(result, slots[slots >= 0], values[slots >= 0])
    dropped = chosen(found, slots < 0)
    _attach(matrix, holding_once(_zeros_at(dropped[0], result), dropped))
    return matrix


def sloped(result: Matrix, slots: Any, terms: Array) -> Matrix:
    """Make a new constant matrix differentiable, as if ``terms`` had been added at ``slots``."""
    if dtype_of(result).kind not in "fc":
        return result
    values = _sloped(Known(result, slots), terms)
    return refilled(result, values) if holds_scalars(result) else put(result, values)


class Known:
    """The stored values of a result, and the slots of its terms. Nothing else writes to these."""

    __plait_constant__ = True

    @inspection
    def __init__(self, result: Matrix, slots: Any = None) -> None:
        self.values, self.slots = stored_vector(result), slots


@primitive
def _sloped(known: Known, terms: Array) -> Array:
    return known.values.copy()


@rrule(_sloped)
def _sloped_rule(known: Known, terms: Array) -> tuple[Array, Pullback]:
    slots = known.slots
    return _sloped(known, terms), lambda dy: (None, dy[slots])


@inspection
def _are_all_found(slots: Array) -> bool:
    return bool(slots.min(initial=0) >= 0)


@inspection
def _zeros_at(coords: Coords, model: Matrix) -> Matrix:
    pattern = pattern_of(coords, model.shape)
    return with_stored(pattern, np.zeros(pattern.nnz, model.dtype))


def with_dropped(matrix: Matrix, zeros: Entries) -> Matrix:
    """Let a matrix keep some entries apart, whose values add up to zero."""
    if len(zeros[1]):
        _attach(matrix, merged(zeros, shape_of(matrix)))
    return matrix


@inspection
def _attach(matrix: Matrix, zeros: Matrix) -> None:
    setattr(matrix, ATTRIBUTE, zeros)


def merged(found: Entries, shape: Shape) -> Matrix:
    """A matrix in COO format that stores every one of some entries, with duplicates summed."""
    coords, values = found
    pattern = pattern_of(coords, shape)
    zeros = np.zeros(size_of(pattern), values.dtype)
    return with_stored(pattern, added_at(zeros, slots_in(pattern, coords), values))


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
    values = np.reshape(np.asarray(values), shape_of(result)).astype(result.dtype, copy=False)
    if isinstance(result, np.matrix):
        return _as_matrix(values)
    return values if isinstance(result, np.ndarray) else values[()]


@inspection
def _as_matrix(values: Array) -> Any:
    return values.view(np.matrix)


@inspection
def _has_places(matrix: Matrix, coords: Coords) -> bool:
    """Tell whether a matrix stores just these places, in this order."""
    if size_of(matrix) != len(coords[0]):
        return False
    own, index = places(matrix)
    return index is None and all(map(np.array_equal, own, coords))


@inspection
def _widened(matrix: Matrix, coords: Coords) -> Matrix:
    """A constant copy of a matrix with no duplicates, that stores zeros at some more places."""
    own, index = places(matrix)
    wide = pattern_of(tuple(map(np.concatenate, zip(own, coords, strict=True))), matrix.shape)
    if matrix.format == "bsr":
        wide = type(matrix)(sparse.csr_array(wide), blocksize=matrix.blocksize)
    else:
        wide = type(matrix)(wide)
    values = np.zeros(size_of(wide), matrix.dtype)
    values[slots_in(wide, own)] = stored_vector(matrix)[slice(None) if index is None else index]
    return with_stored(wide, values)


def whole(matrix: Matrix) -> Matrix:
    """A matrix of the same class that stores each entry once, the dropped zeros among them."""
    if dropped_from(matrix) is None and not has_duplicates(matrix):
        return matrix
    coords, values = entries(matrix)
    return holding_once(_widened(without_duplicates(matrix), coords), (coords, values))
