"""The two halves of a matrix product ``c = a @ b``: packing `b`, and multiplying by it.

A matrix is an address and tables of offsets: element ``(i, k)`` of `a` is at
``a[a_rows[i] + a_columns[k]]``. That describes a transposed matrix, or the patches of an image,
as easily as a plain one, so `a` is never copied.

The halves and the whole are routines, which others call by address so as to share their code.
"""

import math
from collections.abc import Callable
from typing import Any

from .._registers import registers
from ._calls import by_address
from ._language import I64, LANES, Builder, Floats, Ints, inline, instruction
from ._memory import absent, advance, given, load, load_whole, prefetch, store_whole
from ._tiles import tile
from ._vectors import transposed

PANEL = registers().panel
_WIDEST = 256
_DEEPEST = 384
_FEW = 4
_LOOK_AHEAD = 6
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
def _spaced(offsets: Ints, count: int, step: int) -> bool:
    """Tell whether some offsets are all the same step apart."""
    errors = 0
    for k in range(1, count):
        errors |= offsets[k] - offsets[k - 1] - step
    return errors == 0


@inline
def _pack_rows(packed: Floats, b: Floats, b_rows: Ints, depth: int, width: int) -> None:
    for k in range(depth):
        row, ahead = b + b_rows[k], b + b_rows[min(k + _LOOK_AHEAD, depth - 1)]
        left = 0
        while left < width:
            stride = _stride(width - left)
            place = packed + (left * depth + k * stride)
            for j in range(0, PANEL, LANES):
                if j < stride:
                    prefetch(ahead + (left + j))
                    store_whole(place + j, load(row + (left + j), width - left - j))
            left += PANEL


@inline
def _pack_columns(
    packed: Floats, b: Floats, b_rows: Ints, b_step: int, depth: int, width: int
) -> None:
    column = 0
    while column < width:
        left = column - column % PANEL
        stride, columns = _stride(width - left), min(LANES, width - column)
        source, place = b + column * b_step, packed + (left * depth + column - left)
        k = 0
        while k < depth:
            if columns == LANES and k + LANES <= depth and _spaced(b_rows + k, LANES, 1):
                _transpose(source + b_rows[k], b_step, place + k * stride, stride)
                k += LANES
                continue
            store_whole(place + k * stride, 0.0)
            for lane in range(LANES):
                if lane < columns:
                    place[k * stride + lane] = source[b_rows[k] + lane * b_step]
            k += 1
        column += LANES


def pack(
    start: int, stop: int, packed: Floats, b: Floats, b_rows: Ints, b_step: int, depth: int
) -> None:
    """Copy the columns from `start` to `stop` of ``b[b_rows[k] + b_step * j]`` into panels."""
    if b_step == 1:
        _pack_rows(packed, b + start, b_rows, depth, stop - start)
    else:
        _pack_columns(packed, b + start * b_step, b_rows, b_step, depth, stop - start)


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
                    stop - row,
                    depth,
                    min(PANEL, width - left),
                    bias + left if given(bias) else bias,
                    accumulate,
                    floor,
                )


call_pack = by_address(pack)
call_multiply = by_address(multiply)


def product(
    start: int,
    stop: int,
    scratch: Floats,
    calls: Ints,
    a: Floats,
    a_rows: Ints,
    a_columns: Ints,
    b: Floats,
    b_rows: Ints,
    b_step: int,
    c: Floats,
    c_rows: Ints,
    depth: int,
    width: int,
    bias: Floats,
    accumulate: bool,
    floor: float,
) -> None:
    """Do both halves, for a piece of `b` at a time that stays in the level 2 cache.

    `calls` begins with the addresses of `pack` and `multiply`.
    """
    # With very few rows the packing is most of the work, and is fastest in the nearest cache.
    deepest = LANES if stop - start <= _FEW and b_step == 1 and width >= _WIDEST else _DEEPEST
    widest = LANES if stop - start <= _FEW and b_step != 1 else _WIDEST
    passes = (depth - 1) // deepest + 1
    depth_step = ((depth - 1) // (passes * LANES) + 1) * LANES
    left = 0
    while left < width:
        right = min(left + widest, width)
        front = 0
        while front < depth:
            count = min(depth_step, depth - front)
            last = front + count == depth
            if b_step == 1 and width == _stride(width) and _spaced(b_rows + front, count, width):
                packed = b + b_rows[front]  # It is a panel already.
            else:
                packed = scratch
                call_pack(calls[0], left, right, scratch, b, b_rows + front, b_step, count)
            call_multiply(
                calls[1],
                start,
                stop,
                packed,
                a,
                a_rows,
                a_columns + front,
                c + left,
                c_rows,
                count,
                right - left,
                bias + left if last and given(bias) else absent(),
                accumulate or front > 0,
                floor if last else -math.inf,
            )
            front += count
        left = right


call_product = by_address(product)
