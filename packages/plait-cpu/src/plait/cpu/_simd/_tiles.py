"""The register tile, which does the arithmetic of every product and convolution."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ._language import I64, LANES, VECTOR, Builder, Floats, Ints, broadcast, instruction, intrinsic
from ._memory import Mover, advance, first_lanes, given, load_whole, prefetch, whole_or_masked
from ._vectors import at_least, fma, permuted

Row = list[Any]
Grid = list[Row]
Factors = tuple[Iterator[Any], Row]  # The left ones come one at a time, to spare registers.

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
        indices = _indices(builder, range(rows), height)
        sources = [_looked_up(builder, a, a_rows, index) for index in indices]
        places = [
            _spread(builder, _looked_up(builder, c, c_rows, index), vectors) for index in indices
        ]
        for place in itertools.chain(*places):
            prefetch(builder, place)
        busy = rows * vectors >= 16  # With arithmetic enough to hide a prefetch.
        coming = _coming_rows(builder, a, a_rows, rows, height) if busy else None
        factors = functools.partial(_outer, builder, sources, coming, a_columns, panel, vectors)
        sums = _sum_products(builder, (rows, vectors), depth, factors)

        tail = builder.sub(width, I64((vectors - 1) * LANES))
        for mover in whole_or_masked(builder, tail):
            _finish(mover, sums, places, bias, accumulate, floor)

    return multiply_tile


def lanewise_tile(rows: int, picking: str) -> Callable[..., Any]:
    """Make a tile that is one vector wide, in which each lane is a product of its own.

    An element of `a` is then `a_width` floats, and `b` is not packed but has the rows `b_rows`.
    With a `picking` of "none", each lane takes the float in its own place. With "rows" or "depth",
    `picks` has a vector of indices for each row or step, that says which float each lane takes.
    """

    @instruction
    def multiply_tile(
        builder: Builder,
        a: Floats,
        a_rows: Ints,
        a_columns: Ints,
        picks: Floats,
        a_width: int,
        b: Floats,
        b_rows: Ints,
        c: Floats,
        c_rows: Ints,
        height: int,
        depth: int,
        width: int,
        bias: Floats,
        accumulate: bool,
        floor: float,
    ) -> None:
        indices = _indices(builder, range(rows), height)
        sources = [_looked_up(builder, a, a_rows, index) for index in indices]
        places = [[_looked_up(builder, c, c_rows, index)] for index in indices]

        def order(index: Any) -> Any:
            return load_whole(builder, advance(builder, picks, builder.mul(index, I64(LANES))))

        by_row = list(map(order, indices)) if picking == "rows" else []

        def factors(of_a: Mover, of_b: Mover, step: Any) -> Factors:
            right = of_b.read(_looked_up(builder, b, b_rows, step))
            lefts = (of_a.read(_looked_up(builder, row, a_columns, step)) for row in sources)
            if picking == "none":
                return lefts, [right]
            orders = by_row or [order(step)] * rows
            return map(functools.partial(permuted, builder), lefts, orders), [right]

        narrowest = intrinsic(builder, "llvm.smin.i64", I64, a_width, width)
        for mover in whole_or_masked(builder, narrowest):
            of_a, of_b = (
                mover if mover.mask is None else Mover(builder, first_lanes(builder, count))
                for count in (a_width, width)
            )
            sums = _sum_products(builder, (rows, 1), depth, functools.partial(factors, of_a, of_b))
            _finish(of_b, sums, places, bias, accumulate, floor)

    return multiply_tile


def _indices(builder: Builder, rows: range, height: Any) -> list[Any]:
    """Spare rows repeat the last one: they read what it reads, and write what it writes."""
    last = builder.sub(height, I64(1))
    return [intrinsic(builder, "llvm.smin.i64", I64, I64(row), last) for row in rows]


def _looked_up(builder: Builder, base: Any, offsets: Any, index: Any) -> Any:
    return advance(builder, base, builder.load(advance(builder, offsets, index)))


def _spread(builder: Builder, start: Any, vectors: int) -> list[Any]:
    return [advance(builder, start, vector * LANES) for vector in range(vectors)]


def _coming_rows(builder: Builder, a: Any, a_rows: Any, rows: int, height: Any) -> Any:
    """Emit a list of the rows of the next tile, for this one to prefetch in turn."""
    with builder.goto_entry_block():
        coming = builder.alloca(a.type, _COMING)
    for at, index in enumerate(_indices(builder, range(rows, rows + _COMING), height)):
        builder.store(_looked_up(builder, a, a_rows, index), advance(builder, coming, at))
    return coming


def _outer(
    builder: Builder, sources: Row, coming: Any, a_columns: Any, panel: Any, vectors: int, step: Any
) -> Factors:
    panel_row = advance(builder, panel, builder.mul(step, I64(vectors * LANES)))
    right = [load_whole(builder, place) for place in _spread(builder, panel_row, vectors)]
    if coming is not None:
        row = builder.load(advance(builder, coming, builder.and_(step, I64(_COMING - 1))))
        prefetch(builder, _looked_up(builder, row, a_columns, step))
    elements = (builder.load(_looked_up(builder, source, a_columns, step)) for source in sources)
    return (broadcast(builder, element) for element in elements), right


def _sum_products(
    builder: Builder, shape: tuple[int, int], depth: Any, factors: Callable[[Any], Factors]
) -> Grid:
    """Emit the loop that adds one outer product to the registers for each of `depth` > 0 steps."""
    before = builder.block
    loop, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    step = builder.phi(I64)
    carried = [[builder.phi(VECTOR) for _ in range(shape[1])] for _ in range(shape[0])]

    lefts, right = factors(step)
    sums = []
    for left, row in zip(lefts, carried, strict=True):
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


def _finish(last: Mover, sums: Grid, places: Grid, bias: Any, accumulate: Any, floor: Any) -> None:
    """Emit the end of a tile. Only the `last` vector of each row may be masked."""
    builder = last.builder
    movers = [*[Mover(builder, None)] * (len(places[0]) - 1), last]

    def read(row: list[Any]) -> list[Any]:
        return list(map(Mover.read, movers, row))

    def offsets() -> Grid:
        return [read(_spread(builder, bias, len(places[0])))] * len(places)

    sums = _add_if(builder, accumulate, sums, lambda: [read(row) for row in places])
    sums = _add_if(builder, given(builder, bias), sums, offsets)
    floors = broadcast(builder, floor)
    for row, values in zip(places, sums, strict=True):
        for mover, place, value in zip(movers, row, values, strict=True):
            mover.write(place, at_least(builder, value, floors))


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
