"""A whole program as an LLVM module.

Its one entry point takes a workspace, an object that serves callbacks, and then each input. It
returns the place in `Module.exits` of the way that it ended: 0 if it finished. The workspace has
the results at its start, then the words that callbacks pass, then the tape growing upward, and
arrays growing down from its end.
"""

import functools
import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from plait import jit

from .._ir import BOOL, F64, INT, Atom, DType
from .._ir import statements as ir
from .._passes.aliases import Aliases
from .._passes.pieces import grouped
from .operations import cast, operation
from .pacing import STATE, STATE_WORDS, Pacer, add_support
from .stretches import Stretch, in_stretches, shared_atoms
from .text import WORD, Function, Module, Value, literal, type_of, type_of_atom
from .writer import Writer

ENTRY = "plait_run"
_MAIN = "plait"
_CACHE_LINE = 64
_CONTIGUOUS_AND_ALIGNED = 0x101
_STATUS = np.dtype("int32")
_GOES_ON = literal(-1, _STATUS)  # What a stretch returns if it has not ended the run.
_POINTER = Value("ptr", "null")
_WORKSPACE, _SERVER, _FRAME = (Value("ptr", f"%{x}") for x in ("workspace", "server", "frame"))


def passed_as(dtype: DType) -> DType:
    """The type in which a number crosses between Python and machine code."""
    return F64 if dtype.kind == "f" else INT


def module_for(inputs: Sequence[ir.Input], block: ir.Block, slots: int, lanes: int) -> Module:
    block = in_stretches(block)
    run = _Run([atom for given in inputs for atom in given.atoms()], block, slots)
    bodies = [s for procedure in ir.procedures_in(block) for s in procedure.body]
    module = Module(lanes, Aliases([*block, *bodies]), is_long=run.is_long)
    _Entry(module, run).define(inputs, block)
    add_support(module)
    return module


class _Run:
    """What the entry point, or a procedure, has in common with its stretches.

    Attributes:
        slots: How many words of the workspace hold results.
        frame: The place of each variable that they share, in words on the entry point's stack.
    """

    def __init__(self, given: list[Atom], block: ir.Block, slots: int, name: str = _MAIN) -> None:
        self.slots, self.name, self.shared = slots, name, shared_atoms(given, block)
        self.is_long = any(isinstance(statement, Stretch) for statement in ir.walk(block))
        self.frame: dict[Hashable, int] = {}
        self.stretches = itertools.count()


