"""Pointers, and moving vectors to and from memory.

`load` and `store` take the number of floats that remain in the row, and touch no more than that,
so one loop serves both the whole vectors of a row and its tail.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from plait import jit

from ._internals import define
from ._language import (
    I32,
    I64,
    LANES,
    VECTOR,
    Builder,
    Bytes,
    Floats,
    Mask,
    PointerType,
    Vector,
    broadcast,
    inline,
    instruction,
    intrinsic,
    lower,
)
from ._vectors import SUFFIX

Masked = Callable[[Any], Any]

_BYTES = ir.VectorType(ir.IntType(8), LANES)


def _moved(given: Any) -> Any:
    fits = isinstance(given[0], PointerType) and isinstance(given[1], types.Integer)
    return given[0](given[0], types.int64) if fits else None


def advance(builder: Builder, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [I64(count) if isinstance(count, int) else count])


for _function in (operator.add, operator.iadd):
    define(_function, _moved)
    lower(_function, (PointerType, types.int64), advance)


def _as_vectors(builder: Builder, pointer: Any) -> Any:
    return builder.bitcast(pointer, VECTOR.as_pointer())


@instruction
def given(builder: Builder, pointer: Floats) -> bool:
    """Tell whether an optional array was passed."""
    result: bool = builder.icmp_unsigned("!=", pointer, pointer.type(None))
    return result


@instruction
def absent(builder: Builder) -> Floats:
    """Give the pointer that stands for None."""
    return ir.FloatType().as_pointer()(None)


@instruction
def first_lanes(builder: Builder, count: int) -> Mask:
    """Select the first `count` lanes, which may be none or all."""
    count = intrinsic(builder, "llvm.smin.i64", I64, count, I64(LANES))
    count = intrinsic(builder, "llvm.smax.i64", I64, count, I64(0))
    lanes = ir.VectorType(I32, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, broadcast(builder, builder.trunc(count, I32)))


@instruction
def load_whole(builder: Builder, source: Floats) -> Vector:
    return builder.load(_as_vectors(builder, source), align=4)


@instruction
def store_whole(builder: Builder, destination: Floats, x: Vector) -> None:
    builder.store(x, _as_vectors(builder, destination), align=4)


def load_masked(builder: Builder, source: Any, mask: Any) -> Any:
    name = f"llvm.masked.load.{SUFFIX}.p0"
    return intrinsic(builder, name, VECTOR, source, I32(4), mask, VECTOR(None))


def store_masked(builder: Builder, destination: Any, x: Any, mask: Any) -> None:
    name = f"llvm.masked.store.{SUFFIX}.p0"
    intrinsic(builder, name, ir.VoidType(), x, destination, I32(4), mask)


class Mover(NamedTuple):
    """Emits loads and stores of the lanes in a mask, or with None of whole vectors."""

    builder: Builder
    mask: Any

    def read(self, source: Any) -> Any:
        if self.mask is None:
            return load_whole(self.builder, source)
        return load_masked(self.builder, source, self.mask)

    def write(self, destination: Any, x: Any) -> None:
        if self.mask is None:
            store_whole(self.builder, destination, x)
        else:
            store_masked(self.builder, destination, x, self.mask)


def whole_or_masked(builder: Builder, count: Any) -> Iterator[Mover]:
    """Emit the body of a loop over this twice: for a whole vector, and for the first `count` lanes.

    Masked moves are slow or missing on most processors, so whole vectors avoid them.
    """
    enough = builder.icmp_signed(">=", count, I64(LANES))
    with builder.if_else(enough) as (then, otherwise):
        with then:
            yield Mover(builder, None)
        with otherwise:
            yield Mover(builder, first_lanes(builder, count))


def _read(builder: Builder, count: Any, whole: Callable[[], Any], masked: Masked) -> Any:
    enough = builder.icmp_signed(">=", count, I64(LANES))
    with builder.if_else(enough, likely=True) as (then, otherwise):
        with then:
            whole_case = whole(), builder.block
        with otherwise:
            masked_case = masked(first_lanes(builder, count)), builder.block
    result = builder.phi(whole_case[0].type)
    result.add_incoming(*whole_case)
    result.add_incoming(*masked_case)
    return result


def _write(builder: Builder, count: Any, whole: Callable[[], Any], masked: Masked) -> None:
    enough = builder.icmp_signed(">=", count, I64(LANES))
    with builder.if_else(enough, likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            masked(first_lanes(builder, count))


@instruction
def load(builder: Builder, source: Floats, count: int) -> Vector:
    """Read up to `count` floats. The other lanes are zero."""
    return _read(
        builder,
        count,
        lambda: load_whole(builder, source),
        lambda mask: load_masked(builder, source, mask),
    )


@instruction
def store(builder: Builder, destination: Floats, x: Vector, count: int) -> None:
    """Write up to `count` floats."""
    _write(
        builder,
        count,
        lambda: store_whole(builder, destination, x),
        lambda mask: store_masked(builder, destination, x, mask),
    )


@instruction
def add_to(builder: Builder, destination: Floats, x: Vector, count: int) -> None:
    """Add to up to `count` floats."""
    store(builder, destination, builder.fadd(load(builder, destination, count), x), count)


@inline
def fill(destination: Floats, value: float, count: int) -> None:
    for j in range(0, count, LANES):
        store(destination + j, value, count - j)


@instruction
def load_bytes(builder: Builder, source: Bytes, count: int) -> Vector:
    """Read up to `count` bytes, as floats."""
    name = f"llvm.masked.load.v{LANES}i8.p0"
    values = _read(
        builder,
        count,
        lambda: builder.load(builder.bitcast(source, _BYTES.as_pointer()), align=1),
        lambda mask: intrinsic(builder, name, _BYTES, source, I32(1), mask, _BYTES(None)),
    )
    return builder.uitofp(values, VECTOR)


@instruction
def store_bytes(builder: Builder, destination: Bytes, x: Vector, count: int) -> None:
    """Write up to `count` whole numbers below 256, as bytes."""
    name = f"llvm.masked.store.v{LANES}i8.p0"
    values = builder.fptoui(x, _BYTES)
    _write(
        builder,
        count,
        lambda: builder.store(values, builder.bitcast(destination, _BYTES.as_pointer()), align=1),
        lambda mask: intrinsic(builder, name, ir.VoidType(), values, destination, I32(1), mask),
    )


@instruction
def data_of(builder: Builder, array: int) -> Floats:
    """Find the data of a NumPy array from its `id`, which Python gets faster than the address."""
    fields = builder.inttoptr(array, ir.FloatType().as_pointer().as_pointer())
    return builder.load(advance(builder, fields, jit.array_layout().data))


@instruction
def prefetch(builder: Builder, source: Floats) -> None:
    """Start to bring a line into the cache. Any address is allowed."""
    read, nearest, data = I32(0), I32(3), I32(1)
    intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), source, read, nearest, data)
