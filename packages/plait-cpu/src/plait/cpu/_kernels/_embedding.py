"""The gradient of an embedding."""

from typing import Any

from .._runtime._buffers import empty
from .._runtime._launch import routine
from ._operands import Floats, Integers, serves

_ADD_ROWS = routine("copying.add_rows")


@serves("embedding_gradient")
def embedding_gradient(dy: Floats, ids: Integers, count: int) -> Any:
    if not dy.ndim or dy.shape[:-1] != ids.shape or ids.min() < 0 or ids.max() >= count:
        return NotImplemented
    table = empty((count, dy.shape[-1]))
    _ADD_ROWS(count, table.size + dy.size, ids.size, dy.shape[-1], ids, dy, table)
    return table