class _Part(Writer):
    """Writes the entry point, a procedure or a stretch. Only they may allocate and stop early."""

    def __init__(self, module: Module, run: _Run) -> None:
        super().__init__(module)
        self._run, self._status, self._exits = run, self.out.slot(_GOES_ON), set[int]()
        self._variables: dict[Hashable, Value] = {}
        self._tape, self._heap = (self._lasting(name, _POINTER) for name in ("tape", "heap"))
        raise_if = functools.partial(self._stop_if, status=ir.Status.RAISES)
        self._pacer = Pacer(self, self._lasting("spent", literal(-1)), raise_if)

    def _lasting(self, key: Hashable, initial: Value) -> Value:
        """A variable that lasts for the whole run. An integer starts as -1, like all the frame."""
        out, frame = self.out, self._run.frame
        if key not in self._variables:
            self._variables[key] = (
                out.slot_in(_FRAME, WORD * frame.setdefault(key, len(frame)), initial)
                if self._run.is_long
                else out.variable(initial, at_entry=True)
            )
        return self._variables[key]

    def _slot(self, atom: Atom) -> Value:
        if atom in self._run.shared:
            return self._lasting(atom, Value(type_of_atom(atom), "poison", atom.dtype))
        return super()._slot(atom)

    def region(self, pointer: Atom) -> str:
        return self.out.module.region_of(pointer)

    def _word(self, at: int) -> Value:
        return self.out.advanced(_WORKSPACE, literal(at), WORD)

    def _python(self, name: str, result: Value | None, *args: Value) -> Value:
        self.out.module.link_to_python(name)
        return self.out.call(name, result, *args)

    def _release_interpreter(self) -> None:
        self.out.set(STATE, self._python("PyEval_SaveThread", _POINTER))

    def _take_interpreter(self) -> None:
        self._python("PyEval_RestoreThread", None, self.out.get(STATE))

    def _call_back(self, callback: ir.Callback) -> None:
        out, callbacks = self.out, self.out.module.callbacks
        number = literal(callbacks.setdefault(callback, len(callbacks)))
        record = [] if callback.lent is None else [self._lend(callback.lent)]
        words = [number, *record, *map(self.value, callback.args)]
        for at, word in enumerate(words, self._run.slots):
            out.do(f"store {word}, {self._word(at)}")
        self._take_interpreter()
        result = self._python("PyObject_CallNoArgs", _SERVER, _SERVER)
        self._python("Py_DecRef", None, result)
        self._release_interpreter()
        self._stop_if(out.value(f"icmp eq {result}, null", BOOL), ir.Status.RAISES, callback.line)
        for start in record:
            self._go_on_if(out.like(_GOES_ON, f"load i32, {out.advanced(start, literal(1), WORD)}"))
        for at, atom in enumerate(callback.results, self._run.slots):
            self.assign(atom, out.value(f"load i64, {self._word(at)}"))

    def _procedure_call(self, call: ir.Call) -> tuple[str, list[Value]]:
        """The name of a procedure's function, and its arguments."""
        out, names, procedure = self.out, self.out.module.procedures, call.callee
        assert isinstance(procedure, ir.Procedure)
        if procedure not in names:
            name = names[procedure] = f"plait.{procedure.name}{len(names)}"
            body = in_stretches(procedure.body)
            run = _Run(procedure.parameters, body, self._run.slots, name)
            _Procedure(out.module, run).define(procedure.parameters, body)
        ends = [out.get(self._tape), out.get(self._heap)]
        return names[procedure], [_WORKSPACE, _SERVER, STATE, *ends, *self.arguments(call)]

    def _lend(self, call: ir.Call) -> Value:
        """A record of a function that makes a call, the status that it gave, and the arguments."""
        name, args = self._procedure_call(call)
        thunk, record = Function(self.out.module), Value("ptr", "%record")
        status, *places = (
            thunk.advanced(record, literal(1 + at), WORD) for at in range(1 + len(args))
        )
        loaded = [thunk.like(x, f"load {x.type}, {at}") for x, at in zip(args, places, strict=True)]
        ended = thunk.call(name, _GOES_ON, *loaded)
        thunk.do(f"store {ended}, {status}")
        thunk.do(f"ret {thunk.binary('sub', ended, _GOES_ON)}")
        thunk.finish(f"{name}.lent", f"internal i32 @{name}.lent({record})")
        return self.out.record("lent", [Value("ptr", f"@{name}.lent"), _GOES_ON, *args])

    def _go_on_if(self, status: Value) -> None:
        """Leave, unless a function that was called has not ended the run."""
        self.out.set(self._status, status)
        self.out.goto_if(self.out.binary("icmp ne", status, _GOES_ON), "leave", is_rare=True)

    def _stop_if(self, condition: Value, status: ir.Status, line: str = "") -> None:
        exits = self.out.module.exits
        self._exits.add(number := exits.setdefault((status, line), len(exits)))
        self.out.goto_if(condition, f"exit{number}", is_rare=True)

    def block(self, block: ir.Block) -> None:
        with self._nested():
            for part in grouped(block, self.out.module.aliases):
                if isinstance(part, list):
                    self._pacer.write_maps(part, may_share=self._run.name == _MAIN)
                else:
                    self.statement(part)

    def _call(self, call: ir.Call) -> None:
        is_product = isinstance(call.callee, ir.Routine) and call.callee.is_product
        if is_product and self._run.name == _MAIN:
            self._pacer.write_product(call, super()._call)
            return
        self._pacer.before_call(self.value(call.work))
        if isinstance(call.callee, ir.Procedure):
            name, args = self._procedure_call(call)
            self._go_on_if(self.out.call(name, _GOES_ON, *args))
        else:
            super()._call(call)

    def statement(self, statement: ir.Statement) -> None:
        out = self.out
        match statement:
            case ir.Check(condition, status, line):
                self._stop_if(out.binary("xor", self.value(condition), True), status, line)
            case ir.Allocate(target, address=Atom() as address):
                self.assign(target, out.value(f"inttoptr {self.value(address)} to ptr", type="ptr"))
            case ir.Allocate(host=(pointer, count)):
                self._take_over(statement, pointer, count)
            case ir.Allocate(target, count, 0, is_zeroed):
                self.assign(target, self._take(self._bytes(target, self.value(count)), is_zeroed))
            case ir.Allocate():
                self._next_of_ring(statement)
            case ir.Export(slot, value):
                item = self.value(value)
                item = item if value.is_pointer else cast(out, item, passed_as(value.dtype))
                out.do(f"store {item}, {self._word(slot)}")
            case ir.Loop():
                self._pacer.write_loop(statement)
            case Stretch(body):
                self._call_stretch(body)
            case ir.Region():
                self._region(statement)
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

    def _region(self, region: ir.Region) -> None:
        heap = self.out.get(self._heap)
        for statement in ir.walk(region.body):
            if isinstance(statement, ir.Allocate) and statement.ring:
                self.out.set(self._capacity(statement), literal(-1))
        self.block(region.body)
        if region.frees:
            self.out.set(self._heap, heap)

    def _capacity(self, ring: ir.Allocate) -> Value:
        return self._lasting(ring, literal(-1))

    def _call_stretch(self, body: ir.Block) -> None:
        out, name = self.out, f"{self._run.name}.stretch{next(self._run.stretches)}"
        callee = _Part(out.module, self._run)
        callee.block(body)
        callee._leave(_GOES_ON)
        callee.out.do(f"ret {callee.out.get(callee._status)}")
        parameters = f"{_WORKSPACE}, {_SERVER}, {STATE}, ptr noalias {_FRAME.name}"
        callee.out.finish(name, f"internal i32 @{name}({parameters}) noinline")
        self._go_on_if(out.call(name, _GOES_ON, _WORKSPACE, _SERVER, STATE, _FRAME))

    def _finish(self, name: str, header: str) -> None:
        """End a function that is no stretch, and so owns the frame."""
        out = self.out
        out.do(f"ret {out.get(self._status)}")
        if words := len(self._run.frame):
            out.begin_with(
                f"{_FRAME.name} = alloca i64, i64 {words}",
                f"call void @llvm.memset.p0.i64({_FRAME}, i8 -1, i64 {WORD * words}, i1 false)",
            )
            out.declare("llvm.memset.p0.i64", "void", ["ptr", "i8", "i64", "i1"])
        out.finish(name, header)

    def _leave(self, at_the_end: Value) -> None:
        """Bring together all the ways out of the function."""
        out = self.out
        out.set(self._status, at_the_end)
        out.goto("leave")
        for number in sorted(self._exits):
            out.start(f"exit{number}")
            out.set(self._status, literal(number, _STATUS))
            out.goto("leave")
        out.start("leave")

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
            self._clear(start, size)
        return start

    def _clear(self, start: Value, size: Value) -> None:
        self.out.call(
            "llvm.memset.p0.i64", None, start, Value("i8", "0"), size, Value("i1", "false")
        )

    def _take_over(self, allocate: ir.Allocate, host: Atom, count: Atom) -> None:
        out, size = self.out, self._bytes(allocate.target, self.value(allocate.count))
        fits = out.binary("icmp ule", size, self._bytes(host, self.value(count)))
        fresh = self._take(out.select(fits, literal(0), size), False)
        start = out.select(fits, self.value(host), fresh)
        # LLVM is told that the two arrays are apart, and could otherwise reorder their uses.
        out.do('fence syncscope("singlethread") seq_cst')
        if allocate.is_zeroed:
            self._clear(start, size)
        self.assign(allocate.target, start)

    def _next_of_ring(self, allocate: ir.Allocate) -> None:
        """Use the oldest of a few buffers, first doubling them all if they are too small."""
        out, count = self.out, self.value(allocate.count)
        capacity = self._capacity(allocate)
        ring = [self._lasting((allocate, at), _POINTER) for at in range(allocate.ring)]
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


