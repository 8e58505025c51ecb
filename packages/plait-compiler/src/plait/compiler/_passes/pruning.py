"""Removing the statements whose results nothing uses."""

import functools
from collections import defaultdict
from collections.abc import Callable

from .._ir import Atom
from .._ir import statements as ir
from .aliases import Aliases

_EFFECTS = (ir.Check, ir.Callback, ir.Export, ir.Push, ir.Pop)


def pruned(block: ir.Block, is_wanted: Callable[[Atom], bool]) -> ir.Block:
    """Keep the checks, exports and tape, and what assigns a wanted atom or writes through one."""
    aliases = Aliases(block)
    makers: dict[tuple[Atom, bool], list[ir.Statement]] = defaultdict(list)
    parents: dict[ir.Statement, ir.Statement] = {}
    frontier: list[ir.Statement] = []
    wanted: list[Atom] = []
    for statement in ir.walk(block):
        if isinstance(statement, _EFFECTS) or ir.procedure_of(statement):
            frontier.append(statement)
        wanted += filter(is_wanted, (*statement.uses(), *statement.defines()))
        parents.update({inner: statement for part in statement.blocks() for inner in part})
        for atom in statement.defines():
            makers[atom, False].append(statement)
        for pointer in ir.written_by(statement):
            makers[aliases[pointer], True].append(statement)
    for atom in wanted:
        frontier += makers.pop((aliases[atom], atom.is_pointer), [])
    live: set[ir.Statement] = set()
    while frontier:
        if (statement := frontier.pop()) in live:
            continue
        live.add(statement)
        frontier += [parents[statement]] if statement in parents else []
        for atom in ir.inputs_of(statement):
            frontier += makers.pop((atom, False), [])
            if atom.is_pointer and not isinstance(statement, ir.Write | ir.Assign | ir.Push):
                frontier += makers.pop((aliases[atom], True), [])
    return _kept(block, live)


def _kept(block: ir.Block, live: set[ir.Statement]) -> ir.Block:
    trimmed = functools.partial(_kept, live=live)
    return [ir.rebuilt(s, trimmed) if s.blocks() else s for s in block if s in live]


def drop_rules(block: ir.Block) -> None:
    """Once no more derivatives are wanted, remove links, and leave only each operation's body."""
    for statement in block:
        if isinstance(statement, ir.Assign):
            statement.links = ()
        for inner in statement.blocks():
            drop_rules(inner)
    block[:] = [new for s in block for new in (s.body if isinstance(s, ir.Operation) else [s])]
