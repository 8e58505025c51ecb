"""Handing one kernel's result to the next kernel, in place of a copy that nothing else uses.

A cotangent has memory of its own, since any number of statements may add to it. In a chain of
layers only one does. What a kernel gave stays valid until the next kernel returns.
"""

from collections import Counter

from .._ir import Atom
from .._ir import statements as ir


def hand_on(block: ir.Block) -> None:
    """Drop such copies outside loops and branches."""
    arrays = {s.target: s for s in block if isinstance(s, ir.Allocate)}
    addresses = {array.address for array in arrays.values() if array.address is not None}
    if not addresses:
        return
    uses = Counter(atom for statement in ir.walk(block) for atom in statement.uses())
    empty = {x for x, array in arrays.items() if array.address is None and not array.is_zeroed}
    passing = {x for x in empty if uses[x] == 2}  # Written once, and read once.
    lent: set[Atom] = set()
    sources: dict[Atom, Atom] = {}
    copies: dict[Atom, ir.Statement] = {}
    dropped: set[ir.Statement] = set()
    for statement in block:
        match statement:
            case ir.Allocate(target, address=Atom()) if uses[target] == 1:
                lent.add(target)
            case ir.Map(body=[ir.Read(value, source), ir.Write(view, stored, None)]):
                is_copy = stored is value and source[1:] == view[1:]
                if is_copy and source.pointer in lent and view.pointer in passing:
                    sources[view.pointer], copies[view.pointer] = source.pointer, statement
            case ir.Assign() | ir.Allocate() | ir.Map():
                pass
            case ir.Callback(args=args, results=results) if not addresses.isdisjoint(results):
                dropped |= {s for x in args if x in sources for s in (arrays[x], copies[x])}
                statement.args = tuple(sources.get(x, x) for x in args)
                lent, sources = set(), {}
            case _:
                lent, sources = set(), {}
    block[:] = [statement for statement in block if statement not in dropped]
