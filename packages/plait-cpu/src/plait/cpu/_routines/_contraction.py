"""A product of two matrices that are given by tables of offsets, one block at a time."""

from .._simd._language import Floats, Ints
from .._simd._memory import given
from .._simd._products import call_product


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
