"""The product of a sparse matrix with an array, in machine code."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._sparse.storage import Matrix, bare
from ..._types import Array
from ...native import decline, native_method

_PLACES = {
    "csr": ("indptr", "indices"),
    "csc": ("indptr", "indices"),
    "coo": ("row", "col"),
    "dia": ("offsets",),
}
_ARRAYS = [getattr(sparse, f"{name}_array") for name in _PLACES]
_MATRICES = [getattr(sparse, f"{name}_matrix") for name in _PLACES]


def _storage_of(matrix: Matrix) -> Any:
    if matrix.ndim != 2 or bare(matrix) is not matrix:  # Its dropped zeros may need a gradient.
        return None
    places = tuple([getattr(matrix, name) for name in _PLACES[matrix.format]])
    return matrix.format, tuple(map(int, matrix.shape)), matrix.data, places


@native_method([*_ARRAYS, *_MATRICES], "__matmul__", _storage_of)
@native_method([*_ARRAYS, *_MATRICES], "dot", _storage_of)
@native_method(_MATRICES, "__mul__", _storage_of)
def _product(matrix: Any, other: Array) -> Array:
    form, (height, width), data, places = matrix
    if not isinstance(other, np.ndarray) or other.ndim not in (1, 2):
        decline("a sparse matrix is compiled only in a product with a vector or a dense matrix")
    result = np.zeros((height, *other.shape[1:]), np.result_type(data, other))
    if result.dtype.kind != "f":
        decline("a sparse product is compiled only for floats")
    if len(other) != width:
        raise ValueError
    if form == "dia":
        for at, offset in enumerate(places[0]):
            start, stop = max(int(offset), 0), min(height + int(offset), width, data.shape[1])
            if start < stop:
                terms = (data[at, start:stop] * other[start:stop].T).T
                result[start - offset : stop - offset] += terms
    elif form == "coo":
        rows, columns = places
        for at in range(len(data)):
            result[rows[at]] += data[at] * other[columns[at]]
    else:
        starts, indices = places
        for line in range(len(starts) - 1):
            for at in range(starts[line], starts[line + 1]):
                if form == "csr":
                    result[line] += data[at] * other[indices[at]]
                else:
                    result[indices[at]] += data[at] * other[line]
    return result
