"""Long sums in single precision, and summing down the columns of a matrix on several threads.

The rows are cut into parts. Each part leaves its sums in a row of its own, for the caller to add,
always in the same order. Within a part, a few rows at a time are summed in a register, which also
rounds less than a single running total does.
"""

import math

from ._language import LANES, Vector, inline
from ._vectors import where

STRETCH = 64 * LANES
"""The floats of a row to sum in one register, before they are added to a total with `carry`."""


@inline
def carry(total: Vector, recent: Vector) -> tuple[Vector, Vector]:
    """Add recent terms to a total. Give it, and what was rounded away, to start the next terms."""
    grown = total + recent
    return grown, where(abs(grown) < math.inf, recent - (grown - total), 0.0)


@inline
def block_of(width: int) -> int:
    """Give the rows to sum at a time: few of a wide matrix, so that memory is read in order."""
    return 16 if width <= 64 else 8 if width <= 128 else 4


@inline
def rows_of(part: int, parts: int, rows: int) -> tuple[int, int]:
    """Give the bounds of a part."""
    return part * rows // parts, (part + 1) * rows // parts
