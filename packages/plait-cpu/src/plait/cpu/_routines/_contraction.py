"""A product of two matrices that are given by tables of offsets, one block at a time."""

import math
from collections.abc import Callable

from .._simd._language import LANES, Floats, Ints
from .._simd._memory import absent, given, prefetch
from .._simd._products import call_product
from .._simd._tiles import lanewise_tile

_ROWS = 9  # The taps of the commonest filter, which are the rows of its gradient.
_DEPTH = 80


def contract(
    start: int,
    stop: int,
    scratch: Floats,
    calls: Ints,
    blocks: Ints,
    a_rows: Ints,
    a_columns: Ints,
    b_rows: Ints,
    c_rows: Ints,
    b_step: int,
    a: Floats,
    b: Floats,
    c: Floats,
    bias: Floats,
    floor: float,
) -> None:
    """Compute some blocks. Each is three offsets, its first row and depth, and its three sizes."""
    for index in range(start, stop):
        block = blocks + 8 * index
        top, front = block[3], block[4]
        call_product(
            calls[2],
            top,
            top + block[5],
            scratch,
            calls,
            a + block[0],
            a_rows,
            a_columns + front,
            b + block[1],
            b_rows + front,
            b_step,
            c + block[2],
            c_rows,
            block[6],
            block[7],
            bias + block[2] if given(bias) else bias,
            False,
            floor,
        )


def lanewise(picking: str) -> Callable[..., None]:
    """Make the routine for columns that come in small groups, each with an `a` of its own.

    A group reads `inputs` floats of `a` and has `outputs` columns. See `lanewise_tile` for `picks`.
    """
    multiply, by_rows = lanewise_tile(_ROWS, picking), picking == "rows"

    def contract_groups(
        start: int,
        stop: int,
        scratch: Floats,
        blocks: Ints,
        a_rows: Ints,
        a_columns: Ints,
        b_rows: Ints,
        c_rows: Ints,
        picks: Floats,
        inputs: int,
        outputs: int,
        a: Floats,
        b: Floats,
        c: Floats,
        bias: Floats,
        floor: float,
    ) -> None:
        together = LANES // max(inputs, outputs)
        for index in range(start, stop):
            block = blocks + 8 * index
            bottom, back, groups = block[3] + block[5], block[4] + block[6], block[7] // outputs
            for front in range(block[4], back, _DEPTH):
                last = front + _DEPTH >= back
                furthest = max(a_columns[front], a_columns[min(front + _DEPTH, back) - 1])
                for top in range(block[3], bottom, _ROWS):
                    for group in range(0, groups, together):
                        count = min(together, groups - group)
                        source, j = a + (block[0] + group * inputs), group * outputs
                        # A tile has too little arithmetic to hide a wait for memory.
                        for row in range(top + _ROWS, min(top + 2 * _ROWS, bottom)):
                            prefetch(source + (a_rows[row] + furthest))
                            prefetch(c + (block[2] + j + c_rows[row]))
                        multiply(
                            source,
                            a_rows + top,
                            a_columns + front,
                            picks + (top if by_rows else front) * LANES,
                            count * inputs,
                            b + (block[1] + j),
                            b_rows + front,
                            c + (block[2] + j),
                            c_rows + top,
                            bottom - top,
                            min(_DEPTH, back - front),
                            count * outputs,
                            bias + (block[2] + j) if last and given(bias) else absent(),
                            front > block[4],
                            floor if last else -math.inf,
                        )

    return contract_groups
