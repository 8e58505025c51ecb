"""Summing down the columns of a matrix on several threads, always in the same order.

The rows are cut into parts. Each part leaves its sums in a row of its own, for the caller to add.
Within a part, a few rows at a time are summed in a register, which also rounds less than a single
running total does.
"""

from ._language import inline

BLOCK = 16


@inline
def rows_of(part: int, parts: int, rows: int) -> tuple[int, int]:
    """Give the bounds of a part."""
    return part * rows // parts, (part + 1) * rows // parts
