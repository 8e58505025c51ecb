"""Summing down the columns of a matrix on several threads, always in the same order.

The rows are cut into parts. Each part leaves its sums in a row of its own, for the caller to add.
Within a part, a few rows at a time are summed in a register, which also rounds less than a single
running total does.
"""

from ._language import inline


@inline
def block_of(width: int) -> int:
    """Give the rows to sum at a time: few of a wide matrix, so that memory is read in order."""
    return 16 if width <= 64 else 8 if width <= 128 else 4


@inline
def rows_of(part: int, parts: int, rows: int) -> tuple[int, int]:
    """Give the bounds of a part."""
    return part * rows // parts, (part + 1) * rows // parts
