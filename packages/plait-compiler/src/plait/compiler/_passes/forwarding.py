"""Sparing maps their trips through memory, where what it holds is known."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from .. import _ir as code
from .._ir import ONE, Atom
from .._ir import statements as ir
from .accesses import accesses_in, is_dense, is_whole, may_alias
from .aliases import Aliases
from .pruning import pruned

T = TypeVar("T")


def forward_values(block: ir.Block) -> None:
    """Rewrite a program that has both its passes."""
    aliases = Aliases(block)
    zeros = _private_zeros(block, aliases)
    for loop in ir.walk(block):
        if isinstance(loop, ir.Map) and not loop.is_blocked:
            body = _forwarded(loop.body, zeros.get(loop, []), aliases)
            loop.body = _without_write_backs(body, aliases)
    made = {s.target for s in ir.walk(block) if isinstance(s, ir.Definition)}
    used = {atom for s in ir.walk(block) for atom in s.uses() if atom.is_pointer}
    block[:] = pruned(block, (used - made).__contains__)
    zeroed = {s.target: s for s in block if isinstance(s, ir.Allocate) and s.is_zeroed}
    for pointer in store_first(block, {pointer: (s.count,) for pointer, s in zeroed.items()}):
        zeroed[pointer].is_zeroed = False


def store_first(block: ir.Block, zeros: Mapping[Atom, tuple[Atom, ...]]) -> list[Atom]:
    """Where a buffer of zeros is first used by a map that adds to all of it, store instead.

    ``zeros`` has the shape of each such buffer. Give those that now need not start as zeros.
    """
    untouched, aliases, found = dict(zeros), Aliases(block), []
    for statement in block:
        for pointer in _pointers_in(statement):
            shape = untouched.pop(pointer, None)
            if shape is None or not isinstance(statement, ir.Map) or statement.is_blocked:
                continue
            first = next(s for s in accesses_in(statement.body) if s.view.pointer is pointer)
            if not is_whole(first.view, statement.shape, shape):
                continue
            body = _forwarded(statement.body, [first.view], aliases)
            own = [s for s in accesses_in(body) if s.view.pointer is pointer]
            is_stored = bool(own) and isinstance(own[0], ir.Write) and own[0].combine is None
            if is_stored and all(s.view == first.view for s in own):
                statement.body = body
                found.append(pointer)
    return found


def _pointers_in(statement: ir.Statement) -> Iterator[Atom]:
    return (atom for part in ir.walk([statement]) for atom in part.uses() if atom.is_pointer)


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
                own = [s for s in accesses_in(body) if s.view.pointer is pointer]
                view, last = own[0].view, own[-1]
                is_cleared = (
                    isinstance(last, ir.Write) and not last.combine and last.value.value == 0
                )
                is_simple = all(s.view == view for s in own) and is_dense(view, shape)
                found[loop] += [view] if is_simple and (is_cleared or not in_loop) else []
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
    return {v: x for v, x in places.items() if not may_alias(v.pointer, view.pointer, aliases)}
