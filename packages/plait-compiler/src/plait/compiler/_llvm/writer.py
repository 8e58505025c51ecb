"""The statements that any function may hold: arithmetic, memory, control flow and calls."""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plait import jit

from .._ir import Atom
from .._ir import statements as ir
from .._ir.operations import FORTRAN
from .._passes.aliases import Aliases
from .loops import MapWriter, combined, load, store
from .operations import fortran_routine, operation
from .text import Function, Module, Value, literal, type_of_atom


class Writer:
    """Writes the statements of one function."""

    def __init__(self, module: Module) -> None:
        self.out = Function(module)
        self._slots: dict[Atom, Value] = {}
        self._at_hand: ChainMap[Atom, Value] = ChainMap()

    def _slot(self, atom: Atom) -> Value:
        if atom not in self._slots:
            self._slots[atom] = self.out.slot(Value(type_of_atom(atom), "", atom.dtype))
        return self._slots[atom]

    def value(self, atom: Atom) -> Value:
        if atom.value is None:
            return self._at_hand.get(atom) or self.out.get(self._slot(atom))
        return (
            Value("ptr", "null", atom.dtype) if atom.is_pointer else literal(atom.value, atom.dtype)
        )

    def assign(self, atom: Atom, value: Value) -> None:
        self.out.set(self._slot(atom), value)
        if not atom.is_cell:
            self._at_hand[atom] = value._replace(dtype=atom.dtype)

    def address(self, view: ir.View) -> Value:
        pointer = self.value(view.pointer)
        return self.out.advanced(pointer, self.value(view.offset), pointer.dtype.itemsize)

    def region(self, pointer: Atom) -> str:
        return ""

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._at_hand = self._at_hand.new_child()
        yield
        self._at_hand = self._at_hand.parents

    def block(self, block: ir.Block) -> None:
        with self._nested():
            for statement in block:
                self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        out = self.out
        match statement:
            case ir.Assign(target, name, args):
                self.assign(target, operation(out, name, [*map(self.value, args)], target.dtype))
            case ir.Accumulate(target, value):
                self.assign(target, combined(out, "add", self.value(target), self.value(value)))
            case ir.Read(target, view):
                self.assign(target, load(out, self.address(view), 1, self.region(view.pointer)))
            case ir.Write(view, value, combine):
                address, item, region = (
                    self.address(view),
                    self.value(value),
                    self.region(view.pointer),
                )
                if combine is not None:
                    item = combined(out, combine, load(out, address, 1, region), item)
                store(out, address, item, region)
            case ir.If(condition, then, otherwise):
                first, after = out.label(), out.label()
                out.goto_if(self.value(condition), first)
                self.block(otherwise)
                out.goto(after)
                out.start(first)
                self.block(then)
                out.goto(after)
                out.start(after)
            case ir.Loop():
                self.loop(statement)
            case ir.Map():
                MapWriter(self, statement).write()
            case ir.Call():
                self._call(statement)
            case _:
                raise AssertionError(f"No machine code is written for {type(statement).__name__}.")

    def loop(self, loop: ir.Loop, after_step: Callable[[], None] = lambda: None) -> None:
        out, count = self.out, self.value(loop.count)
        if loop.trips is not None:
            out.set(self._slot(loop.trips), literal(0))
        with out.loop(literal(0), count) as (index, after), self._nested():
            done = out.binary("add nsw", index, 1)
            self.assign(
                loop.counter, out.binary("sub nsw", count, done) if loop.is_reversed else index
            )
            self.block(loop.body)
            after_step()
            if loop.stop is not None and loop.trips is not None:
                out.set(self._slot(loop.trips), done)
                out.goto_if(self.value(loop.stop), after)

    def arguments(self, call: ir.Call) -> list[Value]:
        return [self.address(a) if isinstance(a, ir.View) else self.value(a) for a in call.args]

    def _call(self, call: ir.Call) -> None:
        out, callee, args = self.out, call.callee, self.arguments(call)
        if isinstance(callee, str):  # Fortran takes everything by address.
            routine = fortran_routine(out, literal(FORTRAN.index(callee)))
            args = [a if a.type == "ptr" else out.variable(a)._replace(type="ptr") for a in args]
            out.do(f"call void {routine.name}({', '.join(map(str, args))})")
            return
        assert not isinstance(callee, ir.Procedure)
        if isinstance(callee, ir.Foreign):
            out.module.symbols[name := f"plait_{callee.name}"] = callee.address
        elif callee.stands_alone:
            name = f"plait_{callee.name}"
            out.module.symbols[name] = _loaded(callee, name, out.module.lanes).address(name)
        elif (name := f"plait.{callee.name}") not in out.module.parts:
            Writer(out.module).define_routine(name, callee)
        out.call(name, None, *args)

    def define_routine(self, name: str, routine: ir.Routine) -> None:
        given = [
            Value(type_of_atom(a), f"%p{at}", a.dtype) for at, a in enumerate(routine.parameters)
        ]
        for atom, value in zip(routine.parameters, given, strict=True):
            self.assign(atom, value)
        self.block(routine.body)
        self.out.do("ret void")
        linkage = "" if routine.stands_alone else "internal "
        self.out.finish(name, f"{linkage}void @{name}({', '.join(map(str, given))}) noinline")


@functools.cache
def _loaded(routine: ir.Routine, name: str, lanes: int) -> jit.MachineCode:
    """The machine code of a routine that stands alone. It lasts as long as the process."""
    module = Module(lanes, Aliases([]))
    Writer(module).define_routine(name, routine)
    return jit.load_module(str(module), module.symbols)
