"""The gradient of looking up rows in a table."""

import numpy as np

from plait import devices

from .._arrays import narrowed, rows, widened
from .._types import Array


@devices.kernel("embedding_gradient")
def embedding_gradient(dy: Array, ids: Array, count: int) -> Array:
    """Give the cotangent of a table of ``count`` rows, from that of ``table[ids]``.

    ``ids`` holds integers of any dtype and shape, known to be in range, and ``dy`` is
    ``(*ids.shape, size)``. The result is ``(count, size)``. Repeated ids add up.
    """
    parts = widened(rows(dy))
    total = np.zeros_like(parts, shape=(count, dy.shape[-1]), order="C")
    np.add.at(total, np.ravel(ids), parts)
    return narrowed(total, dy)
