"""Replacing each derivative that a program takes with ordinary statements, innermost first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ... import _ir as code
from ..._ir import ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined
from ..extents import with_sizes
from .arithmetic import converted
from .linearise import linearise
from .transpose import transpose


def expand_derivatives(block: ir.Block, inputs: Sequence[ir.Input]) -> None:
    """Rewrite a program in place. If an input trains, the program is still to be reversed."""
    if any(isinstance(statement, ir.Derivative) for statement in ir.walk(block)):
        sized, sizes = with_sizes(block, inputs)
        block[:] = _expanded(sized, sizes, any(given.is_trainable for given in inputs))


def _expanded(block: ir.Block, sizes: dict[Atom, Atom], is_reversed: bool) -> ir.Block:
    found: ir.Block = []
    for statement in block:
        if not isinstance(statement, ir.Derivative):
            for inner in statement.blocks():
                inner[:] = _expanded(inner, sizes, is_reversed)
            found.append(statement)
            continue
        body = _expanded(statement.body, sizes, is_reversed or not statement.is_forward)
        sources = dict(statement.sources)
        free = [atom for atom in ir.free_atoms(body) if atom.is_pointer and atom not in sources]
        if not ir.written_through(body).isdisjoint(free):
            reason = "a function writes to an outer array while its derivative is taken"
            raise Declined(reason, statement.line)
        constants = [ir.Input(atom, (sizes.get(atom, ZERO),)) for atom in free]
        if statement.is_forward:
            found += _forward(statement, body, constants, sizes)
        else:
            found += _reverse(statement, body, constants, is_reversed)
    return found


def _forward(
    derivative: ir.Derivative, body: ir.Block, constants: list[ir.Input], sizes: dict[Atom, Atom]
) -> ir.Block:
    results = [value for value, _ in derivative.results]
    names = {value: tangent for value, tangent in derivative.results if value.is_pointer}
    linear = linearise(body, constants, dict(derivative.sources), results, kept=names)
    made = ir.defined_in(linear.block)
    with code.Builder() as end:
        for value, tangent in derivative.results:
            if not value.is_pointer:
                code.copy(linear.tangents.get(value, code.const(0, value.dtype)), tangent)
            elif tangent not in made:
                code.emit(ir.Allocate(tangent, sizes[value], is_zeroed=True))
    return [*_zeroed_each_time([*linear.block, *end])]


def _reverse(
    derivative: ir.Derivative, body: ir.Block, constants: list[ir.Input], is_reversed: bool
) -> ir.Block:
    ((loss, _),) = derivative.results
    tangents = {x: total if x.is_pointer else x.derivative() for x, total in derivative.sources}
    linear = linearise(body, constants, tangents, [loss])
    forward, backward, cotangents = transpose(
        linear.block, constants, linear.tangents.values(), linear.tangents.get(loss)
    )
    if is_reversed and not _can_be_reversed(forward, backward):
        reason = "reverse mode is not compiled over the gradient of a loop or a branch"
        raise Declined(reason, derivative.line)
    with code.Builder() as end:
        for source, gradient in derivative.sources:
            if not source.is_pointer:
                found = cotangents.get(tangents[source], code.const(0, source.dtype))
                code.copy(converted(found, gradient.dtype), gradient)
    return [*_zeroed_each_time([*forward, *backward, *end])]


def _can_be_reversed(forward: ir.Block, backward: ir.Block) -> bool:
    """Transposing knows no tape, no variable that outlives its block, and no sum read half way."""
    inner = [s for statement in forward for part in statement.blocks() for s in ir.walk(part)]
    local = {atom for s in inner for atom in s.defines() if not atom.is_cell}
    return local.isdisjoint(ir.free_atoms(backward)) and not any(
        isinstance(s, ir.Push) or (isinstance(s, ir.Write) and s.combine and s.overwrites)
        for s in ir.walk(forward)
    )


def _zeroed_each_time(block: ir.Block) -> Iterator[ir.Statement]:
    """Only inside a loop are cotangents cleared after use, and this block may itself be in one."""
    for statement in block:
        if isinstance(statement, ir.Allocate) and statement.is_zeroed:
            zero = code.const(0, statement.target.dtype)
            clear = ir.Write(ir.View(statement.target, ZERO, (ONE,)), zero, is_tracked=True)
            yield from (replace(statement, is_zeroed=False), ir.Map((statement.count,), [clear]))
        elif isinstance(statement, ir.If):
            yield ir.rebuilt(statement, lambda side: [*_zeroed_each_time(side)])
        else:
            yield statement
