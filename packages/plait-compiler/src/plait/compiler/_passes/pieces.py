"""Cutting large maps into pieces, which threads can work on at once.

A piece is some rows: a stretch of the outermost axis. How many there are depends only on sizes, and
their sums are added in order, so a result is the same whatever threads there are.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plait.jit import SCRATCH_BYTES

from .. import _ir as code
from .._ir import F64, FALSE, INT, ONE, TRUE, ZERO, Atom, op, select
from .._ir import statements as ir
from .._ir.costs import cost_of_element
from .._ir.operations import neutral
from .accesses import Access, accesses_in
from .aliases import Aliases

_PIECE_COST = 1 << 15  # The least that is worth handing to another thread.
_ROUND_COST = 1 << 27  # A longer job is done in rounds, between which signals are noticed.
_MOST_PIECES = 64  # In a round.
_MOST_MAPS = 12
_FEWEST_TERMS = 16  # In a piece, for each total that it keeps.
_TILE = 2048  # So many elements of a few arrays stay in the nearest cache.
_ALIGNED = 64  # A single axis is cut at multiples of this, to keep cache lines whole.


def grouped(block: ir.Block, aliases: Aliases) -> Iterator[ir.Statement | list[ir.Map]]:
    """Yield a block's statements, with its maps in lists that can be worked through together."""
    group: list[ir.Map] = []
    for statement in block:
        if group and not (isinstance(statement, ir.Map) and _can_join(group, statement, aliases)):
            yield group
            group = []
        if isinstance(statement, ir.Map):
            group.append(statement)
        else:
            yield statement
    if group:
        yield group


def _can_join(group: list[ir.Map], later: ir.Map, aliases: Aliases) -> bool:
    if later.shape != group[0].shape or len(group) == _MOST_MAPS:
        return False
    if any(map(_is_total, accesses_in([*group, later]))) or sums_of([*group, later]):
        return False
    pairs = itertools.product(accesses_in(group), accesses_in([later]))
    return all(a.view == b.view or _commute(a, b) for a, b in pairs if _may_clash(a, b, aliases))


def sums_of(maps: Sequence[ir.Map]) -> list[Atom]:
    """The cells that maps add to."""
    body = [statement for loop in maps for statement in loop.body]
    local = {s.target for s in body if isinstance(s, ir.Assign | ir.Read)}
    added_to = dict.fromkeys(s.target for s in body if isinstance(s, ir.Accumulate))
    return [cell for cell in added_to if cell not in local]


def operands_of(maps: Sequence[ir.Map]) -> list[Atom]:
    """What maps need from the code around them."""
    found: list[Atom] = []
    for loop in maps:
        sums = sums_of([loop])
        terms = [
            ir.Export(0, s.value) if isinstance(s, ir.Accumulate) and s.target in sums else s
            for s in loop.body
        ]
        found += ir.free_atoms([replace(loop, body=terms)])
    return list(dict.fromkeys(found))


def _is_total(statement: ir.Statement) -> bool:
    """Tell a write that combines every row's values in the same place."""
    if not isinstance(statement, ir.Write):
        return False
    return statement.combine is not None and statement.view.strides[0] is ZERO


def _may_clash(a: Access, b: Access, aliases: Aliases) -> bool:
    is_written = isinstance(a, ir.Write) or isinstance(b, ir.Write)
    return is_written and aliases[a.view.pointer] is aliases[b.view.pointer]


def _commute(a: Access, b: Access) -> bool:
    if not (isinstance(a, ir.Write) and isinstance(b, ir.Write)):
        return False
    return a.combine is not None and a.combine == b.combine


class Plan(NamedTuple):
    """One round of a job. It is done in turns, each of which has items that can run at once.

    Attributes:
        setup: Computes the four atoms that follow, and what the other blocks use.
        can_share: Without this, nothing else may run.
        item: Does one item of one turn.
        finish: Follows the last turn.
    """

    setup: ir.Block
    can_share: Atom
    rounds: Atom
    turns: Atom
    items: Atom
    item: ir.Block
    finish: ir.Block


