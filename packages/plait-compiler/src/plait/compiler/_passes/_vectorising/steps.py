"""The body of a loop as the body of a map, if no step depends on another."""

from dataclasses import replace
from typing import NamedTuple

from ... import _ir as code
from ..._ir import BOOL, FALSE, INT, ONE, ZERO, Atom
from ..._ir import statements as ir
from .affine import Affine, StepRange


class Dependent(Exception):
    """The steps cannot be shown to be independent."""


class _Place(NamedTuple):
    pointer: Atom
    affine: Affine

    def view(self) -> ir.View:
        return ir.View(self.pointer, self.affine.start, (self.affine.step,))


class Steps:
    """Goes through a loop's body once, for a whole range of steps.

    What is the same in every step is written at once, before the map.

    Attributes:
        body: The body of the map, which reads first and writes last.
        before: What must come just before the map.
        after: What must come just after it.
    """

    def __init__(self, loop: ir.Loop, first: int, step_range: StepRange, dead: set[Atom]) -> None:
        self._stretch, self._dead, self._depth = step_range, dead, loop.counter.depth
        self.before: ir.Block = []
        self.body: ir.Block = []
        self.after: ir.Block = []
        self._values: dict[Atom, Atom | Affine] = {loop.counter: Affine(ZERO, first, ONE)}
        self._varying: set[Atom] = set()
        self._assigned = ir.defined_in(loop.body)
        self._zeros: dict[Atom, Atom] = {}  # What stands for each running total as a step begins.
        self._reads: dict[_Place, ir.Read] = {}
        self._writes: dict[_Place, ir.Write] = {}
        self._failures: dict[ir.Status, Atom] = {}
        self._follow(loop.body)
        self._keep_places_apart()
        self._finish()

    def _follow(self, block: ir.Block) -> None:
        for statement in block:
            match statement:
                case ir.Definition(target) if target in self._dead:
                    pass
                case ir.Assign(target) if not target.is_pointer:
                    self._values[target] = self._assign(statement)
                case ir.Read(target):
                    self._values[target] = self._read(statement)
                case ir.Write(view, value, None):
                    self._writes[self._place(view)] = replace(statement, value=self._atom(value))
                case ir.Check():
                    self._check(statement)
                case ir.If(condition, then, otherwise) if self._atom(condition).value is not None:
                    self._follow(then if self._atom(condition).value else otherwise)
                case _:
                    raise Dependent

    def _value(self, atom: Atom) -> Atom | Affine:
        if atom in self._assigned and atom not in self._values:  # It comes from the step before.
            if not atom.is_float:
                raise Dependent
            zero = self._compute("copy", (code.const(0, atom.dtype),), atom.dtype)
            self._values[atom] = self._zeros[atom] = zero
        return self._values.get(atom, atom)

    def _atom(self, atom: Atom) -> Atom:
        value = self._value(atom)
        if not isinstance(value, Affine):
            return value
        rise = self._compute("multiply", (self._compute("index", (), INT), value.step), INT)
        return self._compute("add", (rise, value.start), INT)

    def _compute(
        self, name: str, args: tuple[Atom, ...], dtype: code.DType, links: tuple[ir.Link, ...] = ()
    ) -> Atom:
        self.body.append(ir.Assign(target := Atom(dtype), name, args, links))
        self._varying.add(target)
        return target

    def _assign(self, statement: ir.Assign) -> Atom | Affine:
        name, dtype = statement.op, statement.target.dtype
        if not statement.target.is_float and (found := self._as_line(statement)) is not None:
            return found
        args = tuple(map(self._atom, statement.args))
        links = tuple(link.renamed(self._atom) for link in statement.links)
        if self._varying.intersection(ir.inputs_of(replace(statement, args=args, links=links))):
            return self._compute(name, args, dtype, links)
        if not statement.target.is_float:
            return code.op(name, *args, dtype=dtype)
        code.emit(ir.Assign(target := Atom(dtype), name, args, links))
        return target

    def _as_line(self, statement: ir.Assign) -> Atom | Affine | None:
        first, *rest = values = [self._value(arg) for arg in statement.args]
        if statement.op == "copy" and not getattr(first, "is_cell", False):
            return first
        if statement.op == "select" and isinstance(first, Atom) and first.value is not None:
            return rest[0] if first.value else rest[1]
        has_line = any(isinstance(value, Affine) for value in values)
        if not has_line or self._varying.intersection(values):
            return None
        return self._stretch.apply(statement.op, *values)

    def _place(self, view: ir.View) -> _Place:
        offset = self._value(view.offset)
        if offset in self._varying:
            raise Dependent
        return _Place(view.pointer, Affine.of(offset))

    def _read(self, statement: ir.Read) -> Atom:
        place = self._place(statement.view)
        if (earlier := self._writes.get(place) or self._reads.get(place)) is None:
            earlier = ir.Read(Atom(statement.target.dtype), place.view(), statement.is_tracked)
            self._reads[place] = earlier
            self._varying.add(earlier.target)
            self.body.append(earlier)
        if earlier.is_tracked != statement.is_tracked:
            raise Dependent
        return earlier.target if isinstance(earlier, ir.Read) else earlier.value

    def _check(self, statement: ir.Check) -> None:
        """A check on data can wait for the end of the map, since no address depends on data."""
        condition, status = self._atom(statement.condition), statement.status
        if condition not in self._varying:
            self._stretch.require(condition)
            return
        if status not in self._failures:
            count = self._failures[status] = code.cell(ZERO)
            total, passed = Atom(INT), Atom(BOOL)
            self.before.append(ir.Assign(count, "copy", (ZERO,)))
            self.after.append(ir.Assign(total, "copy", (count,)))
            self.after.append(ir.Assign(passed, "equal", (total, ZERO)))
            self.after.append(replace(statement, condition=passed))
        fails = self._compute("cast", (self._compute("invert", (condition,), BOOL),), INT)
        self.body.append(ir.Accumulate(self._failures[status], fails))

    def _keep_places_apart(self) -> None:
        for written in self._writes:
            if written.affine.step is not ZERO:
                self._stretch.require(~written.affine.step.equals(0))
            for other in {**self._reads, **self._writes}:
                if other == written or not code.may_be_one(written.pointer, other.pointer):
                    continue
                are_apart = self._stretch.are_apart(written.affine, other.affine)
                if other.pointer is not written.pointer:
                    are_apart |= code.op("not_equal", written.pointer, other.pointer)
                self._stretch.require(are_apart)
        if self._stretch.is_regular is FALSE:
            raise Dependent

    def _finish(self) -> None:
        """Write the results. Where every step writes to one place, it must only add to it."""
        sums: dict[ir.Statement, Atom] = {}
        for cell in [atom for atom in self._values if atom.is_cell and atom.depth < self._depth]:
            value = self._atom(cell)
            if cell in self._zeros:
                self.body.append(ir.Accumulate(cell, value, is_tracked=True))
                sums[self.body[-1]] = self._zeros[cell]
            elif value in self._varying or value.is_float:
                raise Dependent
            else:
                self.after.append(ir.Assign(cell, "copy", (value,)))
        for place, write in self._writes.items():
            write.view = place.view()
            self.body.append(write)
            if place.affine.step is ZERO:
                sums[write], write.combine = self._as_zero(self._reads.get(place)), "add"
        if not all(_is_only_added_to(self.body, zero, last) for last, zero in sums.items()):
            raise Dependent

    def _as_zero(self, read: ir.Read | None) -> Atom:
        if read is None or not (read.target.is_float and read.is_tracked):
            raise Dependent
        zero = code.const(0, read.target.dtype)
        self.body[self.body.index(read)] = ir.Assign(read.target, "copy", (zero,))
        return read.target


def _is_only_added_to(body: ir.Block, total: Atom, last: ir.Statement) -> bool:
    """Tell whether a total, and its derivative, reach one statement whole and no other at all."""
    holders, tracked = {total}, {total}
    for statement in body:
        used = [atom for atom in statement.uses() if atom in holders]
        if not isinstance(statement, ir.Assign):
            if used and statement is not last:
                return False
            continue
        links = [link for link in statement.links if link.source in holders]
        if any(holders.intersection(link.factors()) for link in statement.links):
            return False
        if not (used or links):
            continue
        adds = statement.op in ("add", "copy") or (
            statement.op == "subtract" and statement.args[0] in holders
        )
        slopes = [getattr(link.slope, "value", None) for link in links]
        if not adds or len(used) != 1 or slopes not in ([], [1]):
            return False
        holders.add(statement.target)
        if links and links[0].source in tracked:
            tracked.add(statement.target)
    return last.uses()[-1] in tracked
