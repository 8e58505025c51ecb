"""Running the passes on each procedure that a program calls."""

from collections.abc import Callable

from .._ir import statements as ir
from ._derivatives.linearise import linearise
from ._derivatives.transpose import transpose
from .extents import resolve_extents
from .order import AFTER_DERIVATIVES, BEFORE_DERIVATIVES
from .pruning import drop_rules, pruned


def finish_procedures(block: ir.Block, finished: Callable[[ir.Procedure], None]) -> None:
    """Give each its final body, which for one that has a loss adds to the gradients."""
    for procedure in ir.procedures_in(block):
        # Procedures made from one function share statements, which the passes change in place.
        body = _copied(procedure.body)
        resolve_extents(body, procedure.arrays)
        for rewrite in BEFORE_DERIVATIVES.values():
            rewrite(body)
        if procedure.loss is not None:
            arrays, loss = procedure.arrays, procedure.loss
            tangents = {x.atom: x.gradient for x in arrays if x.gradient is not None}
            linear = linearise(body, arrays, tangents, [loss])
            forward, backward, _ = transpose(
                linear.block, arrays, linear.tangents.values(), linear.tangents.get(loss)
            )
            body = [*forward, *backward]
        drop_rules(body)
        body = pruned(body, {x for x in procedure.parameters if x.is_pointer}.__contains__)
        for rewrite in AFTER_DERIVATIVES.values():
            rewrite(body)
        procedure.body, procedure.loss = body, None
        finished(procedure)


def _copied(block: ir.Block) -> ir.Block:
    return [ir.rebuilt(statement, _copied) for statement in block]
