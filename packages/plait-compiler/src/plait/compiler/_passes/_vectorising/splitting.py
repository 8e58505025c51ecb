"""A loop as two, so that what follows its inner loops can run on vectors.

In ``total += log1p(exp(x[i] @ w))``, the products are made first, and kept in an array.
"""

from dataclasses import replace

from ... import _ir as code
from ..._ir import Atom
from ..._ir import statements as ir
from .steps import Dependent

_SIMPLE = (ir.Assign, ir.Read, ir.Write, ir.Check)


def split(loop: ir.Loop, dead: set[Atom]) -> tuple[ir.Block, ir.Loop]:
    """Give the first loop, with the arrays that it fills, and then the second."""
    cut = max((at + 1 for at, s in enumerate(loop.body) if not isinstance(s, _SIMPLE)), default=0)
    carried = {
        a for a in ir.defined_in(loop.body) - dead if a.is_cell and a.depth < loop.counter.depth
    }
    moved: ir.Block = [
        s for s in loop.body[:cut] if isinstance(s, ir.Assign) and carried & {*s.args}
    ]
    head, tail = [s for s in loop.body[:cut] if s not in moved], [*moved, *loop.body[cut:]]
    if not cut or (_used(head, dead) | ir.defined_in(head)) & (carried | ir.defined_in(moved)):
        raise Dependent
    _check_memory(head, tail, dead)
    repeated, passed = _needed(head, _used(tail, dead))
    places = [ir.View(Atom(atom.dtype, is_pointer=True), loop.counter) for atom in passed]
    with code.Builder() as first:
        code.check(loop.count < 2**48)
        for place in places:
            code.emit(ir.Allocate(place.pointer, code.op("maximum", loop.count, 0)))
    with code.Builder() as saving:
        for atom, place in zip(passed, places, strict=True):
            code.write(place, code.copy(atom))
    with code.Builder() as loading:
        for atom, place in zip(passed, places, strict=True):
            code.copy(code.read(place), atom)
    first.append(replace(loop, body=[*head, *saving]))
    return first, replace(loop, body=[*loading, *repeated, *tail])


def _used(block: ir.Block, dead: set[Atom]) -> set[Atom]:
    statements = [s for s in ir.walk(block) if dead.isdisjoint(s.defines()[:1]) or s.blocks()]
    return {atom for statement in statements for atom in ir.inputs_of(statement)}


def _check_memory(head: ir.Block, tail: ir.Block, dead: set[Atom]) -> None:
    """The head may change only the arrays that it makes, and the tail none that the head uses."""
    made = {s.target for s in ir.walk(head) if isinstance(s, ir.Allocate)}
    used = [atom for atom in _used(head, dead) if atom.is_pointer]
    for statement in ir.walk(head):
        may_not_end = isinstance(statement, ir.Loop) and statement.stop is not None
        if may_not_end or not made.issuperset(ir.written_by(statement)):
            raise Dependent
    written = [pointer for statement in tail for pointer in ir.written_by(statement)]
    if any(code.may_be_one(a, b) for a in written for b in used):
        raise Dependent


def _needed(head: ir.Block, wanted: set[Atom]) -> tuple[ir.Block, list[Atom]]:
    """What the tail needs of the head: arithmetic on indices to repeat, and values to pass on."""
    repeated: ir.Block = []
    for statement in reversed(head):
        if isinstance(statement, ir.Assign) and statement.target in wanted:
            atoms = (statement.target, *statement.args)
            if not any(atom.is_float or atom.is_cell or atom.is_pointer for atom in atoms):
                repeated.insert(0, replace(statement))
                wanted = wanted - {statement.target} | set(statement.args)
    passed = sorted(wanted & ir.defined_in(head), key=lambda atom: atom.serial)
    if any(atom.is_pointer for atom in passed):
        raise Dependent
    return repeated, passed
