"""How long the buffer is that each pointer addresses."""

from collections.abc import Sequence

from .. import _ir as code
from .._ir import ZERO, Atom
from .._ir import statements as ir


def with_sizes(block: ir.Block, inputs: Sequence[ir.Input]) -> tuple[ir.Block, dict[Atom, Atom]]:
    """Give each pointer the length of its buffer, or 0 for an input that is not among these."""
    sizes: dict[Atom, Atom] = {}

    def sized(block: ir.Block) -> ir.Block:
        found: ir.Block = []
        for statement in block:
            found.append(ir.rebuilt(statement, sized))
            match statement:
                case ir.Allocate(target, count):
                    sizes[target] = count
                case ir.Assign(target, _, (source,)) if target.is_pointer:
                    size = sizes.setdefault(target, Atom(code.INT))
                    size.is_cell = target.is_cell
                    found.append(ir.Assign(size, "copy", (sizes.get(source, ZERO),)))
        return found

    with code.Builder() as start:
        sizes |= {x.atom: code.product(x.shape) for x in inputs if x.shape}
    return [*start, *sized(block)], sizes


def resolve_extents(block: ir.Block, inputs: Sequence[ir.Input]) -> None:
    """Replace the operation ``extent``, by which the frontend asks for the length of a buffer."""
    if not _asking(block):
        return
    block[:], sizes = with_sizes(block, inputs)
    for statement in _asking(block):
        statement.op, statement.args = "copy", (sizes[statement.args[0]],)


def _asking(block: ir.Block) -> list[ir.Assign]:
    return [s for s in ir.walk(block) if isinstance(s, ir.Assign) and s.op == "extent"]
