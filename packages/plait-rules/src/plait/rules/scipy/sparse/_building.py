"""Making sparse matrices, converting them, and tidying their storage."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._context import is_active
from ..._inspection import inspection
from ..._sparse.dropped_zeros import ATTRIBUTE, doubt_zeros, dropped_from, keeps_zeros
from ..._sparse.storage import Matrix, bare, put, stored, with_stored
from ..._types import Array, Function
from ._entries import (
    Entries,
    chosen,
    dense,
    entries,
    holding,
    merged,
    shaped_as,
    sloped,
    stored_vector,
)
from ._patterns import after, constant, format_of, is_sparse, plainly, shape_of, take_over
from ._serving import followed, methods, serves


@serves(*methods("__init__"))
def construct(f: Function, matrix: Matrix, arg1: Any, *args: Any, **kwargs: Any) -> None:
    if _only_keeps(matrix, arg1):
        followed(f)(matrix, bare(arg1) if is_sparse(arg1) else arg1, *args, **kwargs)
        _share_dropped(matrix, arg1)
        return
    result = plainly(type(matrix), arg1, *args, **kwargs)
    if isinstance(arg1, tuple):
        found = tuple([np.asarray(axis, np.intp) for axis in arg1[1]]), np.asarray(arg1[0])
    else:
        found = entries(arg1 if is_sparse(arg1) else np.reshape(arg1, shape_of(result)))
    take_over(matrix, holding(result, found))


@inspection
def _only_keeps(matrix: Matrix, given: Any) -> bool:
    """Tell whether a constructor takes its values as they are. It may then share their memory."""
    if is_sparse(given):
        return bool(given.format == matrix.format)
    if not isinstance(given, tuple):
        return False
    is_triplets = len(given) == 2 and not np.isscalar(given[1])
    return not is_triplets or matrix.format in ("coo", "dia")


@inspection
def _share_dropped(matrix: Matrix, source: Any) -> None:
    if matrix.dtype.kind in "fc" and (zeros := dropped_from(source)) is not None:
        setattr(matrix, ATTRIBUTE, zeros)


@serves(sparse.diags_array)
def diags_array(f: Function, diagonals: Any, /, *, format: Any = None, **options: Any) -> Matrix:
    result = plainly(f, diagonals, **options)
    given = [diagonals] if np.ndim(options.get("offsets", 0)) == 0 else diagonals
    slots = _slots_of_diagonals(result)
    terms = [_fitted(np.asarray(x), len(own)) for x, own in zip(given, slots, strict=True)]
    matrix = sloped(result, np.concatenate(slots), np.concatenate(terms))
    return matrix if format is None else matrix.asformat(format)


@inspection
def _slots_of_diagonals(matrix: Matrix) -> list[Array]:
    (rows, columns), width = matrix.shape, matrix.data.shape[1]
    return [
        at * width + np.arange(max(offset, 0), min(rows + offset, columns))
        for at, offset in enumerate(matrix.offsets.tolist())
    ]


def _fitted(diagonal: Array, length: int) -> Array:
    """SciPy cuts a diagonal that is too long, and repeats one of a single value."""
    if diagonal.shape == (length,):
        return diagonal
    return np.broadcast_to(np.ravel(diagonal)[:length], (length,))


@serves(*methods("tobsr", "tocoo", "tocsc", "tocsr", "todia", "todok", "tolil"))
def convert(f: Function, matrix: Matrix, *args: Any, **kwargs: Any) -> Matrix:
    source, target = format_of(matrix), f.__name__.removeprefix("to")
    if source == target and not (args or kwargs.get("copy") or kwargs.get("blocksize")):
        return matrix
    if source == target or (target == "coo" and source in ("csr", "csc")):
        given = bare(matrix)
        result = followed(f)(given, *args, **kwargs)
        if result is given:
            return matrix
        _share_dropped(result, matrix)
        return result
    return holding(plainly(f, matrix, *args, **kwargs), entries(matrix))


@serves(*methods("toarray", "todense"))
def to_array(f: Function, matrix: Matrix, order: Any = None, out: Any = None) -> Any:
    result = plainly(f, matrix, order, None if out is None else _blank(out))
    if out is None:
        array = dense(matrix)
        return shaped_as(result, array if result.flags.c_contiguous else np.asfortranarray(array))
    out[...] = dense(matrix)
    return shaped_as(result, out) if isinstance(result, np.matrix) else out


@inspection
def _blank(array: Array) -> Array:
    return np.empty_like(array)


@serves(*methods("sort_indices"))
def sort_indices(f: Function, matrix: Matrix) -> None:
    if not _flag(matrix, "has_sorted_indices"):
        result, slots = _sorted(f, matrix)
        _overwrite(matrix, sloped(result, slots, stored_vector(matrix)))


@inspection
def _sorted(f: Function, matrix: Matrix) -> tuple[Matrix, Array]:
    """A sorted constant copy of a matrix, and the slot to which each value has moved."""
    numbers = after(f, with_stored(matrix, np.arange(matrix.data.size)))
    order = np.ravel(numbers.data)
    slots = np.empty_like(order)
    slots[order] = np.arange(len(order))
    return put(numbers, np.ravel(matrix.data)[order]), slots


@serves(*methods("sum_duplicates"))
def sum_duplicates(f: Function, matrix: Matrix) -> None:
    if format_of(matrix) != "coo":
        matrix.sort_indices()  # That is quicker, and often enough.
    if not _flag(matrix, "has_canonical_format"):
        _overwrite(matrix, holding(after(f, constant(matrix)), entries(matrix)))


@serves(*methods("eliminate_zeros"))
def eliminate_zeros(f: Function, matrix: Matrix) -> None:
    if not keeps_zeros():
        _overwrite(matrix, holding(after(f, constant(matrix)), entries(matrix)))


@inspection
def _flag(matrix: Matrix, name: str) -> bool:
    return bool(getattr(matrix, name))


def _overwrite(matrix: Matrix, new: Matrix) -> None:
    """Compressed formats are tidied in their own memory, which other arrays may share."""
    values = stored(new)
    if format_of(matrix) != "coo":
        memory = stored(matrix)[: len(values)]
        memory[...] = values
        _move_into(matrix, new, memory)
    _keep_dropped(new, matrix)
    take_over(matrix, new)


@inspection
def _move_into(matrix: Matrix, new: Matrix, memory: Array) -> None:
    indices = matrix.indices[: len(memory)]
    indices[:], matrix.indptr[:] = new.indices, new.indptr
    new.data, new.indices, new.indptr = memory, indices, matrix.indptr


@inspection
def _keep_dropped(new: Matrix, old: Matrix) -> None:
    if dropped_from(new) is None:
        _share_dropped(new, old)


def _nonzero_entries(matrix: Matrix) -> Entries:
    """Leave out the zeros as SciPy does, unless this run is to keep them."""
    found = entries(matrix)
    is_zero = found[1] == 0
    if is_active(found[1]) and np.any(is_zero):
        if keeps_zeros():
            return found
        doubt_zeros(found[1].dtype)
    return chosen(found, ~is_zero)


@serves(*methods("nonzero"))
def nonzero(f: Function, matrix: Matrix) -> Any:
    return _nonzero_entries(matrix)[0]


@serves(sparse.find)
def find(f: Function, A: Any) -> Any:
    (rows, columns), values = _nonzero_entries(merged(entries(A), shape_of(A)))
    return rows, columns, values
