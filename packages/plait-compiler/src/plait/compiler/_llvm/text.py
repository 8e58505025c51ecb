"""LLVM's assembly language: types, constants, functions and their control flow."""

import ctypes
import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from .._ir import BOOL, INT, Atom, DType
from .._ir.statements import Callback, Map, Procedure, Routine, Status
from .._passes.aliases import Aliases

WORD = 8
_UNLIKELY = '!{!"branch_weights", i32 1, i32 2000}'


def type_of(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        name = "double" if dtype.itemsize == 8 else "float"
    else:
        name = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


def suffix_of(dtype: DType, lanes: int = 1) -> str:
    """How the name of an intrinsic spells a type."""
    name = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_of(dtype)
    return name if lanes == 1 else f"v{lanes}{name}"


class Value(NamedTuple):
    """An operand. As a string it has its type in front."""

    type: str
    name: str
    dtype: DType = INT
    lanes: int = 1

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def literal(number: float, dtype: DType = INT, lanes: int = 1) -> Value:
    if dtype.kind == "f":
        name = "0x" + struct.pack(">d", dtype.type(number)).hex()
    else:
        name = str(bool(number)).lower() if dtype == BOOL else str(int(number))
    name = name if lanes == 1 else f"splat ({type_of(dtype)} {name})"
    return Value(type_of(dtype, lanes), name, dtype, lanes)


def type_of_atom(atom: Atom) -> str:
    return "ptr" if atom.is_pointer else type_of(atom.dtype)


class Module:
    """Functions and declarations, by name.

    Attributes:
        lanes: How many float64 numbers one of the processor's vectors holds.
        is_long: The program is in stretches, and has one copy of each polynomial.
        symbols: The address of each outside function that is not in the C library.
        exits: A number for each way that a run can end: why, and at which of the user's lines.
        callbacks: A number for each.
        procedures: The name of each one's function.
        jobs: The products and groups of maps that may prove large enough to share among threads.
        aliases: Those of the program's pointers.
    """

    def __init__(self, lanes: int, aliases: Aliases, *, is_long: bool = False) -> None:
        self.lanes, self.aliases, self.is_long = lanes, aliases, is_long
        self.parts: dict[str, str] = {}
        self.symbols: dict[str, int] = {}
        self.exits = {(Status.DONE, ""): 0}
        self.callbacks: dict[Callback, int] = {}
        self.procedures: dict[Procedure, str] = {}
        self.jobs: list[Sequence[Map] | Routine] = []
        self._groups: dict[Atom, int] = {}
        self._metadata: dict[str, str] = {}

    def link_to_python(self, name: str) -> None:
        address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
        assert address is not None
        self.symbols[name] = address

    def metadata(self, node: str) -> str:
        return self._metadata.setdefault(node, f"!{len(self._metadata)}")

    def region(self, name: str) -> str:
        """The note on a load or store that it overlaps none of another region."""
        root = self.metadata('!{!"plait"}')
        region = self.metadata(f'!{{!"{name}", {root}, i64 0}}')
        return f", !tbaa {self.metadata(f'!{{{region}, {region}, i64 0}}')}"

    def region_of(self, pointer: Atom) -> str:
        return self.region(str(self._groups.setdefault(self.aliases[pointer], len(self._groups))))

    def __str__(self) -> str:
        notes = [f"{name} = {node}" for node, name in self._metadata.items()]
        return "\n".join([*self.parts.values(), *notes])


class Function:
    """A function being written."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._records: dict[str, int] = {}

    def finish(self, name: str, header: str) -> None:
        records = [f"%{record} = alloca i64, i64 {size}" for record, size in self._records.items()]
        self.module.parts[name] = "\n".join(
            [f"define {header} {{", *records, *self._slots, *self._lines, "}"]
        )

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, instruction: str, dtype: DType = INT, lanes: int = 1, type: str = "") -> Value:
        name = f"%t{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return Value(type or type_of(dtype, lanes), name, dtype, lanes)

    def like(self, model: Value, instruction: str) -> Value:
        return self.value(instruction, model.dtype, model.lanes, model.type)

    def binary(self, instruction: str, a: Value, b: Value | float) -> Value:
        other = b if isinstance(b, Value) else literal(b, a.dtype, a.lanes)
        if "cmp" in instruction:
            return self.value(f"{instruction} {a}, {other.name}", BOOL, a.lanes)
        return self.like(a, f"{instruction} {a}, {other.name}")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.like(a, f"select {condition}, {a}, {b}")

    def declare(self, name: str, returns: str, types: list[str], traits: str = "") -> None:
        self.module.parts.setdefault(
            name, f"declare {returns} @{name}({', '.join(types)}) {traits}"
        )

    def call(self, name: str, result: Value | None, *args: Value, traits: str = "") -> Value:
        """Call a function, declaring it if need be. ``result`` is any value of its type."""
        returns = "void" if result is None else result.type
        self.declare(name, returns, [arg.type for arg in args], traits)
        instruction = f"call {returns} @{name}({', '.join(map(str, args))})"
        if result is not None:
            return self.like(result, instruction)
        self.do(instruction)
        return Value("void", "")

    def slot(self, model: Value) -> Value:
        """A variable for values like this one. LLVM keeps it in a register."""
        name = f"%s{next(self._numbers)}"
        self._slots.append(f"{name} = alloca {model.type}")
        return model._replace(name=name)

    def slot_in(self, memory: Value, offset: int, model: Value) -> Value:
        """A variable that lies so many bytes into memory which the function has from its start."""
        name = f"%s{next(self._numbers)}"
        self._slots.append(f"{name} = getelementptr i8, {memory}, i64 {offset}")
        return model._replace(name=name)

    def record(self, name: str, values: Sequence[Value]) -> Value:
        """Put values in words on the stack, which all the records of one name share."""
        self._records[name] = max(len(values), self._records.get(name, 0))
        start = Value("ptr", f"%{name}")
        for at, value in enumerate(values):
            self.do(f"store {value}, {self.advanced(start, literal(at), WORD)}")
        return start

    def begin_with(self, *instructions: str) -> None:
        self._slots[:0] = instructions

    def variable(self, initial: Value, *, at_entry: bool = False) -> Value:
        slot = self.slot(initial)
        (self._slots if at_entry else self._lines).append(f"store {initial}, ptr {slot.name}")
        return slot

    def get(self, slot: Value) -> Value:
        return self.like(slot, f"load {slot.type}, ptr {slot.name}")

    def set(self, slot: Value, value: Value) -> None:
        self.do(f"store {value}, ptr {slot.name}")

    def advanced(self, pointer: Value, count: Value, size: int) -> Value:
        """A pointer moved by so many elements of a size in bytes."""
        return self.like(pointer, f"getelementptr i{8 * size}, {pointer}, {count}")

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        vector = type_of(value.dtype, lanes)
        first = self.value(f"insertelement {vector} poison, {value}, i32 0", value.dtype, lanes)
        return self.like(
            first, f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def start(self, label: str) -> None:
        self.do(f"{label}:")

    def goto(self, label: str) -> None:
        self.do(f"br label %{label}")

    def goto_if(self, condition: Value, label: str, *, is_rare: bool = False) -> None:
        onward = self.label()
        weights = f", !prof {self.module.metadata(_UNLIKELY)}" if is_rare else ""
        self.do(f"br {condition}, label %{label}, label %{onward}{weights}")
        self.start(onward)

    @contextmanager
    def when(self, condition: Value, *, is_rare: bool = False) -> Iterator[None]:
        then, after = self.label(), self.label()
        self.goto_if(condition, then, is_rare=is_rare)
        self.goto(after)
        self.start(then)
        yield
        self.goto(after)
        self.start(after)

    @contextmanager
    def loop(self, start: Value, stop: Value, step: int = 1) -> Iterator[tuple[Value, str]]:
        """Give the counter, and the label that follows the loop."""
        counter, top, after = self.variable(start), self.label(), self.label()
        self.goto_if(self.binary("icmp sge", start, stop), after)
        self.goto(top)
        self.start(top)
        index = self.get(counter)
        yield index, after
        following = self.binary("add nsw", index, step)
        self.set(counter, following)
        self.goto_if(self.binary("icmp slt", following, stop), top)
        self.goto(after)
        self.start(after)
