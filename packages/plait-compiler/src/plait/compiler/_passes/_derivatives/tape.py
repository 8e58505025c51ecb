"""Bringing back, in the backward pass, the numbers and the memory that the forward pass had."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from ... import _ir as code
from ..._ir import ZERO, Atom
from ..._ir import statements as ir
from ..aliases import Aliases, Order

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
            case ir.Assign(_, "copy", (value,)) if _adds_links(makers[atom]):
                return value not in makers or can_repeat(value)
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
                frontier += ir.inputs_of(makers[atom])
            else:
                saved.add(atom)
        return saved, repeated

    def is_trivial(atom: Atom) -> bool:
        is_copy = getattr(makers[atom], "op", "copy") == "copy"
        return not atom.is_float or (is_copy and not _adds_links(makers[atom]))

    # Either go back to the values that cannot be repeated, or stop at the floats that are wanted.
    wanted = ir.free_atoms(backward)
    wanted_floats, _ = closure(wanted, is_trivial)
    at_hand: set[Atom] = set()
    follows: set[Atom] = set()
    for atom in makers:
        sources = [source for source in ir.inputs_of(makers[atom]) if source in makers]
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


def _adds_links(statement: ir.Statement) -> bool:
    """Tell the copy that gives a result its slopes. Repeating it needs their operands too."""
    links = statement.links if isinstance(statement, ir.Assign) else ()
    return any(link.source not in statement.uses() for link in links)


class Readers:
    """The statements whose transposes read forward memory, and the writes that would spoil that."""

    def __init__(self, block: ir.Block, aliases: Aliases, order: Order) -> None:
        self._aliases, self._order = aliases, order
        self._readers: dict[Atom, list[tuple[ir.Statement, Atom]]] = defaultdict(list)
        self._changing = {
            aliases[pointer]
            for s in ir.walk(block)
            for pointer in (s.defines() if isinstance(s, ir.Allocate) else ir.written_by(s))
        }

    def add(self, statement: ir.Statement, pointer: Atom) -> None:
        self._readers[self._aliases[pointer]].append((statement, pointer))

    def must_keep(self, allocation: ir.Allocate) -> bool:
        """Tell whether a buffer may be read on the way back after it would have been used again."""
        readers = self._readers.get(self._aliases[allocation.target], [])
        return any(self._order.share_a_loop(allocation, reader) for reader, _ in readers)

    def is_constant(self, pointer: Atom) -> bool:
        return self._aliases[pointer] not in self._changing

    def logged(self, statement: ir.Statement) -> tuple[ir.Block, ir.Block]:
        """Give a statement with a log of what it destroys, and the block that puts that back."""
        if isinstance(statement, ir.Map):
            return self._logged_map(statement)
        if not (isinstance(statement, ir.Write) and self.destroys(statement)):
            return [statement], []
        old, view = Atom(statement.value.dtype), statement.view
        return [ir.Read(old, view, True), statement], [ir.Write(view, old, None, True, True)]

    def _logged_map(self, loop: ir.Map) -> tuple[ir.Block, ir.Block]:
        views = [s.view for s in loop.body if isinstance(s, ir.Write) and self.destroys(s)]
        if not views:
            return [loop], []
        save: ir.Block = []
        undo: ir.Block = []
        with code.Builder() as setup:
            strides = tuple(code.product(loop.shape[at + 1 :]) for at in range(len(loop.shape)))
            for view in views:
                old = Atom(view.pointer.dtype)
                log = ir.View(Atom(old.dtype, is_pointer=True), ZERO, strides)
                code.emit(ir.Allocate(log.pointer, code.product(loop.shape)))
                save += [ir.Read(old, view, True), ir.Write(log, old, None, True)]
                undo += [ir.Read(old, log, True), ir.Write(view, old, None, True, True)]
        return [*setup, replace(loop, body=save + loop.body)], [ir.Map(loop.shape, undo)]

    def destroys(self, write: ir.Write) -> bool:
        """A pointer that went through a cell may hold any buffer that an earlier step made."""
        pointer = write.view.pointer
        return write.overwrites and any(
            self._order.may_precede(use, write)
            and (pointer.is_copy or code.may_be_one(read, pointer))
            for use, read in self._readers.get(self._aliases[pointer], [])
        )
