"""A whole program as an LLVM module.

Its one entry point takes a workspace, an object that serves callbacks, and then each input. It
returns the place in `Module.exits` of the way that it ended: 0 if it finished. The workspace has
the results at its start, then the words that callbacks pass, then the tape growing upward, and
arrays growing down from its end.
"""

import ctypes
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from plait import jit

from .._ir import BOOL, F64, INT, Atom, DType
from .._ir import statements as ir
from .._ir.operations import FORTRAN
from .._passes.aliases import Aliases
from .loops import MapWriter, combined, load, store
from .operations import cast, fortran_routine, operation
from .text import Function, Module, Value, literal, type_of, type_of_atom

ENTRY = "plait_run"
WORD = 8
_CACHE_LINE = 64
_CONTIGUOUS_AND_ALIGNED = 0x101


def passed_as(dtype: DType) -> DType:
    """The type in which a number crosses between Python and machine code."""
    return F64 if dtype.kind == "f" else INT


def module_for(inputs: Sequence[ir.Input], block: ir.Block, slots: int, lanes: int) -> Module:
    module = Module(lanes)
    _Entry(module, block, slots).define(inputs)
    return module


class _Writer:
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
                self._loop(statement)
            case ir.Map():
                MapWriter(self, statement).write()
            case ir.Call():
                self._call(statement)
            case _:
                raise AssertionError(f"No machine code is written for {type(statement).__name__}.")

    def _loop(self, loop: ir.Loop) -> None:
        out, count = self.out, self.value(loop.count)
        if loop.trips is not None:
            out.set(self._slot(loop.trips), literal(0))
        with out.loop(literal(0), count) as (index, after), self._nested():
            done = out.binary("add nsw", index, 1)
            self.assign(
                loop.counter, out.binary("sub nsw", count, done) if loop.is_reversed else index
            )
            self.block(loop.body)
            if loop.stop is not None and loop.trips is not None:
                out.set(self._slot(loop.trips), done)
                out.goto_if(self.value(loop.stop), after)

    def _call(self, call: ir.Call) -> None:
        out, callee = self.out, call.callee
        args = [self.address(a) if isinstance(a, ir.View) else self.value(a) for a in call.args]
        if isinstance(callee, str):  # Fortran takes everything by address.
            routine = fortran_routine(out, literal(FORTRAN.index(callee)))
            args = [a if a.type == "ptr" else out.variable(a)._replace(type="ptr") for a in args]
            out.do(f"call void {routine.name}({', '.join(map(str, args))})")
            return
        if (name := f"plait.{callee.name}") not in out.module.parts:
            _Writer(out.module)._define_routine(name, callee)
        out.call(name, None, *args)

    def _define_routine(self, name: str, routine: ir.Routine) -> None:
        given = [
            Value(type_of_atom(a), f"%p{at}", a.dtype) for at, a in enumerate(routine.parameters)
        ]
        for atom, value in zip(routine.parameters, given, strict=True):
            self.assign(atom, value)
        self.block(routine.body)
        self.out.do("ret void")
        self.out.finish(name, f"internal void @{name}({', '.join(map(str, given))}) noinline")


