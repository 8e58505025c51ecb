"""Bringing back, in the reverse of a loop, the values that one of its steps had."""

from collections.abc import Callable
from dataclasses import replace

from ..._ir import Atom
from ..._ir import statements as ir
from ..pruning import free_atoms

_CHEAP_ON_FLOATS = {"copy", "cast", "select", "add", "subtract", "multiply", "divide", "negative"}
_CHEAP_ON_FLOATS |= {"absolute", "minimum", "maximum", "floor", "ceil", "trunc", "rint"}


def restore(forward: ir.Block, backward: ir.Block, is_constant: Callable[[Atom], bool]) -> None:
    """Save what the reverse of a block needs, and no more: what is cheap is computed again."""
    makers = {
        atom: statement
        for statement in forward
        for atom in statement.defines()
        if not atom.is_cell and atom is not getattr(statement, "counter", None)
    }

    def can_repeat(atom: Atom) -> bool:
        match makers[atom]:
            case ir.Assign(_, op, args):
                is_cheap = op in _CHEAP_ON_FLOATS or not atom.is_float
                return is_cheap and not any(arg.is_cell for arg in args)
            case ir.Read(_, view):
                return is_constant(view.pointer)
        return False

    def closure(wanted: list[Atom], repeats: Callable[[Atom], bool]) -> tuple[set[Atom], set[Atom]]:
        saved, repeated, frontier = set(), set(), list(wanted)
        while frontier:
            atom = frontier.pop()
            if atom not in makers or atom in repeated:
                continue
            if can_repeat(atom) and repeats(atom):
                repeated.add(atom)
                frontier += makers[atom].uses()
            else:
                saved.add(atom)
        return saved, repeated

    def is_trivial(atom: Atom) -> bool:
        return not atom.is_float or getattr(makers[atom], "op", "copy") == "copy"

    # Either go back to the values that cannot be repeated, or stop at the floats that are wanted.
    wanted = free_atoms(backward)
    wanted_floats, _ = closure(wanted, is_trivial)
    at_hand: set[Atom] = set()
    follows: set[Atom] = set()
    for atom in makers:
        sources = [source for source in makers[atom].uses() if source in makers]
        if can_repeat(atom) and at_hand.issuperset(sources):
            follows.add(atom)
        if atom in follows or atom in wanted_floats:
            at_hand.add(atom)
    plans = (
        closure(wanted, lambda atom: is_trivial(atom) or atom in follows),
        closure(wanted, can_repeat),
    )
    saved, repeated = min(plans, key=lambda plan: len(plan[0]))
    backward[:0] = [replace(makers[atom]) for atom in makers if atom in repeated]
    if atoms := tuple(atom for atom in makers if atom in saved):
        forward.append(ir.Push(atoms))
        backward.insert(0, ir.Pop(atoms))
