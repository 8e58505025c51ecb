"""Keeping long sums of float32 in float64.

A float32 total stops growing once it is 2**24 times its terms, and drifts long before that. Any map
that adds to one element many times holds such a sum: a reduction, a matrix times a vector, or the
adjoint of a broadcast. Short ones stay as they are, on vectors of twice the width.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from .. import _ir as code
from .._ir import F32, F64, FALSE, ONE, TRUE, ZERO, Atom
from .._ir import statements as ir

_MOST_TERMS = 1024
_FEWEST_LANES = 4


def widen_long_sums(block: ir.Block) -> None:
    """Rewrite the maps of a program that has both its passes."""
    # Where an axis may have size 1 and be broadcast, its stride is chosen when the program runs.
    may_be_zero = {
        s.target
        for s in ir.walk(block)
        if isinstance(s, ir.Assign) and s.op == "select" and s.args[1] is ZERO
    }
    _rewrite(block, may_be_zero)


def _rewrite(block: ir.Block, may_be_zero: set[Atom]) -> None:
    found: ir.Block = []
    for statement in block:
        for inner in statement.blocks():
            _rewrite(inner, may_be_zero)
        found += _both(statement, may_be_zero) if isinstance(statement, ir.Map) else [statement]
    block[:] = found


def _both(loop: ir.Map, may_be_zero: set[Atom]) -> ir.Block:
    """A map, and beside it the form that serves if one of its sums proves long."""
    writes = [s for s in loop.body if isinstance(s, ir.Write) and s.combine == "add"]
    with code.Builder() as block, code.untracked():
        sums = [_Sum(loop, write, may_be_zero) for write in writes if write.value.dtype == F32]
        sums = [found for found in sums if found.is_long is not FALSE]
        if not sums:
            return [loop]
        is_long = functools.reduce(Atom.__or__, [found.is_long for found in sums])
        with code.inside() as wide:
            widened: dict[ir.Statement, ir.Block] = {found.write: found.start() for found in sums}
            body = [new for s in loop.body for new in widened.get(s, [s])]
            code.emit(replace(loop, body=body))
            for found in sums:
                found.finish()
        code.emit(ir.If(is_long, wide.block, [loop]))
    return block


class _Sum:
    """One write of a map, which adds.

    Attributes:
        is_long: Whether it adds too many terms in float32 to one element.
    """

    def __init__(self, loop: ir.Map, write: ir.Write, may_be_zero: set[Atom]) -> None:
        self.write, self._shape = write, loop.shape
        self._is_summed = [
            stride.equals(0) if stride in may_be_zero else TRUE if stride is ZERO else FALSE
            for stride in write.view.strides
        ]
        counts = self._by_axis(loop.shape, [ONE] * len(loop.shape))
        if write.view.strides[-1] is ZERO:  # A row is summed in float64, or else lane by lane.
            counts[-1] = counts[-1] // _FEWEST_LANES if loop.is_blocked else ONE
        self.is_long = code.product(counts) > _MOST_TERMS

    def _by_axis(self, summed: Sequence[Atom], kept: Sequence[Atom]) -> list[Atom]:
        return [code.select(*sides) for sides in zip(self._is_summed, summed, kept, strict=True)]

    def start(self) -> ir.Block:
        """Clear some float64 memory, and give the statements that add to it instead."""
        rank = len(self._shape)
        self._sizes = self._by_axis([ONE] * rank, self._shape)
        strides = [code.product(self._sizes[axis + 1 :]) for axis in range(rank)]
        pointer, count = code.variable(F64, is_pointer=True), code.product(self._sizes)
        code.emit(ir.Allocate(pointer, count, ring=1))
        code.emit(ir.Map((count,), [ir.Write(ir.View(pointer, ZERO, (ONE,)), code.const(0, F64))]))
        self._totals = ir.View(pointer, ZERO, tuple(self._by_axis([ZERO] * rank, strides)))
        term = Atom(F64)
        return [ir.Assign(term, "cast", (self.write.value,)), ir.Write(self._totals, term, "add")]

    def finish(self) -> None:
        """Add the totals to where they belong."""
        wide, narrow = Atom(F64), Atom(F32)
        body: ir.Block = [ir.Read(wide, self._totals), ir.Assign(narrow, "cast", (wide,))]
        code.emit(ir.Map(tuple(self._sizes), [*body, replace(self.write, value=narrow)]))
