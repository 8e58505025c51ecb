"""Adding up rows by their ids: the gradient of an embedding, and its sparse step."""

from typing import Any

import numpy as np

from .._runtime._buffers import FLOAT, empty
from .._runtime._launch import routine
from ._operands import Array, Floats, Integers, serves

_ADD_ROWS = routine("copying.add_rows")


@serves("embedding_gradient")
def embedding_gradient(dy: Floats, ids: Integers, count: int) -> Any:
    if not dy.ndim or dy.shape[:-1] != ids.shape or ids.min() < 0 or ids.max() >= count:
        return NotImplemented
    table = empty((count, dy.shape[-1]))
    _ADD_ROWS(count, table.size + dy.size, ids.size, dy.shape[-1], ids, dy, 1.0, True, table)
    return table


@serves("add_at_rows")
def add_at_rows(total: Array, ids: Integers, rows: Floats) -> Any:
    return _add_to_rows(total, ids, rows, 1.0)


@serves("descend_rows")
def descend_rows(table: Array, ids: Integers, gradient: Floats, lr: float) -> Any:
    return _add_to_rows(table, ids, gradient, -lr)


def _add_to_rows(table: Array, ids: Array, rows: Array, factor: float) -> Any:
    if not (type(table) is np.ndarray and table.dtype == FLOAT and table.flags.carray):
        return NotImplemented
    if not table.ndim or rows.shape != ids.shape + table.shape[1:] or np.ndim(factor):
        return NotImplemented
    if ids.min() < 0 or ids.max() >= len(table) or np.may_share_memory(table, rows):
        return NotImplemented
    width = rows.size // ids.size
    _ADD_ROWS(len(table), 2 * rows.size, ids.size, width, ids, rows, float(factor), False, table)
    return None
