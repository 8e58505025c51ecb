"""Cutting a long program into stretches, each of which becomes a function of its own.

LLVM's time grows with the square of a function's length. A stretch is long enough that calling it
costs next to nothing, and a short loop is never cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._ir import Atom
from .._ir import statements as ir
from .._ir.operations import BY_POLYNOMIAL

# Lengths are roughly in statements on single numbers.
_LONGEST_WHOLE = 2500
_LONGEST_STRETCH = 500
_MOST_SAVED = 30  # By one `Push`.
_SAVING = 4  # LLVM is slow to schedule a long run of loads and stores.
_COPIES_IN_A_MAP = 3  # Its body is written for several widths of vector.
_AROUND_A_MAP = 15
_POLYNOMIAL = 20


@dataclass(eq=False)
class Stretch(ir.Statement):
    body: ir.Block

    def blocks(self) -> tuple[ir.Block, ...]:
        return (self.body,)


def in_stretches(block: ir.Block) -> ir.Block:
    """The same program, in which no function is long."""
    return _cut(block)[0]


def _cut(block: ir.Block) -> tuple[ir.Block, int]:
    """Give a block, and the length that it adds to the function that it is in."""
    measured = [_measured(part) for statement in block for part in _in_parts(statement)]
    if (total := sum(length for _, length in measured)) <= _LONGEST_WHOLE:
        return [statement for statement, _ in measured], total
    bodies: list[ir.Block] = []
    room = 0
    for statement, length in measured:
        if length > room:
            bodies.append([])
            room = _LONGEST_STRETCH
        bodies[-1].append(statement)
        room -= length
    return [Stretch(body) for body in bodies], len(bodies)


def _in_parts(statement: ir.Statement) -> ir.Block:
    if not isinstance(statement, ir.Push | ir.Pop):
        return [statement]
    atoms = statement.atoms
    parts = [atoms[at : at + _MOST_SAVED] for at in range(0, len(atoms), _MOST_SAVED)]
    return [*map(ir.Push, parts)] if isinstance(statement, ir.Push) else [*map(ir.Pop, parts[::-1])]


def _measured(statement: ir.Statement) -> tuple[ir.Statement, int]:
    match statement:
        case ir.If(condition, then, otherwise):
            (then, first), (otherwise, second) = _cut(then), _cut(otherwise)
            return ir.If(condition, then, otherwise), 1 + first + second
        case ir.Loop() | ir.Region():
            body, length = _cut(statement.body)
            return replace(statement, body=body), 1 + length
        case ir.Map(body=body):
            return statement, _AROUND_A_MAP + _COPIES_IN_A_MAP * sum(map(_length, body))
    return statement, _length(statement)


def _length(statement: ir.Statement) -> int:
    if isinstance(statement, ir.Assign):
        return _POLYNOMIAL if statement.op in BY_POLYNOMIAL else 1
    if isinstance(statement, ir.Push | ir.Pop):
        return _SAVING * len(statement.atoms)
    return max(1, len(statement.uses()))


def shared_atoms(inputs: list[Atom], block: ir.Block) -> set[Atom]:
    """The atoms that more than one function uses, and the cells that must outlive a call."""
    seen, shared, functions = set[Atom](), set[Atom](), [block]
    for body in functions:
        atoms = set(inputs if body is block else ())
        for statement in _own(body):
            atoms.update(statement.uses(), statement.defines())
            functions += [statement.body] if isinstance(statement, Stretch) else []
        shared |= {atom for atom in atoms if atom in seen or (atom.is_cell and body is not block)}
        seen |= atoms
    return shared


def _own(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block:
        yield statement
        for inner in () if isinstance(statement, Stretch) else statement.blocks():
            yield from _own(inner)
