"""Arithmetic on the elements of sparse matrices."""

from typing import Any

import numpy as np

from ..._inspection import inspection
from ..._sparse.dropped_zeros import dropped_from
from ..._sparse.storage import Matrix, bare, holds_scalars, stored
from ..._types import Array, Function, Shape
from ._entries import (
    Entries,
    chosen,
    dense,
    entries,
    holding,
    holding_once,
    is_constant,
    joined,
    merged,
    refilled,
    shaped_as,
    stored_vector,
    values_at,
    with_dropped,
)
from ._moves import moved
from ._patterns import (
    Coords,
    directly,
    dtype_of,
    format_of,
    is_sparse,
    pattern_of,
    places,
    plainly,
    shape_of,
    slots_in,
)
from ._serving import followed, methods, serves

_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_ZERO_AT_ZERO = (
    *("__abs__", "__neg__", "astype", "conjugate", "power", "sqrt", "expm1", "log1p"),
    *("sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "deg2rad", "rad2deg"),
)

serves(*methods(*_COMPARISONS, "argmax", "argmin", "count_nonzero"))(plainly)


@serves(*methods(*_ZERO_AT_ZERO, "reshape"))
def entrywise(f: Function, matrix: Matrix, *args: Any, **kwargs: Any) -> Matrix:
    """Follow SciPy's code, and do the same to the dropped zeros."""
    if f.__name__ == "reshape" and holds_scalars(matrix):
        return moved(f, matrix, *args, **kwargs)
    given, zeros = bare(matrix), dropped_from(matrix)
    result = followed(f)(given, *args, **kwargs)
    if result is given:
        return matrix
    if zeros is None or dtype_of(result).kind not in "fc":
        return result
    with np.errstate(divide="ignore"):
        found = entries(getattr(zeros, f.__name__)(*args, **kwargs))
    found = chosen(found, found[1] == 0)  # A negative power has no slope there.
    more = dropped_from(result)
    return with_dropped(result, found if more is None else joined(found, entries(more)))


@serves(*methods("transpose"))
def transpose(f: Function, matrix: Matrix, axes: Any = None, copy: bool = False) -> Matrix:
    if format_of(matrix) not in ("csr", "csc", "coo"):
        return moved(f, matrix, axes)
    view, zeros = _sharing(f, matrix, axes), dropped_from(matrix)
    if zeros is not None and view is not matrix:
        with_dropped(view, entries(zeros.transpose(axes)))
    return view.copy() if copy else view


@inspection
def _sharing(f: Function, matrix: Matrix, axes: Any) -> Matrix:
    """The transpose, around the very array of values that the matrix has."""
    view = f(matrix, axes)
    view.data = matrix.data
    return view


@serves(*methods("copy"))
def copy(f: Function, matrix: Matrix) -> Matrix:
    return _mapped(matrix, np.copy)


def _mapped(matrix: Matrix, linear: Function) -> Matrix:
    result, zeros = refilled(matrix, linear(stored_vector(matrix))), dropped_from(matrix)
    if zeros is None:
        return result
    coords, values = entries(zeros)
    return with_dropped(result, (coords, linear(values)))


@inspection
def is_scalar(x: Any) -> bool:
    return np.isscalar(x) or (isinstance(x, np.ndarray) and x.ndim == 0)


def scaled(matrix: Matrix, factor: Any) -> Matrix:
    return _mapped(matrix, lambda values: values * factor)


@serves(*methods("__imul__", "__itruediv__", formats=("bsr", "coo", "csc", "csr", "dia")))
def scale_in_place(f: Function, matrix: Matrix, other: Any) -> Any:
    zeros = dropped_from(matrix)
    if followed(f)(bare(matrix), other) is NotImplemented:
        return NotImplemented
    if zeros is not None:
        with_dropped(matrix, entries(zeros * other if f.__name__ == "__imul__" else zeros / other))
    return matrix


@serves(*methods("__truediv__"))
def divide(f: Function, matrix: Matrix, other: Any) -> Any:
    if not is_scalar(other):
        return followed(f)(matrix, other)
    dtype = dtype_of(plainly(f, matrix, other))
    return _mapped(matrix, lambda values: values.astype(dtype, copy=False) * (1 / other))


@serves(*methods("__add__", "__sub__", "__rsub__"))
def add(f: Function, matrix: Matrix, other: Any) -> Any:
    result = directly(f, matrix, other)
    if result is NotImplemented:
        return result
    left, right = (other, matrix) if f.__name__ == "__rsub__" else (matrix, other)
    is_sum = f.__name__ == "__add__"
    if not is_sparse(result):
        return shaped_as(
            result, dense(left) + dense(right) if is_sum else dense(left) - dense(right)
        )
    if is_scalar(other) and np.asarray(other).dtype.kind not in "fc" and other == 0:
        return -matrix if left is other else matrix.copy()  # As in sum(matrices).
    if is_constant(right):
        return holding_once(result, _terms(left, shape_of(result)))
    coords, values = _terms(right, shape_of(result))
    found = coords, values if is_sum else -1 * values
    if not is_constant(left):
        found = joined(_terms(left, shape_of(result)), found)
    return holding_once(result, found)


def _terms(x: Any, shape: Shape) -> Entries:
    return entries(x if is_sparse(x) else np.broadcast_to(x, shape))


@serves(*methods("multiply"))
def multiply(f: Function, matrix: Matrix, other: Any) -> Any:
    if is_scalar(other):
        return scaled(matrix, other)
    result = plainly(f, matrix, other)
    if result is NotImplemented:
        return result
    if not is_sparse(result):
        return shaped_as(result, dense(matrix) * dense(other))
    shape = shape_of(result)
    if not is_sparse(other):
        coords, values = _broadcast(matrix, shape)
        return holding(result, (coords, values * np.broadcast_to(np.asarray(other), shape)[coords]))
    matrix, other = (other, matrix) if shape_of(other) == shape else (matrix, other)
    coords, values = _broadcast(matrix, shape)
    factors = merged(entries(other), shape_of(other))
    slots = slots_in(factors, _narrowed(coords, shape_of(other)))
    coords, values = chosen((coords, values), slots >= 0)
    return holding(result, (coords, values * stored(factors)[slots[slots >= 0]]))


def _broadcast(matrix: Matrix, shape: Shape) -> Entries:
    coords, values = entries(matrix)
    if shape_of(matrix) == shape:
        return coords, values
    coords, index = _repeated(coords, shape_of(matrix), shape)
    return coords, values[index]


@inspection
def _repeated(coords: Coords, own: Shape, shape: Shape) -> tuple[Coords, Array]:
    """The places that broadcasting makes of some entries, and the entry that each one repeats."""
    index, missing = np.arange(len(coords[0])), len(shape) - len(own)
    axes = [np.zeros_like(index)] * missing + list(coords)
    for at, (before, size) in enumerate(zip((1,) * missing + own, shape, strict=True)):
        if before != size:
            count = len(index)
            index, *axes = [np.repeat(part, size) for part in (index, *axes)]
            axes[at] = np.tile(np.arange(size), count)
    return tuple(axes), index


@inspection
def _narrowed(coords: Coords, own: Shape) -> Coords:
    """The places of an operand that broadcasting takes some elements from."""
    return tuple([axis % size for axis, size in zip(coords[-len(own) :], own, strict=True)])


@serves(*methods("maximum", "minimum"))
def extreme(f: Function, matrix: Matrix, other: Any) -> Any:
    result, choose = plainly(f, matrix, other), getattr(np, f.__name__)
    if not is_sparse(result):
        return shaped_as(result, choose(dense(matrix), dense(other)))
    shape = shape_of(result)
    operands = [merged(entries(x), shape) for x in (matrix, other) if is_sparse(x)]
    coords = _union([result, *operands])
    values = [values_at(x, coords) for x in operands]
    return holding(result, (coords, choose(values[0], values[1] if is_sparse(other) else other)))


@inspection
def _union(matrices: list[Matrix]) -> Coords:
    axes = zip(*[places(matrix)[0] for matrix in matrices], strict=True)
    return tuple(pattern_of(tuple(map(np.concatenate, axes)), matrices[0].shape).coords)
