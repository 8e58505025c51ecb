"""A `Map` as nested loops, the innermost of which runs on vectors."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Protocol

import numpy as np

from .._ir import BOOL, F64, INT, ONE, ZERO, Atom, DType
from .._ir import statements as ir
from .._ir.operations import BY_POLYNOMIAL, is_call
from .operations import cast, identity, operation
from .text import Function, Value, literal, suffix_of, type_of

_BYTE = np.dtype("uint8")


class Scope(Protocol):
    """What the loops need of the function that they are in."""

    out: Function

    def value(self, atom: Atom) -> Value: ...
    def assign(self, atom: Atom, value: Value) -> None: ...
    def address(self, view: ir.View) -> Value: ...
    def region(self, pointer: Atom) -> str: ...


def _in_memory(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else dtype


def load(out: Function, address: Value, lanes: int, region: str) -> Value:
    dtype = _in_memory(address.dtype)
    instruction = f"load {type_of(dtype, lanes)}, {address}, align {dtype.itemsize}{region}"
    return cast(out, out.value(instruction, dtype, lanes), address.dtype)


def store(out: Function, address: Value, value: Value, region: str) -> None:
    value = cast(out, value, _in_memory(value.dtype))
    out.do(f"store {value}, {address}, align {value.dtype.itemsize}{region}")


def combined(out: Function, combine: str, a: Value, b: Value) -> Value:
    return operation(out, "accumulate" if combine == "add" else combine, [a, b], a.dtype)


class _Lanes:
    """The elements that one step of the innermost loop works on."""

    def __init__(self, out: Function, index: Value, count: int, stop: Value | None = None) -> None:
        self.out, self.index, self.count = out, index, count
        steps = ", ".join(f"i64 {lane}" for lane in range(count))
        self._steps = Value(type_of(INT, count), f"<{steps}>", INT, count)
        self.mask = None
        if stop is not None:
            left = out.splat(out.binary("sub", stop, index), count)
            self.mask = out.binary("icmp slt", self._steps, left)

    def indices(self) -> Value:
        first = self.out.splat(self.index, self.count)
        return first if self.count == 1 else self.out.binary("add", first, self._steps)

    def _addresses(self, row: Value, stride: Value) -> Value:
        out, size = self.out, row.dtype.itemsize
        first = out.advanced(row, out.binary("mul", self.index, stride), size)
        if self.count == 1 or stride.name == "1":
            return first
        apart = out.binary("mul", self._steps, out.splat(stride, self.count))
        instruction = f"getelementptr i{8 * size}, {first}, {apart}"
        return out.value(instruction, row.dtype, self.count, f"<{self.count} x ptr>")

    def _masked(self, verb: str, address: Value) -> tuple[str, Value, Value]:
        dtype = _in_memory(address.dtype)
        pointers = "p0" if address.lanes == 1 else f"v{self.count}p0"
        name = f"llvm.masked.{verb}.{suffix_of(dtype, self.count)}.{pointers}"
        return name, Value("i32", str(dtype.itemsize)), self.mask or literal(True, BOOL, self.count)

    def read(self, row: Value, stride: Value, region: str) -> Value:
        address = self._addresses(row, stride)
        if self.mask is None and address.lanes == 1:
            return load(self.out, address, self.count, region)
        name, alignment, mask = self._masked("load" if address.lanes == 1 else "gather", address)
        blank = literal(0, _in_memory(row.dtype), self.count)
        return cast(
            self.out, self.out.call(name, blank, address, alignment, mask, blank), row.dtype
        )

    def write(self, row: Value, stride: Value, value: Value, region: str) -> None:
        address = self._addresses(row, stride)
        if self.mask is None and address.lanes == 1:
            return store(self.out, address, value, region)
        name, alignment, mask = self._masked("store" if address.lanes == 1 else "scatter", address)
        self.out.call(
            name, None, cast(self.out, value, _in_memory(row.dtype)), address, alignment, mask
        )
        return None


class MapWriter:
    """Writes one `Map`.

    A body of plain arithmetic runs on whole vectors only, since memory is slow to give back what
    was written under a mask. One with an elementary function ends on a part-filled vector.
    """

    def __init__(self, scope: Scope, statement: ir.Map) -> None:
        self._scope, self._out, self._map = scope, scope.out, statement
        body = statement.body
        self._local = {s.target for s in body if isinstance(s, ir.Assign | ir.Read)}
        self._accesses = [s for s in body if isinstance(s, ir.Read | ir.Write)]
        is_narrow = all(atom.dtype.itemsize <= 4 for atom in self._local)
        self._width = self._out.module.lanes * (2 if is_narrow else 1)
        self._rows: dict[ir.Statement, Value] = {}
        self._fixed: dict[ir.Statement, Value] = {}
        self._totals: dict[ir.Statement, Value] = {}

    def write(self) -> None:
        scope, out = self._scope, self._out
        *outer, length = map(scope.value, self._map.shape)
        sums = [
            s
            for s in self._map.body
            if isinstance(s, ir.Accumulate) and s.target not in self._local
        ]
        self._totals = {s: out.variable(identity("add", _wide(s.target.dtype))) for s in sums}
        with out.when(out.binary("icmp sgt", length, 0)), ExitStack() as stack:
            indices = [stack.enter_context(out.loop(literal(0), size))[0] for size in outer]
            for access in self._accesses:
                row, size = scope.address(access.view), access.view.pointer.dtype.itemsize
                for index, stride in zip(indices, access.view.strides, strict=False):
                    row = out.advanced(row, out.binary("mul", index, scope.value(stride)), size)
                self._rows[access] = row
            self._row(length)
        for statement in sums:
            total = cast(out, out.get(self._totals[statement]), statement.target.dtype)
            scope.assign(
                statement.target, combined(out, "add", scope.value(statement.target), total)
            )

    def _row(self, length: Value) -> None:
        scope, out = self._scope, self._out
        reductions = []
        for access in self._accesses:
            if access.view.strides[-1] is not ZERO:
                continue
            if isinstance(access, ir.Read):
                region = scope.region(access.view.pointer)
                self._fixed[access] = load(out, self._rows[access], 1, region)
            elif access.combine is not None:
                dtype = access.value.dtype if self._map.is_blocked else _wide(access.value.dtype)
                self._totals[access] = out.variable(identity(access.combine, dtype))
                reductions.append((access, access.combine))
        done = out.variable(literal(0))
        if not self._vectors(length, done):
            with out.loop(out.get(done), length) as (index, _):
                self._body(_Lanes(out, index, 1), self._totals, scope.value)
        for access, combine in reductions:
            row, region = self._rows[access], scope.region(access.view.pointer)
            total = cast(out, out.get(self._totals[access]), row.dtype)
            store(out, row, combined(out, combine, load(out, row, 1, region), total), region)

    def _vectors(self, length: Value, done: Value) -> bool:
        """Run as much of a row on vectors as pays. Tell whether that is always the whole of it."""
        names = [s.op for s in self._map.body if isinstance(s, ir.Assign)]
        moving = [a for a in self._accesses if a not in self._fixed and a not in self._totals]
        if any(name in BY_POLYNOMIAL for name in names):
            strides = [a.view.strides[-1] for a in moving if isinstance(a, ir.Write)]
            return ZERO not in strides and self._costly(strides, length, done)
        if len(self._map.shape) == 1 and self._map.shape[0].most < self._width:
            return False
        strides = [a.view.strides[-1] for a in moving if a.view.strides[-1] is not ONE]
        can_run = all(stride.value is None for stride in strides) and not any(map(is_call, names))
        return can_run and self._cheap(strides, length, done)

    def _costly(self, strides: list[Atom], length: Value, done: Value) -> bool:
        """Any stride will do, unless it makes the lanes write to one place."""
        out, count = self._out, self._width
        unknown = [self._scope.value(stride) for stride in strides if stride.value is None]
        with self._when_all([out.binary("icmp ne", stride, 0) for stride in unknown]):
            # One vector's polynomial is a long chain, and only a second can fill its gaps.
            paired = out.binary("and", length, -2 * count)
            self._stretch(literal(0), paired, 2 * count, self._scope.value)
            self._stretch(paired, length, count, self._scope.value, is_masked=True)
            out.set(done, length)
        return not unknown

    def _cheap(self, strides: list[Atom], length: Value, done: Value) -> bool:
        """Where there are many rows, their ends matter, and take ever shorter vectors."""
        out, count, has_rows = self._out, self._width, len(self._map.shape) > 1
        widths = [count >> shift for shift in range(count.bit_length() if has_rows else 1)]
        with self._when_all([out.binary("icmp eq", self._scope.value(s), 1) for s in strides]):
            start = literal(0)
            for width in widths:
                stop = out.binary("and", length, -width)
                self._stretch(start, stop, width, lambda _: literal(1), is_one_step=width < count)
                start = stop
            out.set(done, start)
        return has_rows and not strides

    def _when_all(self, tests: list[Value]) -> AbstractContextManager[None]:
        both = functools.partial(self._out.binary, "and")
        return self._out.when(functools.reduce(both, tests)) if tests else nullcontext()

    def _stretch(
        self,
        start: Value,
        stop: Value,
        count: int,
        stride_of: Callable[[Atom], Value],
        *,
        is_masked: bool = False,
        is_one_step: bool = False,
    ) -> None:
        """Run part of a row on vectors of one width."""
        out = self._out
        with out.when(out.binary("icmp slt", start, stop)):
            totals = {
                statement: out.variable(identity(_combine_of(statement), total.dtype, count))
                for statement, total in self._totals.items()
            }
            with (
                nullcontext((start, "")) if is_one_step else out.loop(start, stop, count) as (at, _)
            ):
                self._body(_Lanes(out, at, count, stop if is_masked else None), totals, stride_of)
            for statement, slot in self._totals.items():
                total = _across(out, _combine_of(statement), out.get(totals[statement]))
                out.set(slot, combined(out, _combine_of(statement), out.get(slot), total))

    def _body(
        self, lanes: _Lanes, totals: dict[ir.Statement, Value], stride_of: Callable[[Atom], Value]
    ) -> None:
        scope, out = self._scope, self._out
        values: dict[Atom, Value] = {}

        def operand(atom: Atom) -> Value:
            return values[atom] if atom in values else out.splat(scope.value(atom), lanes.count)

        def place(access: ir.Read | ir.Write) -> tuple[Value, Value]:
            return self._rows[access], stride_of(access.view.strides[-1])

        for statement in self._map.body:
            match statement:
                case ir.Accumulate(_, value) | ir.Write(_, value) if statement in totals:
                    so_far = out.get(totals[statement])
                    term = cast(out, operand(value), so_far.dtype)
                    total = combined(out, _combine_of(statement), so_far, term)
                    total = total if lanes.mask is None else out.select(lanes.mask, total, so_far)
                    out.set(totals[statement], total)
                case ir.Accumulate(target, value):
                    values[target] = combined(out, "add", values[target], operand(value))
                case ir.Assign(target, "index"):
                    values[target] = lanes.indices()
                case ir.Assign(target, name, args):
                    operands = [operand(arg) for arg in args]
                    values[target] = operation(out, name, operands, target.dtype, lanes.mask)
                case ir.Read(target) if statement in self._fixed:
                    values[target] = out.splat(self._fixed[statement], lanes.count)
                case ir.Read(target, view):
                    values[target] = lanes.read(*place(statement), scope.region(view.pointer))
                case ir.Write(view, value, combine):
                    item, region = operand(value), scope.region(view.pointer)
                    if combine is not None:
                        item = combined(out, combine, lanes.read(*place(statement), region), item)
                    lanes.write(*place(statement), item, region)
                case _:
                    raise AssertionError(f"A map cannot hold a {type(statement).__name__}.")


def _combine_of(statement: ir.Statement) -> str:
    return getattr(statement, "combine", "add")


def _wide(dtype: DType) -> DType:
    """Sums of float32, but not products, are kept in float64 to match NumPy's pairwise ones."""
    return F64 if dtype.kind == "f" else dtype


def _across(out: Function, combine: str, vector: Value) -> Value:
    """Reduce the lanes of a vector to one number, by halves."""
    while vector.lanes > 1:
        half, parts = vector.lanes // 2, []
        for start in (0, half):
            picks = ", ".join(f"i32 {start + lane}" for lane in range(half))
            shuffle = f"shufflevector {vector}, {vector.type} poison, <{half} x i32> <{picks}>"
            instruction = shuffle if half > 1 else f"extractelement {vector}, {picks}"
            parts.append(out.value(instruction, vector.dtype, half))
        vector = combined(out, combine, *parts)
    return vector