class _Procedure(_Part):
    """It is never inlined: its notes on what memory may overlap hold only among themselves."""

    def define(self, parameters: Sequence[Atom], block: ir.Block) -> None:
        tape, heap, name = Value("ptr", "%tape"), Value("ptr", "%heap"), self._run.name
        given = [Value(type_of_atom(a), f"%p{at}", a.dtype) for at, a in enumerate(parameters)]
        self.out.set(self._tape, tape)
        self.out.set(self._heap, heap)
        for atom, value in zip(parameters, given, strict=True):
            self.assign(atom, value)
        self.block(block)
        self._leave(_GOES_ON)
        listed = ", ".join(map(str, [_WORKSPACE, _SERVER, STATE, tape, heap, *given]))
        self._finish(name, f"internal i32 @{name}({listed}) noinline")


class _Entry(_Part):
    def define(self, inputs: Sequence[ir.Input], block: ir.Block) -> None:
        out, size = self.out, Value("i64", "%size")
        parameters = [_WORKSPACE, size, _SERVER]
        out.record("state", [_POINTER] * STATE_WORDS)
        self._release_interpreter()
        callbacks = [s for s in ir.walk(block) if isinstance(s, ir.Callback)]
        passed = max((s.words for s in callbacks), default=0)
        out.set(self._tape, self._word(self._run.slots + passed))
        out.set(self._heap, out.advanced(_WORKSPACE, size, 1))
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
        self.block(block)
        self._leave(literal(0, _STATUS))
        self._take_interpreter()
        self._finish(ENTRY, f"i32 @{ENTRY}({', '.join(map(str, parameters))})")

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
