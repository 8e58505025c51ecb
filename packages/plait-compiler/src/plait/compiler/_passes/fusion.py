"""Joining maps of one shape, so that values can pass between them in registers.

The frontend joins the operations of one expression. This joins statements, in both passes.
"""

from dataclasses import replace

from .._ir import ONE, ZERO, Atom
from .._ir import statements as ir
from .._ir.operations import is_call
from .accesses import Access, accesses_in, is_dense, may_alias
from .aliases import Aliases

_FARTHEST = 40  # The statements that a map may be moved past.
_MOST_VIEWS = 10  # More would not leave a register for each.
_MOST_OPERATIONS = 60


def fuse(block: ir.Block) -> None:
    """Rewrite a program that has both its passes."""
    _fuse_within(block, Aliases(block))


def _fuse_within(block: ir.Block, aliases: Aliases) -> None:
    found: ir.Block = []
    for statement in block:
        if not isinstance(statement, ir.Map):
            for inner in statement.blocks():
                _fuse_within(inner, aliases)
            found.append(statement)
            continue
        later = replace(statement, body=_with_cells_read(statement.body, found))
        while (at := _partner(found, later, aliases)) is not None:
            (body,) = found.pop(at).blocks()
            later.body = [replace(s) for s in (*body, *later.body)]
        found.append(later)
    block[:] = found


def _with_cells_read(body: ir.Block, before: ir.Block) -> ir.Block:
    """Copy cells ahead of a map, so that it can be moved past where they are next assigned."""
    assigned = {atom for statement in body for atom in statement.defines()}
    found: ir.Block = []
    for statement in body:
        match statement:
            case ir.Assign(_, "copy", (cell,)) if cell.is_cell and cell not in assigned:
                before.append(ir.Assign(early := Atom(cell.dtype), "copy", (cell,)))
                statement = replace(statement, args=(early,))
        found.append(statement)
    return found


def _partner(before: ir.Block, later: ir.Map, aliases: Aliases) -> int | None:
    """The place of the nearest map that can be moved down to join a later one."""
    for at in range(len(before) - 1, max(-1, len(before) - 1 - _FARTHEST), -1):
        earlier = before[at]
        if isinstance(earlier, ir.Map) and _can_join(earlier, later, aliases):
            if all(_can_pass(earlier, other, aliases) for other in before[at + 1 :]):
                return at
        elif not isinstance(earlier, ir.Map | ir.Definition | ir.Check):
            break
    return None


def _can_join(earlier: ir.Map, later: ir.Map, aliases: Aliases) -> bool:
    if earlier.shape != later.shape or not (_is_plain(earlier) and _is_plain(later)):
        return False
    body = [*earlier.body, *later.body]
    views = {access.view for access in accesses_in(body)}
    operations = sum(isinstance(s, ir.Assign) and s.op != "copy" for s in body)
    if len(views) > _MOST_VIEWS or operations > _MOST_OPERATIONS:
        return False
    if len({view.pointer.dtype for view in views if view.pointer.dtype.kind == "f"}) > 1:
        return False  # Beside float64, the float32 work would get half as many lanes.
    if _shares_a_cell(earlier, later):
        return False
    # Two buffers are one or are apart, so equal views meet only at the same index.
    return all(
        a.view[1:] == b.view[1:] and is_dense(a.view, later.shape)
        for a, b in _clashes(earlier, later, aliases)
    )


def _can_pass(loop: ir.Map, other: ir.Statement, aliases: Aliases) -> bool:
    if isinstance(other, ir.Check):
        return other.status != ir.Status.DONE
    return not (_shares_a_cell(loop, other) or _clashes(loop, other, aliases))


def _is_plain(loop: ir.Map) -> bool:
    """Tell a map that runs on vectors, and so would not slow one that joins it."""
    if loop.is_blocked or any(isinstance(s, ir.Assign) and is_call(s.op) for s in loop.body):
        return False
    return all(
        access.view.strides[-1] is ONE
        or (access.view.strides[-1] is ZERO and getattr(access, "combine", "read") is not None)
        for access in accesses_in(loop.body)
    )


def _shares_a_cell(a: ir.Statement, b: ir.Statement) -> bool:
    """Tell whether either statement assigns a cell that the other uses."""

    def cells(statement: ir.Statement) -> tuple[set[Atom], set[Atom]]:
        parts = list(ir.walk([statement]))
        assigned = {atom for s in parts for atom in s.defines() if atom.is_cell}
        return assigned, assigned | {atom for s in parts for atom in s.uses() if atom.is_cell}

    (a_assigns, a_uses), (b_assigns, b_uses) = cells(a), cells(b)
    return bool(a_assigns & b_uses or b_assigns & a_uses)


def _clashes(a: ir.Statement, b: ir.Statement, aliases: Aliases) -> list[tuple[Access, Access]]:
    """The pairs of accesses, one from each statement, whose order may matter."""
    theirs = accesses_in([b])
    return [
        (x, y)
        for x in accesses_in([a])
        for y in theirs
        if (isinstance(x, ir.Write) or isinstance(y, ir.Write))
        and may_alias(x.view.pointer, y.view.pointer, aliases)
    ]
