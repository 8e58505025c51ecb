"""What differs from one step of a loop to the next."""

from collections import defaultdict
from collections.abc import Iterator

from ..._ir import Atom
from ..._ir import statements as ir
from ..aliases import Aliases


class Divergent(Exception):
    """The steps cannot all take the same path through the same memory."""


class Variation:
    """The numbers that depend on a loop's counter, and the arrays whose contents do.

    Attributes:
        shared: The pointers to memory from outside the loop, which is not laid out in lanes.
    """

    def __init__(self, loop: ir.Loop) -> None:
        self._aliases = aliases = Aliases(loop.body)
        self.shared = {atom for atom in ir.free_atoms(loop.body) if atom.is_pointer}
        onward = defaultdict(list)
        for statement in ir.walk(loop.body):
            for source, target in _flows(statement):
                onward[aliases[source]].append(aliases[target])
        self._varying = ir.reached(onward, [loop.counter, *loop.outputs])
        if any(pointer in self for pointer in self.shared - {*loop.outputs}):
            raise Divergent

    def __contains__(self, atom: Atom) -> bool:
        return self._aliases[atom] in self._varying

    def touches(self, statement: ir.Statement) -> bool:
        return any(atom in self for atom in (*statement.uses(), *statement.defines()))

    def moves(self, view: ir.View) -> bool:
        return any(atom in self for atom in view.atoms())

    def are_one(self, a: Atom, b: Atom) -> bool:
        """Tell pointers that may address the same memory."""
        return self._aliases[a] is self._aliases[b]


def _flows(statement: ir.Statement) -> Iterator[tuple[Atom, Atom]]:
    if isinstance(statement, ir.Assign | ir.Read | ir.Accumulate):
        yield from ((source, statement.target) for source in statement.uses())
    for pointer in ir.written_by(statement):
        yield from ((source, pointer) for source in statement.uses())
