"""The body of a loop, rewritten to take several steps at once.

A number that varies becomes an array with an element for each lane. An array that varies gets the
lanes as a last axis. What does not vary is computed once: in a Jacobian, that is the function's
own value.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from ... import _ir as code
from ..._ir import BOOL, INT, ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.atoms import simplified
from .variation import Divergent, Variation

Line = tuple[Atom, Atom]  # An integer that is the first of these, plus the lane times the second.


class Lanes:
    """Writes the body for the steps from ``first`` on.

    Attributes:
        storage: The allocations for the numbers that vary, to be made before the body.
    """

    def __init__(self, loop: ir.Loop, varying: Variation, first: Atom, width: Atom) -> None:
        self._varying, self._width = varying, width
        self._lines: dict[Atom, Line] = {loop.counter: (first, ONE)}
        self._taped = {a for s in ir.walk(loop.body) if isinstance(s, ir.Push) for a in s.atoms}
        self._arrays: dict[Atom, Atom] = {}
        self._records: dict[tuple[tuple[Atom, ...], code.DType], Atom] = {}
        self._known: ChainMap[Any, Atom] = ChainMap()
        self._out: ir.Block = []
        self._open: ir.Block = []  # The body of the map over lanes that is being gathered.
        self._at_hand: dict[Atom, Atom] = {}  # What that body has for each number that varies.
        self.storage: ir.Block = []

    def block(self, block: ir.Block) -> ir.Block:
        self._close()
        outer, self._out, self._known = self._out, [], self._known.new_child()
        for statement in block:
            self._statement(statement)
        self._close()
        written, self._out, self._known = self._out, outer, self._known.parents
        return written

    def _statement(self, statement: ir.Statement) -> None:
        varying = self._varying
        match statement:
            case ir.Map():
                self._map(statement)
            case ir.Allocate(_, count) | ir.If(count) if count in varying:
                raise Divergent
            case ir.Loop() if varying.touches(statement):
                raise Divergent
            case ir.If() | ir.Loop():
                rewritten = ir.rebuilt(statement, self.block)
                self._out.append(rewritten)
            case ir.Push(atoms) | ir.Pop(atoms):
                self._tape(atoms, is_push=isinstance(statement, ir.Push))
            case ir.Assign(_, "copy", (source,)) if source.is_pointer:
                self._out.append(statement)
            case _ if not varying.touches(statement):
                self._out.append(statement)  # It goes before the open map, which it cannot need.
            case ir.Allocate(_, count):
                self._out.append(replace(statement, count=self._times_width(count)))
            case ir.Assign() if not any(atom.is_pointer for atom in statement.args):
                self._assign(statement)
            case ir.Accumulate(cell, value):
                self._define(cell, self._computed("add", cell.dtype, cell, value))
            case ir.Read() | ir.Write():
                self._access(statement)
            case ir.Check():
                self._check(statement)
            case ir.Call(product=ir.Product(views, in_lanes)):
                self._close()
                written = in_lanes(([*map(self._view, views)], self._width))
                self._out += written
            case _:
                raise Divergent

    # Integers that are the same in every lane

    def _integer(self, name: str, a: Atom, b: Atom) -> Atom:
        if (simpler := simplified(name, (a, b), INT)) is not None:
            return simpler
        if (name, a, b) not in self._known:
            result = self._known[name, a, b] = Atom(INT)
            result.factors = (*a.factors, *b.factors) if name == "multiply" else (result,)
            self._out.append(ir.Assign(result, name, (a, b)))
        return self._known[name, a, b]

    def _times_width(self, size: Atom) -> Atom:
        return self._integer("multiply", size, self._width)

    def _line(self, atom: Atom) -> Line | None:
        return self._lines.get(atom) if atom in self._varying else (atom, ZERO)

    def _line_of(self, statement: ir.Assign) -> Line | None:
        """Follow indices as lines, so that reading at one needs no gather."""
        target, name = statement.target, statement.op
        lines = [self._line(arg) for arg in statement.args]
        is_plain = not (target in self._taped or any(a.is_cell for a in (target, *statement.args)))
        if target.dtype != INT or not is_plain or None in lines:
            return None
        (a, rise), (b, other) = lines[0], lines[-1]  # type: ignore[misc]
        if name in ("add", "subtract"):
            return self._integer(name, a, b), self._integer(name, rise, other)
        if name == "multiply" and ZERO in (rise, other):
            slope = (rise, b) if other is ZERO else (a, other)
            return self._integer(name, a, b), self._integer(name, *slope)
        return (a, rise) if name == "copy" else None

    # Numbers that vary

    def _array(self, atom: Atom) -> Atom:
        if atom not in self._arrays:
            self._arrays[atom] = Atom(atom.dtype, is_pointer=True)
            self.storage.append(ir.Allocate(self._arrays[atom], self._width))
        return self._arrays[atom]

    def _in_lanes(self, atom: Atom, rank: int = 0) -> ir.View:
        return ir.View(self._array(atom), ZERO, (*[ZERO] * rank, ONE))

    def _load(self, atom: Atom, body: ir.Block, rank: int = 0) -> Atom:
        """Write what gives a number in the body of a map whose last axis is the lanes."""
        found = Atom(atom.dtype)
        if atom not in self._lines:
            body.append(ir.Read(found, self._in_lanes(atom, rank)))
            return found
        (start, step), lane, rise = self._lines[atom], Atom(INT), Atom(INT)
        body += [ir.Assign(lane, "index", ()), ir.Assign(rise, "multiply", (lane, step))]
        body.append(ir.Assign(found, "add", (start, rise)))
        return found

    def _value(self, atom: Atom) -> Atom:
        if atom not in self._varying:
            if atom.is_cell:  # It may be assigned again before the open map has run.
                self._out.append(ir.Assign(now := Atom(atom.dtype), "copy", (atom,)))
                return now
            return atom
        if atom not in self._at_hand:
            self._at_hand[atom] = self._load(atom, self._open)
        return self._at_hand[atom]

    def _computed(self, name: str, dtype: code.DType, *args: Atom) -> Atom:
        given = tuple(map(self._value, args))
        self._open.append(ir.Assign(result := Atom(dtype), name, given))
        return result

    def _define(self, atom: Atom, value: Atom) -> None:
        """Each number is stored. Pruning later drops the stores that nothing reads."""
        self._at_hand[atom] = value
        self._open.append(ir.Write(self._in_lanes(atom), value))

    def _close(self) -> None:
        if self._open:
            self._out.append(ir.Map((self._width,), self._open))
        self._open, self._at_hand = [], {}

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self._close()
        yield
        self._close()

    def _assign(self, statement: ir.Assign) -> None:
        target = statement.target
        if (line := self._line_of(statement)) is not None:
            self._lines[target] = line
        else:
            self._define(target, self._computed(statement.op, target.dtype, *statement.args))

    def _check(self, statement: ir.Check) -> None:
        failures, total, passed = Atom(INT), Atom(INT), Atom(BOOL)
        failures.is_cell = True
        self._out.append(ir.Assign(failures, "copy", (ZERO,)))
        fails = self._computed("invert", BOOL, statement.condition)
        self._open.append(ir.Assign(count := Atom(INT), "cast", (fails,)))
        self._open.append(ir.Accumulate(failures, count))
        self._close()
        self._out += [
            ir.Assign(total, "copy", (failures,)),
            ir.Assign(passed, "equal", (total, ZERO)),
        ]
        self._out.append(replace(statement, condition=passed))

    def _tape(self, atoms: tuple[Atom, ...], *, is_push: bool) -> None:
        """The numbers that vary go in an array for each dtype, whose address goes on the tape."""
        numbers = [atom for atom in atoms if atom in self._varying and not atom.is_pointer]
        if not is_push:
            self._close()
        records = []
        for dtype in dict.fromkeys(atom.dtype for atom in numbers):
            record = self._records.setdefault((atoms, dtype), Atom(dtype, is_pointer=True))
            records.append(record)
            own = [atom for atom in numbers if atom.dtype == dtype]
            if is_push:
                self._out.append(ir.Allocate(record, self._times_width(code.const(len(own)))))
            for at, atom in enumerate(own):
                view = ir.View(record, self._times_width(code.const(at)), (ONE,))
                if is_push:
                    value = self._value(atom)
                    self._open.append(ir.Write(view, value))
                else:
                    self._open.append(ir.Read(found := Atom(dtype), view))
                    self._define(atom, found)
        kept = (*[atom for atom in atoms if atom not in numbers], *records)
        self._out.append((ir.Push if is_push else ir.Pop)(kept))

    # Memory

    def _has_lanes(self, pointer: Atom) -> bool:
        return pointer in self._varying and pointer not in self._varying.shared

    def _view(self, view: ir.View) -> ir.View:
        """The same elements for every lane, along one more axis."""
        if (line := self._line(view.offset)) is None or any(
            x in self._varying for x in view.strides
        ):
            raise Divergent
        if not self._has_lanes(view.pointer):
            return ir.View(view.pointer, line[0], (*view.strides, line[1]))
        start, step, *strides = map(self._times_width, (*line, *view.strides))
        return ir.View(view.pointer, start, (*strides, self._integer("add", step, ONE)))

    def _access(self, statement: ir.Read | ir.Write) -> None:
        if self._line(statement.view.offset) is None:
            return self._lane_by_lane(statement)
        view = self._view(statement.view)
        # A stride that is not 1 would keep all the open map off vectors.
        with self._alone() if view.strides[-1] is not ONE else nullcontext():
            if isinstance(statement, ir.Write):
                value = self._value(statement.value)
                self._open.append(replace(statement, view=view, value=value))
            else:
                self._open.append(ir.Read(found := Atom(statement.target.dtype), view))
                self._define(statement.target, found)
        return None

    def _lane_by_lane(self, statement: ir.Read | ir.Write) -> None:
        """For an index that is data, as a label is."""
        view, lane, offset = statement.view, Atom(INT), Atom(INT)
        item = Atom(view.pointer.dtype)
        if isinstance(statement, ir.Write):
            self._define(item, self._value(statement.value))
        self._close()
        body: ir.Block = [ir.Read(offset, ir.View(self._array(view.offset), lane))]
        if self._has_lanes(view.pointer):
            body.append(ir.Assign(row := Atom(INT), "multiply", (offset, self._width)))
            body.append(ir.Assign(offset := Atom(INT), "add", (row, lane)))
        place = ir.View(view.pointer, offset)
        if isinstance(statement, ir.Write):
            body.append(ir.Read(item, ir.View(self._array(item), lane)))
            body.append(replace(statement, view=place, value=item))
        else:
            body.append(ir.Read(item, place))
            body.append(ir.Write(ir.View(self._array(statement.target), lane), item))
        self._out.append(ir.Loop(lane, self._width, body))

    def _map(self, loop: ir.Map) -> None:
        """Make two maps: one for what every lane has in common, and then one with the lanes."""
        varying, shape = self._varying, loop.shape
        if any(size in varying for size in shape):
            raise Divergent
        common = [replace(s) for s in loop.body if not varying.touches(s)]
        if len(common) == len(loop.body):
            self._out.append(loop)
            return
        self._close()
        makers = {s.target: s for s in common if isinstance(s, ir.Assign | ir.Read)}
        changed = [pointer for s in common for pointer in ir.written_by(s)]
        body: ir.Block = []
        values: dict[Atom, Atom] = {}

        def passed_on(atom: Atom) -> ir.View:
            maker = makers[atom]
            if isinstance(maker, ir.Read):
                if not any(varying.are_one(maker.view.pointer, other) for other in changed):
                    return maker.view
            elif atom.is_cell:
                raise Divergent
            *strides, size = self._dense_strides(shape)
            view = ir.View(Atom(atom.dtype, is_pointer=True), ZERO, tuple(strides))
            self._out.append(ir.Allocate(view.pointer, size, ring=1))
            common.append(ir.Write(view, atom))
            return view

        def value(atom: Atom) -> Atom:
            if atom not in values and atom in makers:
                view = passed_on(atom)
                values[atom] = Atom(atom.dtype)
                body.append(ir.Read(values[atom], view._replace(strides=(*view.strides, ZERO))))
            elif atom not in values and atom in varying:
                values[atom] = self._load(atom, body, len(shape))
            return values.get(atom, atom)

        for statement in filter(varying.touches, loop.body):
            match statement:
                case ir.Assign(target, name, args):
                    given, values[target] = tuple(map(value, args)), Atom(target.dtype)
                    body.append(ir.Assign(values[target], name, given))
                case ir.Read(target, view):
                    values[target] = Atom(target.dtype)
                    body.append(ir.Read(values[target], self._view(view)))
                case ir.Write(view, item):
                    item = value(item)
                    body.append(replace(statement, view=self._view(view), value=item))
                case ir.Accumulate(cell, item) if cell in values:
                    given, values[cell] = (values[cell], value(item)), Atom(cell.dtype)
                    body.append(ir.Assign(values[cell], "add", given))
                case ir.Accumulate(cell, item):
                    item = value(item)
                    body.append(ir.Write(self._in_lanes(cell, len(shape)), item, "add"))
        if common:
            self._out.append(replace(loop, body=common))
        self._out.append(replace(loop, shape=(*shape, self._width), body=body))

    def _dense_strides(self, shape: tuple[Atom, ...]) -> list[Atom]:
        """The strides of a new array, and then its size."""
        found = [ONE]
        for size in reversed(shape):
            found.insert(0, self._integer("multiply", size, found[0]))
        return [*found[1:], found[0]]
