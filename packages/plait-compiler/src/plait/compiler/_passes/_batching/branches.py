"""Short branches as selections, so that lanes need not agree on which side to take."""

from dataclasses import replace

from ... import _ir as code
from ..._ir import BOOL, Atom
from ..._ir import statements as ir
from ..._ir.operations import is_call

_LONGEST = 60  # Statements on both sides together, most of which are copies.


def flatten_branches(block: ir.Block, *, is_batched: bool = False) -> None:
    """Rewrite the loops that may be batched, before derivatives are taken."""
    for statement in block:
        is_inside = is_batched or (isinstance(statement, ir.Loop) and bool(statement.outputs))
        for inner in statement.blocks():
            flatten_branches(inner, is_batched=is_inside)
    if is_batched:
        block[:] = [new for statement in block for new in _flattened(statement)]


def _flattened(branch: ir.Statement) -> ir.Block:
    """Both sides run. A zero cotangent keeps any NaN of the unused side out of the derivative."""
    if not (isinstance(branch, ir.If) and _is_arithmetic(branch)):
        return [branch]
    taken, skipped = branch.condition, Atom(BOOL)
    found: ir.Block = [ir.Assign(skipped, "invert", (taken,))]
    values: list[dict[Atom, Atom]] = []
    for side, is_other in ((branch.then, skipped), (branch.otherwise, taken)):
        values.append({})
        for statement in side:
            if isinstance(statement, ir.Check) and statement.condition.depth:
                holds = Atom(BOOL)
                found.append(ir.Assign(holds, "bitwise_or", (statement.condition, is_other)))
                statement = replace(statement, condition=holds)
            elif isinstance(statement, ir.Assign) and statement.target.is_cell:
                value = values[-1][statement.target] = Atom(statement.target.dtype)
                statement = replace(statement, target=value)
            found.append(statement)
    for cell, first in values[0].items():
        second, chosen = values[1][cell], Atom(cell.dtype)
        links = (ir.Link(first, taken, True), ir.Link(second, skipped, True))
        onward = (ir.Link(chosen, code.const(1, cell.dtype)),)
        found.append(ir.Assign(chosen, "select", (taken, first, second), links * cell.is_float))
        found.append(ir.Assign(cell, "copy", (chosen,), onward * cell.is_float))
    return found


def _is_arithmetic(branch: ir.If) -> bool:
    """Tell short sides that assign the same cells without reading them, and can safely both run."""
    steps = [*branch.then, *branch.otherwise]
    cells = [{a for s in side for a in s.defines() if a.is_cell} for side in branch.blocks()]
    is_fixed = branch.condition.is_cell or not branch.condition.depth
    if is_fixed or len(steps) > _LONGEST or cells[0] != cells[1]:
        return False
    reads_a_cell = any(atom in cells[0] for s in steps for atom in s.uses())
    return not reads_a_cell and all(map(_can_run_anyway, branch.blocks()))


def _can_run_anyway(side: ir.Block) -> bool:
    """A read such as ``p[2]`` can, since a check on sizes alone is made whichever side is taken."""
    is_guarded = False
    for statement in side:
        match statement:
            case ir.Check(condition):
                is_guarded |= bool(condition.depth)
            case ir.Read(_, view) if view.offset.value is not None and not is_guarded:
                pass
            case ir.Assign(target, name) if not (target.is_pointer or is_call(name)):
                pass
            case _:
                return False
    return True
