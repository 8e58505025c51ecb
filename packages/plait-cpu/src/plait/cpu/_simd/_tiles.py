"""The register tile, which does the arithmetic of every product and convolution."""

import itertools
from collections.abc import Callable
from typing import Any

from ._language import I64, LANES, VECTOR, Builder, Floats, Ints, broadcast, instruction, intrinsic
from ._memory import (
    advance,
    first_lanes,
    given,
    load_masked,
    load_whole,
    prefetch,
    store_masked,
    store_whole,
)
from ._vectors import at_least, fma

Grid = list[list[Any]]

_COMING = 8


def tile(rows: int, vectors: int) -> Callable[..., Any]:
    """Make the instruction that computes `rows` rows of a product, each `vectors` vectors wide.

    See `_products.multiply` for the arguments. `height` is all the rows that remain, which may
    be fewer than `rows`. `width` may end inside the last vector.
    """

    @instruction
    def multiply_tile(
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
    ) -> None:
        # Spare rows repeat the last one: they read what it reads, and write what it writes.
        last = builder.sub(height, I64(1))
        indices = [intrinsic(builder, "llvm.smin.i64", I64, I64(row), last) for row in range(rows)]
        sources = [_looked_up(builder, a, a_rows, index) for index in indices]
        places = [
            _spread(builder, _looked_up(builder, c, c_rows, index), vectors) for index in indices
        ]
        for place in itertools.chain(*places):
            prefetch(builder, place)
        coming = _coming_rows(builder, a, a_rows, rows, last) if rows > 4 and vectors > 1 else None
        sums = _sum_products(builder, sources, coming, a_columns, panel, depth, vectors)

        tail = builder.sub(width, I64((vectors - 1) * LANES))
        with builder.if_else(builder.icmp_signed("==", tail, I64(LANES))) as (whole, partial):
            with whole:
                _finish(builder, sums, places, None, bias, accumulate, floor)
            with partial:
                _finish(builder, sums, places, first_lanes(builder, tail), bias, accumulate, floor)

    return multiply_tile


def _looked_up(builder: Builder, base: Any, offsets: Any, index: Any) -> Any:
    return advance(builder, base, builder.load(advance(builder, offsets, index)))


def _spread(builder: Builder, start: Any, vectors: int) -> list[Any]:
    return [advance(builder, start, vector * LANES) for vector in range(vectors)]


def _coming_rows(builder: Builder, a: Any, a_rows: Any, rows: int, last: Any) -> Any:
    """Emit a list of the rows of the next tile, for this one to prefetch in turn."""
    with builder.goto_entry_block():
        coming = builder.alloca(a.type, _COMING)
    for at in range(_COMING):
        index = intrinsic(builder, "llvm.smin.i64", I64, I64(rows + at), last)
        builder.store(_looked_up(builder, a, a_rows, index), advance(builder, coming, at))
    return coming


def _sum_products(
    builder: Builder,
    sources: list[Any],
    coming: Any,
    a_columns: Any,
    panel: Any,
    depth: Any,
    vectors: int,
) -> Grid:
    """Emit the loop that adds one outer product to the registers for each of `depth` > 0 steps."""
    before = builder.block
    loop, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    step = builder.phi(I64)
    carried = [[builder.phi(VECTOR) for _ in range(vectors)] for _ in sources]

    panel_row = advance(builder, panel, builder.mul(step, I64(vectors * LANES)))
    right = [load_whole(builder, place) for place in _spread(builder, panel_row, vectors)]
    if coming is not None:
        row = builder.load(advance(builder, coming, builder.and_(step, I64(_COMING - 1))))
        prefetch(builder, _looked_up(builder, row, a_columns, step))
    sums = []
    for source, row in zip(sources, carried, strict=True):
        left = broadcast(builder, builder.load(_looked_up(builder, source, a_columns, step)))
        sums.append([fma(builder, left, b, old) for b, old in zip(right, row, strict=True)])
        for old, new in zip(row, sums[-1], strict=True):
            old.add_incoming(VECTOR(None), before)
            old.add_incoming(new, loop)

    following = builder.add(step, I64(1))
    step.add_incoming(I64(0), before)
    step.add_incoming(following, loop)
    builder.cbranch(builder.icmp_signed("<", following, depth), loop, after)
    builder.position_at_end(after)
    return sums


def _finish(
    builder: Builder, sums: Grid, places: Grid, mask: Any, bias: Any, accumulate: Any, floor: Any
) -> None:
    """Emit the end of a tile. The mask, if any, is for the last vector of each row."""

    def read(row: list[Any]) -> list[Any]:
        last = load_masked(builder, row[-1], mask) if mask else load_whole(builder, row[-1])
        return [*(load_whole(builder, place) for place in row[:-1]), last]

    def offsets() -> Grid:
        return [read(_spread(builder, bias, len(places[0])))] * len(places)

    sums = _add_if(builder, accumulate, sums, lambda: [read(row) for row in places])
    sums = _add_if(builder, given(builder, bias), sums, offsets)
    floors = broadcast(builder, floor)
    for row, values in zip(places, sums, strict=True):
        for place, value in zip(row, values, strict=True):
            if mask and place is row[-1]:
                store_masked(builder, place, at_least(builder, value, floors), mask)
            else:
                store_whole(builder, place, at_least(builder, value, floors))


def _add_if(builder: Builder, condition: Any, sums: Grid, terms: Callable[[], Grid]) -> Grid:
    before = builder.block
    with builder.if_then(condition):
        added = [list(map(builder.fadd, *rows)) for rows in zip(sums, terms(), strict=True)]
        inside = builder.block

    def merge(old: Any, new: Any) -> Any:
        merged = builder.phi(VECTOR)
        merged.add_incoming(old, before)
        merged.add_incoming(new, inside)
        return merged

    return [list(map(merge, *rows)) for rows in zip(sums, added, strict=True)]
