"""Where derivatives flow. A pointer stands for the whole of its group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..._ir import Atom
from ..._ir import statements as ir
from ..aliases import Aliases


class Activity:
    """The atoms that need derivatives: those between a source and a result."""

    def __init__(self, block: ir.Block, sources: Iterable[Atom], results: Iterable[Atom]) -> None:
        self._aliases = aliases = Aliases(block)
        onward, back = defaultdict(list), defaultdict(list)
        for statement in ir.walk(block):
            for source, target in flows(statement):
                onward[aliases[source]].append(aliases[target])
                back[aliases[target]].append(aliases[source])
        varied = ir.reached(onward, map(aliases.__getitem__, sources))
        self._active = varied & ir.reached(back, map(aliases.__getitem__, results))

    def __contains__(self, atom: Atom) -> bool:
        return self._aliases[atom] in self._active


def flows(statement: ir.Statement) -> Iterator[tuple[Atom, Atom]]:
    """Yield each source of a derivative, with where it goes."""
    match statement:
        case ir.Assign(target, links=links):
            yield from ((link.source, target) for link in links)
        case ir.Read(target, view, is_tracked=True) if target.is_float:
            yield view.pointer, target
        case ir.Write(view, value, is_tracked=True) if value.is_float:
            yield value, view.pointer
        case ir.Accumulate(target, value, is_tracked=True) if value.is_float:
            yield value, target
        case ir.Operation(inputs, outputs):
            yield from ((source, target) for source in inputs for target in outputs)
