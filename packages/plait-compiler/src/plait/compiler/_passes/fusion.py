"""Joining maps of one shape, so that a value passes between them without a trip through memory.

The frontend joins the operations of one expression. This joins statements, in both passes.
"""

from collections import defaultdict
from dataclasses import replace
from typing import TypeVar

from .. import _ir as code
from .._ir import ONE, ZERO, Atom
from .._ir import statements as ir
from .._ir.operations import is_call
from .aliases import Aliases
from .pruning import pruned

T = TypeVar("T")
Access = ir.Read | ir.Write

_FARTHEST = 40  # The statements that a map may be moved past.
_MOST_VIEWS = 10  # More would not leave a register for each.
_MOST_OPERATIONS = 60


def fuse(block: ir.Block) -> None:
    """Rewrite a program that has both its passes."""
    aliases = Aliases(block)
    _fuse_within(block, aliases)
    zeros = _private_zeros(block, aliases)
    for loop in ir.walk(block):
        if isinstance(loop, ir.Map) and not loop.is_blocked:
            body = _forwarded(loop.body, zeros.get(loop, []), aliases)
            loop.body = _without_write_backs(body, aliases)
    made = {s.target for s in ir.walk(block) if isinstance(s, ir.Definition)}
    used = {atom for s in ir.walk(block) for atom in s.uses() if atom.is_pointer}
    block[:] = pruned(block, (used - made).__contains__)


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
    views = {access.view for access in _accesses(body)}
    operations = sum(isinstance(s, ir.Assign) and s.op != "copy" for s in body)
    if len(views) > _MOST_VIEWS or operations > _MOST_OPERATIONS:
        return False
    if len({view.pointer.dtype for view in views if view.pointer.dtype.kind == "f"}) > 1:
        return False  # The float32 would lose their wider vectors.
    if _shares_a_cell(earlier, later):
        return False
    # Two buffers are one or are apart, so equal views meet only at the same index.
    return all(
        a.view[1:] == b.view[1:] and _is_dense(a.view, later.shape)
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
        for access in _accesses(loop.body)
    )


def _is_dense(view: ir.View, shape: tuple[Atom, ...]) -> bool:
    """Tell a view that goes through its elements in order, once each."""
    with code.Builder():
        return all(code.is_product(step, *shape[at + 1 :]) for at, step in enumerate(view.strides))


def _shares_a_cell(a: ir.Statement, b: ir.Statement) -> bool:
    """Tell whether either statement assigns a cell that the other uses."""

    def cells(statement: ir.Statement) -> tuple[set[Atom], set[Atom]]:
        parts = list(ir.walk([statement]))
        assigned = {atom for s in parts for atom in s.defines() if atom.is_cell}
        return assigned, assigned | {atom for s in parts for atom in s.uses() if atom.is_cell}

    (a_assigns, a_uses), (b_assigns, b_uses) = cells(a), cells(b)
    return bool(a_assigns & b_uses or b_assigns & a_uses)


def _accesses(block: ir.Block) -> list[Access]:
    return [s for s in ir.walk(block) if isinstance(s, ir.Read | ir.Write)]


def _clashes(a: ir.Statement, b: ir.Statement, aliases: Aliases) -> list[tuple[Access, Access]]:
    """The pairs of accesses, one from each statement, whose order may matter."""
    theirs = _accesses([b])
    return [
        (x, y)
        for x in _accesses([a])
        for y in theirs
        if (isinstance(x, ir.Write) or isinstance(y, ir.Write))
        and _may_alias(x.view.pointer, y.view.pointer, aliases)
    ]


def _may_alias(a: Atom, b: Atom, aliases: Aliases) -> bool:
    """A buffer may be used again at once, so even a later allocation may be an earlier copy."""
    is_copied = a.is_copy or a.is_cell or b.is_copy or b.is_cell
    return a is b or (is_copied and aliases[a] is aliases[b])


def _private_zeros(block: ir.Block, aliases: Aliases) -> dict[ir.Statement, list[ir.View]]:
    """For each map, its views of memory that holds zeros before it and has no other use."""
    zeroed: set[Atom] = set()
    users: dict[Atom, list[tuple[ir.Statement, bool]]] = defaultdict(list)

    def visit(block: ir.Block, in_loop: bool) -> None:
        for statement in block:
            if isinstance(statement, ir.Allocate):
                zeroed.update([statement.target] if statement.is_zeroed else [])
            elif not isinstance(statement, ir.Push):
                is_map = isinstance(statement, ir.Map)
                parts = ir.walk([statement]) if is_map else [statement]
                for group in {aliases[a] for s in parts for a in s.uses() if a.is_pointer}:
                    users[group].append((statement, in_loop))
                for inner in () if is_map else statement.blocks():
                    visit(inner, in_loop or isinstance(statement, ir.Loop))

    visit(block, False)
    found: dict[ir.Statement, list[ir.View]] = defaultdict(list)
    for pointer in sorted(zeroed, key=lambda atom: atom.serial):
        match users[aliases[pointer]]:
            case [(ir.Map(shape, body) as loop, in_loop)]:
                own = [s for s in _accesses(body) if s.view.pointer is pointer]
                view, last = own[0].view, own[-1]
                is_cleared = (
                    isinstance(last, ir.Write) and not last.combine and last.value.value == 0
                )
                is_whole = all(s.view == view for s in own) and _is_dense(view, shape)
                found[loop] += [view] if is_whole and (is_cleared or not in_loop) else []
    return found


def _forwarded(body: ir.Block, zeros: list[ir.View], aliases: Aliases) -> ir.Block:
    """Use what a body has written in place of reading it back, and write each place once."""
    known = {view: code.const(0, view.pointer.dtype) for view in zeros}
    unread: dict[ir.View, ir.Statement] = {}
    found: ir.Block = []
    for statement in body:
        match statement:
            case ir.Read(target, view) if view in known:
                statement = ir.Assign(target, "copy", (known[view],))
            case ir.Write(view, value, "add") if view in known:
                if known[view].value != 0:
                    found.append(ir.Assign(Atom(value.dtype), "accumulate", (known[view], value)))
                    (value,) = found[-1].defines()
                statement = replace(statement, value=value, combine=None)
        known = {view: x for view, x in known.items() if x not in statement.defines()}
        if isinstance(statement, ir.Read | ir.Write):
            view = statement.view
            is_stored = isinstance(statement, ir.Write) and statement.combine is None
            if is_stored and view in unread:
                found.remove(unread[view])
            unread = _apart_from(view, unread, aliases)
            if isinstance(statement, ir.Write):
                known = _apart_from(view, known, aliases)
                if is_stored and view.strides[-1] is ONE:
                    known[view], unread[view] = statement.value, statement
        found.append(statement)
    return found


def _without_write_backs(body: ir.Block, aliases: Aliases) -> ir.Block:
    """Drop a write of what is there already, which is what the transpose of `+=` comes to."""
    held: dict[ir.View, Atom] = {}
    found: ir.Block = []
    for statement in body:
        held = {view: x for view, x in held.items() if x not in statement.defines()}
        match statement:
            case ir.Read(target, view):
                held[view] = target
            case ir.Write(view, value, None) if held.get(view) is value:
                continue
            case ir.Write(view):
                held = _apart_from(view, held, aliases)
        found.append(statement)
    return found


def _apart_from(view: ir.View, places: dict[ir.View, T], aliases: Aliases) -> dict[ir.View, T]:
    return {v: x for v, x in places.items() if not _may_alias(v.pointer, view.pointer, aliases)}
