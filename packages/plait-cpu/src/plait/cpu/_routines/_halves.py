"""Converting between float16 and float32. A job's items are whole vectors."""

from llvmlite import ir

from .._simd._language import LANES, VECTOR, Builder, Bytes, Floats, Vector, instruction
from .._simd._memory import load_whole, store_whole

_HALVES = ir.VectorType(ir.HalfType(), LANES)


@instruction
def _load_halves(builder: Builder, source: Bytes) -> Vector:
    halves = builder.load(builder.bitcast(source, _HALVES.as_pointer()), align=1)
    return builder.fpext(halves, VECTOR)


@instruction
def _store_halves(builder: Builder, destination: Bytes, x: Vector) -> None:
    halves = builder.fptrunc(x, _HALVES)
    builder.store(halves, builder.bitcast(destination, _HALVES.as_pointer()), align=1)


def widen(start: int, stop: int, scratch: Floats, x: Bytes, result: Floats) -> None:
    for i in range(start * LANES, stop * LANES, LANES):
        store_whole(result + i, _load_halves(x + 2 * i))


def narrow(start: int, stop: int, scratch: Floats, x: Floats, result: Bytes) -> None:
    for i in range(start * LANES, stop * LANES, LANES):
        _store_halves(result + 2 * i, load_whole(x + i))
