"""Looking up rows in a table."""

import numpy as np

from plait import rules

from .._kernels._embedding import embedding_gradient
from .._types import Array, Pullback

# Below this share of the table, a cotangent is better scattered than built whole.
_FEW_ROWS = 1 / 8


def lookup(table: Array, ids: Array) -> Array:
    """Give ``table[ids]``, for ids known to be in range."""
    # In half precision, scattering would round away the many small parts of a common id.
    if ids.ndim and ids.size < _FEW_ROWS * table.shape[0] and table.dtype != np.float16:
        return table[ids]
    return _lookup_many(table, ids)


@rules.primitive
def _lookup_many(table: Array, ids: Array) -> Array:
    return np.take(table, ids, axis=0)


@rules.rrule(_lookup_many)
def _lookup_many_rule(table: Array, ids: Array) -> tuple[Array, Pullback]:
    count = table.shape[0]
    return _lookup_many(table, ids), lambda dy: (embedding_gradient(dy, ids, count), None)
