"""Choosing the loops to rewrite, and putting each map beside its loop.

The loop stays. It takes the steps at the edges, where indices wrap and boundary conditions apply,
and it takes them all if the map's conditions do not hold when the program runs.
"""

from collections import defaultdict
from contextlib import nullcontext, suppress

from ... import _ir as code
from ..._ir import ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.operations import BY_POLYNOMIAL, is_call
from .affine import StepRange
from .splitting import split
from .steps import Dependent, Steps

_EDGE = 2  # Enough for a stencil of five points.
_SHORTEST = 8
_COSTLY = {*BY_POLYNOMIAL, "sqrt", "divide"}


def vectorise(block: ir.Block) -> None:
    """Rewrite the loops of a program that has not yet been reversed."""
    _rewrite(block, _dead_atoms(block))


def _rewrite(block: ir.Block, dead: set[Atom], outer: ir.Loop | None = None) -> None:
    for statement in block:
        for inner in statement.blocks():
            _rewrite(inner, dead, statement if isinstance(statement, ir.Loop) else outer)
    block[:] = [new for statement in block for new in _rewritten(statement, dead, outer)]


def _rewritten(loop: ir.Statement, dead: set[Atom], outer: ir.Loop | None) -> ir.Block:
    if not isinstance(loop, ir.Loop) or loop.stop is not None or loop.is_reversed:
        return [loop]
    with suppress(Dependent):
        return _vectorised(loop, dead)
    # Splitting slows a loop of a few steps, which an inner one often is unless it goes over pairs.
    if outer is None or loop.count is outer.count or loop.count.depth:
        with suppress(Dependent):
            first, second = split(loop, dead)
            if any(isinstance(s, ir.Assign) and s.op in _COSTLY for s in second.body):
                return [*first, *_vectorised(second, dead)]
    return [loop]


def _vectorised(loop: ir.Loop, dead: set[Atom]) -> ir.Block:
    with suppress(Dependent), code.Builder() as block:
        _write_both(loop, 0, dead)
        return block
    with code.Builder() as block:
        _write_both(loop, _EDGE, dead)
    return block


def _write_both(loop: ir.Loop, edge: int, dead: set[Atom]) -> None:
    step_range = StepRange(loop.count - 2 * edge, is_interior=edge > 0)
    step_range.require(step_range.length >= _SHORTEST)
    steps = Steps(loop, edge, step_range, dead)
    if not _pays(steps.body):
        raise Dependent
    # Going round twice lets one copy of the loop serve both edges.
    with code.repeat(code.const(2)) if edge else nullcontext(ONE) as turn:
        is_last = turn.equals(1)
        with code.when(step_range.is_regular & is_last):
            for statement in (
                *steps.before,
                ir.Map((step_range.length,), steps.body),
                *steps.after,
            ):
                code.emit(statement)
        rest = code.select(step_range.is_regular, loop.count - edge, edge)
        start = code.select(is_last, rest, ZERO)
        stop = code.select(is_last, loop.count, code.op("minimum", loop.count, edge))
        with code.repeat(stop - start) as at:
            for statement in (ir.Assign(loop.counter, "add", (start, at)), *loop.body):
                code.emit(statement)


def _pays(body: ir.Block) -> bool:
    """A map's adjoint computes its values again, which is cheap only on vectors."""
    names = {s.op for s in body if isinstance(s, ir.Assign)}
    strides = {s.view.strides[0] for s in body if isinstance(s, ir.Read | ir.Write)}
    can_run = strides <= {ZERO, ONE} or not names.isdisjoint(BY_POLYNOMIAL)
    return can_run and not any(map(is_call, names))


def _dead_atoms(block: ir.Block) -> set[Atom]:
    """The atoms that matter to nothing. A loop's temporaries outlive it, but seldom matter."""
    sources: dict[Atom, list[Atom]] = defaultdict(list)
    frontier: list[Atom] = []
    for statement in ir.walk(block):
        if isinstance(statement, ir.Assign):
            sources[statement.target] += ir.inputs_of(statement)
        else:
            frontier += statement.uses()
    defined = {s.target for s in ir.walk(block) if isinstance(s, ir.Definition)}
    return defined - ir.reached(sources, frontier)
