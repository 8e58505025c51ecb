"""Branches and jumps.

``break``, ``continue`` and ``return`` set flags, which are variables like any other, and what
follows them is put under a test of the flags. So the typed form has no jumps to reverse.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from ... import _ir as code
from ..._ir import Atom, builder
from ..._ir.declined import Declined, NotConstant, Unreachable
from ..._ir.statements import Assign, Block, Check, If
from .._numpy import memory
from .._numpy.values import number
from .fields import Fields, blanks, built, fields_of
from .heap import Changes, Conflict, Namespace, Place, Stale
from .kinds import Kind, Kinds, joined
from .objects import (
    RETURNED,
    SKIP,
    STOP,
    Frame,
)

_DEEPEST_BRANCH = 200  # LLVM's time grows as the cube of the depth, and is many seconds here.


def proceed(frame: Frame) -> None:
    """Note that no jump is under way."""
    frame.variables.assign({SKIP: False, STOP: False, RETURNED: False})


def jump(frame: Frame, *flags: str) -> None:
    frame.variables.assign(dict.fromkeys((SKIP, *flags), True))


def unless_jumping(frame: Frame, run: Callable[[], None]) -> None:
    def resume() -> None:
        proceed(frame)
        run()

    branch(number(frame.variables[SKIP]).atom, lambda: jump(frame), resume)


def branch(condition: Atom, *sides: Callable[[], Any]) -> Any:
    """Run the first side where a condition holds and the second where not, and give the result."""
    if condition.value is not None:
        return sides[0 if condition.value else 1]()
    if code.depth() >= _DEEPEST_BRANCH:
        raise Declined(f"more than {_DEEPEST_BRANCH} conditions are tested in one chain")
    memory.settle()
    chosen, ends = Place(Namespace()), []
    for at, side in enumerate(sides):
        changes = Changes()
        try:
            with changes.applied(), code.inside() as scope:
                chosen.store(side())
                memory.settle()
        except Unreachable:  # There is nothing to join, so the other side needs no block.
            _dead_end(~condition if at else condition, scope.block)
            return sides[1 - at]()
        ends.append(_Side(scope, changes))
    places = dict.fromkeys(place for end in ends for place in end.changes.places)
    first, second = (end.values(places) for end in ends)
    differing = [place for place in places if first[place] is not second[place]]
    kinds = list(map(joined, *[end.kinds(differing) for end in ends]))
    fields = [end.fields(differing, kinds) for end in ends]
    cells = [
        _meet(kind, pair, [end.scope for end in ends])
        for kind, *pair in zip(kinds, *fields, strict=True)
    ]
    code.emit(If(condition, ends[0].scope.block, ends[1].scope.block))
    for place, kind, atoms in zip(differing, kinds, cells, strict=True):
        first[place] = built(kind, iter(read_cells(atoms)))
    result = first.pop(chosen)
    for place, value in first.items():
        place.store(value)
    return known(result, "the value of this expression")


@dataclass
class _Side:
    """One side of a branch, as it ends."""

    scope: code.Scope
    changes: Changes

    def values(self, places: Iterable[Place]) -> dict[Place, Any]:
        with self.changes.applied():
            return {place: memory.stored(place.load()) for place in places}

    def kinds(self, places: list[Place]) -> list[Kind]:
        values = self.values(places).values()
        with self.changes.applied():
            return list(map(Kinds(code.depth()).of, values))

    def fields(self, places: list[Place], kinds: list[Kind]) -> list[Fields]:
        values = self.values(places).values()
        with self.changes.applied(), code.inside(self.scope):
            return list(map(fields_of, values, kinds))


def read_cells(atoms: list[Atom]) -> list[Atom]:
    return [code.copy(atom) if atom.is_cell else atom for atom in atoms]


def _dead_end(condition: Atom, block: Block) -> None:
    """Write a side that ends the run. If that is all that it does, it is a check."""
    builder().pending.clear()
    *rest, last = block
    if isinstance(last, Check) and all(isinstance(statement, Assign) for statement in rest):
        code.emit(replace(last, condition=~condition))
    else:
        code.emit(If(condition, block))


def _meet(kind: Kind, sides: list[Fields], scopes: list[code.Scope]) -> list[Atom]:
    """Give the atom that both sides have for each field, or a cell that each side assigns."""
    atoms = []
    for blank, *pair in zip(blanks(kind), *sides, strict=True):
        given = [atom for atom in pair if atom is not None] or [blank]
        if given[0] is given[-1] and given[0].depth <= code.depth():
            atoms.append(given[0])
            continue
        atoms.append(code.cell(blank))
        for atom, scope in zip(pair, scopes, strict=True):
            with code.inside(scope):
                code.copy(blank if atom is None else atom, atoms[-1])
    return atoms


def known(value: Any, what: str) -> Any:
    if isinstance(value, Conflict | Stale):
        conflict = value.conflict if isinstance(value, Stale) else value
        raise NotConstant(f"{what} has no one type: {conflict.reason}")
    return value