class Job:
    """Maps of one shape, to be shared among threads.

    Attributes:
        sums: For each cell that they add to, a pointer to its total, a float64 or an int64.
        scratch: The address of memory for the pieces' totals.
        own_scratch: That of the memory of whichever thread does an item.
        round: With ``turn`` and ``item``, the counters that a `Plan` uses.
    """

    def __init__(self, maps: Sequence[ir.Map], aliases: Aliases) -> None:
        self.sums = {
            cell: Atom(F64 if cell.is_float else INT, is_pointer=True) for cell in sums_of(maps)
        }
        self.scratch = Atom(np.dtype("uint8"), is_pointer=True)
        self.own_scratch = Atom(self.scratch.dtype, is_pointer=True)
        self.round, self.turn, self.item = (Atom(INT) for _ in range(3))
        self._maps = [replace(loop, body=list(self._in_memory(loop))) for loop in maps]
        self._aliases, self._shape = aliases, maps[0].shape

    def _in_memory(self, loop: ir.Map) -> Iterator[ir.Statement]:
        for statement in loop.body:
            if isinstance(statement, ir.Accumulate) and statement.target in self.sums:
                pointer = self.sums[statement.target]
                yield ir.Assign(term := Atom(pointer.dtype), "cast", (statement.value,))
                yield ir.Write(ir.View(pointer, ZERO, (ZERO,) * len(loop.shape)), term, "add")
            else:
                yield statement

    def plan(self) -> Plan:
        rows, *inner = self._shape
        slack = 0 if inner else _ALIGNED
        with code.Builder() as setup, code.untracked():
            is_safe, reach = self._hazards()
            elements = code.product(self._shape)
            cost = elements * sum(cost_of_element(loop.body) for loop in self._maps)
            most = code.minimum(cost // _PIECE_COST, rows // (op("maximum", reach, 1) + slack))
            totals, size = self._totals()
            if totals:
                kept = sum((code.product(total.shape) for total in totals.values()), ZERO)
                most = code.minimum(most, elements // (kept * _FEWEST_TERMS))
            pieces = code.minimum(most, _MOST_PIECES, code.const(SCRATCH_BYTES) // (size + 1)) & -2
            rounds = code.minimum(cost // _ROUND_COST + 1, most // pieces)
            turns = select(reach > 0, 2, 1)  # Neighbours that add to the same place take turns.
            can_share, items = is_safe & (pieces > 0), pieces // turns
        with code.Builder() as item, code.untracked():
            piece = self.item * turns + self.turn
            first, count = self.round * pieces + piece, rounds * pieces
            start, stop = (rows * (first + at) // count for at in range(2))
            if not inner:
                start, stop = start & -_ALIGNED, select(stop < rows, stop & -_ALIGNED, rows)
            places = {write: total.of(piece, size) for write, total in totals.items()}
            self._write_piece(start, stop, totals, places)
        with code.Builder() as finish, code.untracked(), code.repeat(pieces) as piece:
            for write, total in totals.items():
                part = ir.Read(Atom(write.value.dtype), total.of(piece, size))
                code.emit(ir.Map(total.shape, [part, replace(write, value=part.target)]))
        return Plan(setup, can_share, rounds, turns, items, item, finish)

    def _hazards(self) -> tuple[Atom, Atom]:
        """Whether rows can be run in any order, and how far apart any that add to one place are."""
        is_safe, reach = TRUE, ZERO
        distinct = {(s.view, getattr(s, "combine", "read")): s for s in accesses_in(self._maps)}
        for a, b in itertools.combinations_with_replacement(distinct.values(), 2):
            if not _may_clash(a, b, self._aliases):
                continue
            if _commute(a, b) and (_is_total(a) or _is_total(b)):
                continue
            (a_low, a_high), (b_low, b_high) = (self._extent(x.view, 0) for x in (a, b))
            are_apart = FALSE if a is b else (a_high < b_low) | (b_high < a_low)
            (a_low, a_high), (b_low, b_high) = (self._extent(x.view, 1) for x in (a, b))
            width = op("maximum", a_high, b_high) - op("minimum", a_low, b_low)
            step = a.view.strides[0]
            rows = width // abs(step)
            is_ordered = step.equals(b.view.strides[0]) & ~step.equals(0)
            is_safe &= are_apart | (is_ordered if _commute(a, b) else is_ordered & rows.equals(0))
            reach = op("maximum", reach, select(are_apart, 0, rows))
        return is_safe, reach

    def _extent(self, view: ir.View, first_axis: int) -> tuple[Atom, Atom]:
        """The lowest and highest address, in elements, over the axes from one on."""
        low = high = op("address", view.pointer, dtype=INT) + view.offset
        for size, stride in list(zip(self._shape, view.strides, strict=True))[first_axis:]:
            span = (size - 1) * stride
            low, high = low + op("minimum", span, 0), high + op("maximum", span, 0)
        return low, high

    def _totals(self) -> tuple[dict[ir.Write, "_Total"], Atom]:
        """Lay out the totals of one piece, and give their size in bytes."""
        totals, size = {}, ZERO
        for write in accesses_in(self._maps):
            if isinstance(write, ir.Write) and _is_total(write):
                pairs = zip(self._shape, write.view.strides, strict=True)
                shape = tuple(ONE if stride is ZERO else length for length, stride in pairs)
                pointer = Atom(write.value.dtype, is_pointer=True)
                code.emit(ir.Assign(pointer, "copy", (self.scratch,)))
                totals[write] = _Total(pointer, size, shape)
                size += (code.product(shape) * pointer.dtype.itemsize + _ALIGNED) & -_ALIGNED
        return totals, size

    def _write_piece(
        self,
        start: Atom,
        stop: Atom,
        totals: dict[ir.Write, "_Total"],
        places: dict[ir.Write, ir.View],
    ) -> None:
        for write, place in places.items():
            assert write.combine is not None
            blank = code.const(neutral(write.combine, write.value.dtype), write.value.dtype)
            code.emit(ir.Map(totals[write].shape, [ir.Write(place, blank)]))
        if len(self._maps) == 1:
            self._write_rows(start, stop - start, places)
            return
        tile = op("maximum", code.const(_TILE) // code.product(self._shape[1:]), 1)
        with code.repeat(code.ceil_divide(stop - start, tile)) as at:
            self._write_rows(first := start + at * tile, code.minimum(tile, stop - first), places)

    def _write_rows(self, start: Atom, count: Atom, places: dict[ir.Write, ir.View]) -> None:
        def moved(statement: ir.Statement) -> ir.Block:
            match statement:
                case ir.Write() if statement in places:
                    return [replace(statement, view=places[statement])]
                case ir.Read(view=view) | ir.Write(view=view):
                    view = view._replace(offset=view.offset + start * view.strides[0])
                    return [replace(statement, view=view)]
                case ir.Assign(target, "index") if len(self._shape) == 1:
                    within = replace(statement, target=Atom(INT))
                    return [within, ir.Assign(target, "add", (within.target, start))]
            return [statement]

        for loop in self._maps:
            body = [new for statement in loop.body for new in moved(statement)]
            code.emit(replace(loop, shape=(count, *self._shape[1:]), body=body))


class _Total(NamedTuple):
    """Where each piece combines what its rows would all combine in one place."""

    pointer: Atom
    start: Atom
    shape: tuple[Atom, ...]

    def of(self, piece: Atom, size: Atom) -> ir.View:
        """``size`` is in bytes, like ``start``, and is that of all the totals of a piece."""
        strides = tuple(
            ZERO if length is ONE else code.product(self.shape[axis + 1 :])
            for axis, length in enumerate(self.shape)
        )
        offset = (piece * size + self.start) // self.pointer.dtype.itemsize
        return ir.View(self.pointer, offset, strides)
