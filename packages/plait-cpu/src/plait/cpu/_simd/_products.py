"""The two halves of a matrix product ``c = a @ b``: packing `b`, and multiplying by it.

A matrix is an address and tables of offsets: element ``(i, k)`` of `a` is at
``a[a_rows[i] + a_columns[k]]``. That describes a transposed matrix, or the patches of an image,
as easily as a plain one, so `a` is never copied.

Both halves are routines, which others call by address so as to share one copy of the code.
"""

import math
from collections.abc import Callable
from typing import Any

from .._runtime._target import target
from ._calls import by_address
from ._language import I64, LANES, Builder, Floats, Ints, inline, instruction
from ._memory import absent, advance, given, load, load_whole, store_whole
from ._tiles import tile
from ._vectors import transposed

PANEL = target().panel
_WIDEST = 256
_DEEPEST = 384
_BAND = 48  # The rows that meet every panel in turn, while they are in the nearest cache.


@inline
def _stride(remaining: int) -> int:
    """Give the floats in one row of a panel: whole vectors, with zeros after the last column."""
    return min(PANEL, (remaining + LANES - 1) // LANES * LANES)


@instruction
def _transpose(
    builder: Builder, source: Floats, step: int, destination: Floats, stride: int
) -> None:
    def rows(start: Any, distance: Any) -> list[Any]:
        return [advance(builder, start, builder.mul(distance, I64(i))) for i in range(LANES)]

    square = transposed(builder, [load_whole(builder, row) for row in rows(source, step)])
    for place, row in zip(rows(destination, stride), square, strict=True):
        store_whole(builder, place, row)


@inline
def _adjacent(offsets: Ints, count: int) -> bool:
    gaps = 0
    for k in range(count):
        gaps |= offsets[k] - offsets[0] - k
    return gaps == 0


def pack(
    start: int, stop: int, packed: Floats, b: Floats, b_rows: Ints, b_step: int, depth: int
) -> None:
    """Copy the columns from `start` to `stop` of ``b[b_rows[k] + b_step * j]`` into panels."""
    width = stop - start
    b += start * b_step
    for top in range(0, depth, LANES):
        count = min(LANES, depth - top)
        rows = b_rows + top
        square = b_step != 1 and count == LANES and _adjacent(rows, LANES)
        for left in range(0, width, PANEL):
            stride = _stride(width - left)
            corner = packed + (left * depth + top * stride)
            if b_step == 1:
                for k in range(count):
                    for j in range(0, stride, LANES):
                        values = load(b + (rows[k] + left + j), width - left - j)
                        store_whole(corner + (k * stride + j), values)
                continue
            for j in range(0, stride, LANES):
                source = b + (left + j) * b_step
                columns = min(LANES, width - left - j)
                if square and columns == LANES:
                    _transpose(source + rows[0], b_step, corner + j, stride)
                    continue
                for k in range(count):
                    store_whole(corner + (k * stride + j), 0.0)
                    lane = 0
                    while lane < columns:
                        corner[k * stride + j + lane] = source[rows[k] + lane * b_step]
                        lane += 1


@instruction
def _any_tile(
    builder: Builder,
    a: Floats,
    a_rows: Ints,
    a_columns: Ints,
    panel: Floats,
    c: Floats,
    c_rows: Ints,
    height: int,
    depth: int,
    width: int,
    bias: Floats,
    accumulate: bool,
    floor: float,
) -> int:
    """Compute the tile that best fits the `height` by `width` that remain, and give its rows."""
    done = builder.append_basic_block()
    taken = []
    for vectors in range(1, PANEL // LANES + 1):
        tallest = 6 if vectors * LANES == PANEL else 8
        for rows in (2, 4, tallest):
            fits = builder.icmp_signed("<=", width, I64(vectors * LANES))
            if rows != tallest:
                fits = builder.and_(fits, builder.icmp_signed("<=", height, I64(rows)))
            with builder.if_then(fits):
                operands = a, a_rows, a_columns, panel, c, c_rows
                emit: Callable[..., None] = tile(rows, vectors)
                emit(builder, *operands, height, depth, width, bias, accumulate, floor)
                taken.append((I64(rows), builder.block))
                builder.branch(done)
    builder.unreachable()
    builder.position_at_end(done)
    result: Any = builder.phi(I64)
    for case in taken:
        result.add_incoming(*case)
    return result  # type: ignore[no-any-return]


def multiply(
    start: int,
    stop: int,
    packed: Floats,
    a: Floats,
    a_rows: Ints,
    a_columns: Ints,
    c: Floats,
    c_rows: Ints,
    depth: int,
    width: int,
    bias: Floats,
    accumulate: bool,
    floor: float,
) -> None:
    """Set the rows from `start` to `stop` of `c` to ``max(a @ b + bias, floor)``.

    Row `i` of `c` is the `width` floats at ``c + c_rows[i]``. With `accumulate`, what it held is
    added too. The bias is optional.
    """
    for top in range(start, stop, _BAND):
        bottom = min(top + _BAND, stop)
        for left in range(0, width, PANEL):
            row = top
            while row < bottom:
                row += _any_tile(
                    a,
                    a_rows + row,
                    a_columns,
                    packed + left * depth,
                    c + left,
                    c_rows + row,
                    bottom - row,
                    depth,
                    min(PANEL, width - left),
                    bias + left if given(bias) else bias,
                    accumulate,
                    floor,
                )


call_pack = by_address(pack)
call_multiply = by_address(multiply)


@inline
def product(
    calls: Ints,
    scratch: Floats,
    a: tuple[Floats, Ints, Ints],
    b: tuple[Floats, Ints, int],
    c: tuple[Floats, Ints],
    sizes: tuple[int, int, int],
    bias: Floats,
    accumulate: bool,
    floor: float,
) -> None:
    """Do both halves, for a piece of `b` at a time that stays in the level 2 cache.

    `calls` holds the addresses of `pack` and `multiply`. `sizes` is the height, depth and width.
    """
    height, depth, width = sizes
    passes = (depth - 1) // _DEEPEST + 1
    depth_step = ((depth - 1) // (passes * LANES) + 1) * LANES
    left = 0
    while left < width:
        right = min(left + _WIDEST, width)
        front = 0
        while front < depth:
            count = min(depth_step, depth - front)
            last = front + count == depth
            call_pack(calls[0], left, right, scratch, b[0], b[1] + front, b[2], count)
            call_multiply(
                calls[1],
                0,
                height,
                scratch,
                a[0],
                a[1],
                a[2] + front,
                c[0] + left,
                c[1],
                count,
                right - left,
                bias + left if last and given(bias) else absent(),
                accumulate or front > 0,
                floor if last else -math.inf,
            )
            front += count
        left = right
