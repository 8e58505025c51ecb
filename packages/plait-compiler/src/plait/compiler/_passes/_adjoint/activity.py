"""Which numbers and arrays need a cotangent: those between a trainable input and the result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..._ir import Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined
from ..aliases import Aliases


class Activity:
    """The active atoms of a program. A pointer is active with the whole of its group."""

    def __init__(
        self, block: ir.Block, aliases: Aliases, sources: Sequence[Atom], results: Sequence[Atom]
    ) -> None:
        self._aliases = aliases
        onward, back = defaultdict(list), defaultdict(list)
        for statement in ir.walk(block):
            for source, target in _flows(statement):
                onward[aliases[source]].append(aliases[target])
                back[aliases[target]].append(aliases[source])
        varied = ir.reached(onward, map(aliases.__getitem__, sources))
        self._active = varied & ir.reached(back, map(aliases.__getitem__, results))
        for statement in ir.walk(block):
            if isinstance(statement, ir.Assign) and statement.target in self:
                for link in statement.links:
                    if isinstance(link.slope, Declined) and link.source in self:
                        raise link.slope

    def __contains__(self, atom: Atom) -> bool:
        return self._aliases[atom] in self._active


def _flows(statement: ir.Statement) -> Iterator[tuple[Atom, Atom]]:
    match statement:
        case ir.Assign(target, links=links):
            yield from ((link.source, target) for link in links)
        case ir.Read(target, view, is_tracked=True) if target.is_float:
            yield view.pointer, target
        case ir.Write(view, value, is_tracked=True) if value.is_float:
            yield value, view.pointer
        case ir.Accumulate(target, value, is_tracked=True) if value.is_float:
            yield value, target
        case ir.Pullback(inputs, outputs):
            yield from ((source, target) for source in inputs for target in outputs)
