"""Arithmetic on vectors of `LANES` floats. A number stands for a vector that is full of it."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from plait import jit

from ._internals import define
from ._language import (
    I32,
    LANES,
    VECTOR,
    Builder,
    Mask,
    Vector,
    instruction,
    intrinsic,
    lower,
    mask_type,
    vector_type,
)

SUFFIX = f"v{LANES}f32"
_INTEGERS = ir.VectorType(I32, LANES)


def _operator(function: Any, result: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    signature = result(*[vector_type] * arity)

    def resolve(given: Any) -> Any:
        fits = all(kind == vector_type or isinstance(kind, types.Number) for kind in given)
        return signature if fits and vector_type in given else None

    define(function, resolve)
    lower(function, signature.args, emit)


def _arithmetic(name: str, builder: Builder, *operands: Any) -> Any:
    # "contract" lets a product and a sum fuse. Nothing is reordered, and NaN keeps its meaning.
    return getattr(builder, name)(*operands, flags=["contract"])


def _comparison(symbol: str, builder: Builder, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(symbol, left, right)


def _absolute(builder: Builder, x: Any) -> Any:
    return intrinsic(builder, f"llvm.fabs.{SUFFIX}", VECTOR, x)


for _name, _functions in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}.items():
    for _function in _functions:
        _operator(_function, vector_type, functools.partial(_arithmetic, _name))
for _symbol, _function in {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}.items():
    _operator(_function, mask_type, functools.partial(_comparison, _symbol))
_operator(operator.neg, vector_type, functools.partial(_arithmetic, "fneg"), arity=1)
_operator(abs, vector_type, _absolute, arity=1)


@instruction
def full(builder: Builder, x: Vector) -> Vector:
    """Make a vector from a number."""
    return x


@instruction
def fma(builder: Builder, a: Vector, b: Vector, c: Vector) -> Vector:
    """Compute ``a * b + c``, in one step where the processor can."""
    return intrinsic(builder, f"llvm.fmuladd.{SUFFIX}", VECTOR, a, b, c)


@instruction
def sqrt(builder: Builder, x: Vector) -> Vector:
    return intrinsic(builder, f"llvm.sqrt.{SUFFIX}", VECTOR, x)


@instruction
def where(builder: Builder, mask: Mask, chosen: Vector, otherwise: Vector) -> Vector:
    return builder.select(mask, chosen, otherwise)


@instruction
def at_least(builder: Builder, x: Vector, floor: Vector) -> Vector:
    """Raise `x` to a floor. A NaN in `x` stays, and one in `floor` is ignored."""
    return builder.select(builder.fcmp_ordered("<", x, floor), floor, x)


@instruction
def at_most(builder: Builder, x: Vector, ceiling: Vector) -> Vector:
    """Lower `x` to a ceiling. A NaN in `x` stays, and one in `ceiling` is ignored."""
    return builder.select(builder.fcmp_ordered(">", x, ceiling), ceiling, x)


@instruction
def exceeds(builder: Builder, x: Vector, best: Vector) -> Mask:
    """Tell where `x` is greater than `best`, or is NaN."""
    return builder.or_(builder.fcmp_ordered(">", x, best), builder.fcmp_unordered("!=", x, x))


@instruction
def as_exponent(builder: Builder, x: Vector) -> Vector:
    """Move the lowest bits of each float into the exponent's place."""
    shifted = builder.shl(builder.bitcast(x, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(shifted, VECTOR)


def _fold(builder: Builder, x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    distance = LANES
    while distance := distance // 2:
        partners = _INTEGERS([lane ^ distance for lane in range(LANES)])
        x = combine(x, builder.shuffle_vector(x, x, partners))
    return builder.extract_element(x, I32(0))


@instruction
def total(builder: Builder, x: Vector) -> float:
    """Add the lanes, in pairs."""
    result: float = _fold(builder, x, builder.fadd)
    return result


@instruction
def largest(builder: Builder, x: Vector) -> float:
    """Find the largest lane of a vector that holds no NaN."""
    result: float = _fold(builder, x, functools.partial(at_least, builder))
    return result


def permuted(builder: Builder, x: Any, order: Any) -> Any:
    """Emit ``x[order]``, where the bits of `order` are 32-bit integers."""
    order = builder.bitcast(order, _INTEGERS)
    if jit.target().has("avx512f"):
        return intrinsic(builder, "llvm.x86.avx512.permvar.sf.512", VECTOR, x, order)
    if jit.target().has("avx2"):
        return intrinsic(builder, "llvm.x86.avx2.permps", VECTOR, x, order)
    result = VECTOR(None)
    for lane in map(I32, range(LANES)):
        element = builder.extract_element(x, builder.extract_element(order, lane))
        result = builder.insert_element(result, element, lane)
    return result


def transposed(builder: Builder, rows: list[Any]) -> list[Any]:
    """Emit the transposition of a square of vectors, by swapping ever smaller blocks."""
    rows = list(rows)
    size = LANES
    while size := size // 2:
        low = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        high = [lane + size for lane in low]
        for upper in range(LANES):
            if not upper & size:
                pair = rows[upper], rows[upper + size]
                rows[upper] = builder.shuffle_vector(*pair, _INTEGERS(low))
                rows[upper + size] = builder.shuffle_vector(*pair, _INTEGERS(high))
    return rows