class _Entry(_Writer):
    """Writes the entry point, which alone may allocate, use the tape and stop early."""

    def __init__(self, module: Module, block: ir.Block, slots: int) -> None:
        super().__init__(module)
        self._block, self._aliases = block, Aliases(block)
        self._regions: dict[Atom, int] = {}
        self._workspace = Value("ptr", "%workspace")
        self._tape, self._heap = self.out.slot(self._workspace), self.out.slot(self._workspace)
        self._server, self._thread = Value("ptr", "%server"), self.out.slot(self._workspace)
        self._slot_count = slots

    def region(self, pointer: Atom) -> str:
        number = self._regions.setdefault(self._aliases[pointer], len(self._regions))
        return self.out.module.region(str(number))

    def define(self, inputs: Sequence[ir.Input]) -> None:
        out, size = self.out, Value("i64", "%size")
        parameters = [self._workspace, size, self._server]
        self._release_interpreter()
        callbacks = [s for s in ir.walk(self._block) if isinstance(s, ir.Callback)]
        passed = max((1 + len(s.args) + len(s.results) for s in callbacks), default=0)
        out.set(self._tape, self._word(self._slot_count + passed))
        out.set(self._heap, out.advanced(self._workspace, size, 1))
        for at, given in enumerate(inputs):
            atom = given.atom
            if not atom.is_pointer:
                dtype = passed_as(atom.dtype)
                parameters.append(Value(type_of(dtype), f"%p{at}", dtype))
                self.assign(atom, cast(out, parameters[-1], atom.dtype))
                continue
            parameters.append(Value("ptr", f"%p{at}"))
            self._unpack(parameters[-1], atom, given.shape)
            if given.gradient is not None:
                parameters.append(Value("ptr", f"%d{at}"))
                self._unpack(parameters[-1], given.gradient, ())
        self.block(self._block)
        status = out.slot(Value("i32", ""))
        out.goto("exit0")
        for number in out.module.exits.values():
            out.start(f"exit{number}")
            out.set(status, Value("i32", str(number)))
            out.goto("leave")
        out.start("leave")
        self._take_interpreter()
        out.do(f"ret {out.get(status)}")
        out.finish(ENTRY, f"i32 @{ENTRY}({', '.join(map(str, parameters))})")

    def _word(self, at: int) -> Value:
        return self.out.advanced(self._workspace, literal(at), WORD)

    def _python(self, name: str, result: Value | None, *args: Value) -> Value:
        address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
        assert address is not None
        self.out.module.symbols[name] = address
        return self.out.call(name, result, *args)

    def _release_interpreter(self) -> None:
        self.out.set(self._thread, self._python("PyEval_SaveThread", self._thread))

    def _take_interpreter(self) -> None:
        self._python("PyEval_RestoreThread", None, self.out.get(self._thread))

    def _call_back(self, callback: ir.Callback) -> None:
        out, callbacks = self.out, self.out.module.callbacks
        number = literal(callbacks.setdefault(callback, len(callbacks)))
        for at, word in enumerate([number, *map(self.value, callback.args)], self._slot_count):
            out.do(f"store {word}, {self._word(at)}")
        self._take_interpreter()
        result = self._python("PyObject_CallNoArgs", self._server, self._server)
        self._python("Py_DecRef", None, result)
        self._release_interpreter()
        self._stop_if(out.value(f"icmp eq {result}, null", BOOL), ir.Status.RAISES, callback.line)
        for at, atom in enumerate(callback.results, self._slot_count):
            self.assign(atom, out.value(f"load i64, {self._word(at)}"))

    def _unpack(self, array: Value, pointer: Atom, shape: Sequence[Atom]) -> None:
        out, layout = self.out, jit.array_layout()

        def word(record: Value, at: int, type: str) -> Value:
            return out.value(f"load {type}, {out.advanced(record, literal(at), WORD)}", type=type)

        flags = out.binary("and", word(array, layout.flags, "i32"), _CONTIGUOUS_AND_ALIGNED)
        self._stop_if(out.binary("icmp ne", flags, _CONTIGUOUS_AND_ALIGNED), ir.Status.STRIDED)
        self.assign(pointer, word(array, layout.data, "ptr"))
        for axis, size in enumerate(shape):
            self.assign(size, word(word(array, layout.shape, "ptr"), axis, "i64"))
            out.call("llvm.assume", None, out.binary("icmp ult", self.value(size), 2**56))

    def _stop_if(self, condition: Value, status: ir.Status, line: str = "") -> None:
        exits = self.out.module.exits
        number = exits.setdefault((status, line), len(exits))
        self.out.goto_if(condition, f"exit{number}", is_rare=True)

    def statement(self, statement: ir.Statement) -> None:
        out = self.out
        match statement:
            case ir.Check(condition, status, line):
                self._stop_if(out.binary("xor", self.value(condition), True), status, line)
            case ir.Allocate(target, count, 0, is_zeroed):
                self.assign(target, self._take(self._bytes(target, self.value(count)), is_zeroed))
            case ir.Allocate():
                self._next_of_ring(statement)
            case ir.Export(slot, value):
                item = self.value(value)
                item = item if value.is_pointer else cast(out, item, passed_as(value.dtype))
                out.do(f"store {item}, {self._word(slot)}")
            case ir.Callback():
                self._call_back(statement)
            case ir.Pause(slot):
                for at, end in enumerate((self._tape, self._heap), slot):
                    out.do(f"store {out.get(end)}, {self._word(at)}")
            case ir.Resume(slot):
                for at, end in enumerate((self._tape, self._heap), slot):
                    out.set(end, out.value(f"load ptr, {self._word(at)}", type="ptr"))
            case ir.Push(atoms):
                top = out.get(self._tape)
                end = out.advanced(top, literal(len(atoms)), WORD)
                self._stop_if(out.binary("icmp ugt", end, out.get(self._heap)), ir.Status.FULL)
                for at, atom in enumerate(atoms):
                    place = out.advanced(top, literal(at), WORD)
                    out.do(f"store {self.value(atom)}, {place}{out.module.region('tape')}")
                out.set(self._tape, end)
            case ir.Pop(atoms):
                top = out.advanced(out.get(self._tape), literal(-len(atoms)), WORD)
                for at, atom in enumerate(atoms):
                    place, type = out.advanced(top, literal(at), WORD), type_of_atom(atom)
                    instruction = f"load {type}, {place}{out.module.region('tape')}"
                    self.assign(atom, out.value(instruction, atom.dtype, type=type))
                out.set(self._tape, top)
            case _:
                super().statement(statement)

    def _bytes(self, pointer: Atom, count: Value) -> Value:
        size = self.out.binary("mul", count, pointer.dtype.itemsize)
        return self.out.binary("and", self.out.binary("add", size, _CACHE_LINE - 1), -_CACHE_LINE)

    def _take(self, size: Value, is_zeroed: bool) -> Value:
        out = self.out
        heap = out.get(self._heap)
        low, high = (out.value(f"ptrtoint {end} to i64") for end in (out.get(self._tape), heap))
        self._stop_if(out.binary("icmp ugt", size, out.binary("sub", high, low)), ir.Status.FULL)
        start = out.advanced(heap, out.binary("sub", literal(0), size), 1)
        out.set(self._heap, start)
        if is_zeroed:
            out.call(
                "llvm.memset.p0.i64", None, start, Value("i8", "0"), size, Value("i1", "false")
            )
        return start

    def _next_of_ring(self, allocate: ir.Allocate) -> None:
        """Use the oldest of a few buffers, first doubling them all if they are too small."""
        out, count = self.out, self.value(allocate.count)
        capacity = out.variable(literal(-1), at_entry=True)
        ring = [out.slot(self._workspace) for _ in range(allocate.ring)]
        with out.when(out.binary("icmp sgt", count, out.get(capacity)), is_rare=True):
            doubled = out.binary("mul", out.get(capacity), 2)
            out.set(capacity, operation(out, "maximum", [count, doubled], INT))
            size = self._bytes(allocate.target, out.get(capacity))
            for slot in ring:
                out.set(slot, self._take(size, allocate.is_zeroed))
        buffers = [out.get(slot) for slot in ring]
        for slot, buffer in zip(ring, [*buffers[1:], buffers[0]], strict=True):
            out.set(slot, buffer)
        self.assign(allocate.target, buffers[0])
