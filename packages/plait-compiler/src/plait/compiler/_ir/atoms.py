"""The constants and variables of the typed form, and arithmetic on them that folds constants."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

DType = np.dtype[Any]
F64, F32, INT, BOOL = (np.dtype(name) for name in ("float64", "float32", "int64", "bool"))

_COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
_FOLDED = _COMPARISONS | {"add", "subtract", "multiply", "divide", "negative", "floor_divide"}
_FOLDED |= {"minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor", "invert"}
_FOLDED |= {"left_shift"}
_serials = itertools.count()


class Atom:
    """A constant or a variable, whose operators write statements.

    Attributes:
        value: A constant's value, and None for a variable.
        depth: How many blocks enclose its definition.
        factors: For an integer, the atoms whose product it is.
        least: For an integer, a bound below, which spares most indices the test for a negative.
        most: For an integer, a bound above.
        example: For an integer or a boolean, its value in the call being compiled, where known.
    """

    def __init__(self, dtype: DType, depth: int = 0, *, is_pointer: bool = False) -> None:
        self.dtype, self.depth, self.is_pointer = dtype, depth, is_pointer
        self.value: Any = None
        self.example: Any = None
        self.is_cell = self.is_copy = self.is_derivative = False
        self.factors: tuple[Atom, ...] = (self,)
        self.least: float = -math.inf
        self.most: float = math.inf
        self.serial = next(_serials)

    def derivative(self) -> Atom:
        """Make a variable for its tangent or cotangent, or for a pointer, the address of those."""
        twin = Atom(self.dtype, is_pointer=self.is_pointer)
        twin.is_cell, twin.is_copy, twin.is_derivative = self.is_cell, self.is_copy, True
        return twin

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f" and not self.is_pointer

    def __bool__(self) -> bool:
        raise TypeError("The value of an atom is not known while compiling.")

    def __add__(self, other: Operand) -> Atom:
        return op("add", self, other)

    def __sub__(self, other: Operand) -> Atom:
        return op("subtract", self, other)

    def __rsub__(self, other: Operand) -> Atom:
        return op("subtract", other, self)

    def __mul__(self, other: Operand) -> Atom:
        return op("multiply", self, other)

    def __truediv__(self, other: Operand) -> Atom:
        return op("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Atom:
        return op("divide", other, self)

    def __floordiv__(self, other: Operand) -> Atom:
        return op("floor_divide", self, other)

    def __neg__(self) -> Atom:
        return op("negative", self)

    def __abs__(self) -> Atom:
        return op("absolute", self)

    def __and__(self, other: Operand) -> Atom:
        return op("bitwise_and", self, other)

    def __or__(self, other: Operand) -> Atom:
        return op("bitwise_or", self, other)

    def __invert__(self) -> Atom:
        return op("invert", self)

    def __lt__(self, other: Operand) -> Atom:
        return op("less", self, other)

    def __le__(self, other: Operand) -> Atom:
        return op("less_equal", self, other)

    def __gt__(self, other: Operand) -> Atom:
        return op("less", other, self)

    def __ge__(self, other: Operand) -> Atom:
        return op("less_equal", other, self)

    def equals(self, other: Operand) -> Atom:
        return op("equal", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


class Writer(Protocol):
    """What takes the operations that are applied to atoms."""

    def assign(self, name: str, args: tuple[Atom, ...], dtype: DType) -> Atom:
        """Give the variable that holds the result of an operation."""


current_writer: ContextVar[Writer] = ContextVar("writer")
Operand = Atom | float
_constants: dict[tuple[DType, bytes, bool], Atom] = {}


def const(value: Any, dtype: DType = INT, *, is_pointer: bool = False) -> Atom:
    """The one atom for a constant, so that equal constants are identical."""
    with np.errstate(all="ignore"):
        number = np.asarray(value).astype(dtype)
    atom = Atom(dtype, is_pointer=is_pointer)
    atom.value = atom.least = atom.most = atom.example = number.item()
    return _constants.setdefault((dtype, number.tobytes(), is_pointer), atom)


ZERO, ONE, TRUE, FALSE = const(0), const(1), const(True, BOOL), const(False, BOOL)
FOREVER = const(2**62)


def op(name: str, *operands: Operand, dtype: DType | None = None) -> Atom:
    """Apply an operation. No derivative flows through the result until it is `linked`."""
    like = next(x.dtype for x in reversed(operands) if isinstance(x, Atom))
    args = tuple(x if isinstance(x, Atom) else const(x, like) for x in operands)
    if dtype is None:
        dtype = BOOL if name in _COMPARISONS or name in ("within", "fits") else like
    if (simpler := simplified(name, args, dtype)) is not None:
        return simpler
    return current_writer.get().assign(name, args, dtype)


def simplified(name: str, args: tuple[Atom, ...], dtype: DType) -> Atom | None:
    """The result of an operation, if it is a constant or one of the arguments."""
    first, last = args[0], args[-1]
    if name == "select" and first.value is not None:
        return args[1] if first.value else last
    if all(arg.value is not None for arg in args):
        values = [arg.dtype.type(arg.value) for arg in args]
        if name in _FOLDED:
            with np.errstate(all="ignore"):
                return const(getattr(np, name)(*values), dtype)
        if name == "cast":
            return const(values[0], dtype)
        if name == "within":
            return const(0 <= first.value < last.value, BOOL)
    if first.is_float or len(args) != 2:
        return None
    if name == "less" and last is ZERO and first.least >= 0:
        return FALSE
    for constant, other in ((first, last), (last, first)):
        if constant.value == 0 and name in ("add", "bitwise_or"):
            return other
        if constant.value == 0 and name in ("multiply", "bitwise_and"):
            return constant
        if (constant is ONE and name == "multiply") or (constant is TRUE and name == "bitwise_and"):
            return other
        if constant is TRUE and name == "bitwise_or":
            return TRUE
    if (last is ZERO and name == "subtract") or (last is ONE and name == "floor_divide"):
        return first
    return TRUE if name == "equal" and first is last else None


def select(condition: Atom, chosen: Operand, other: Operand, dtype: DType = INT) -> Atom:
    dtype = next((x.dtype for x in (chosen, other) if isinstance(x, Atom)), dtype)
    a, b = (x if isinstance(x, Atom) else const(x, dtype) for x in (chosen, other))
    return op("select", condition, a, b)


def minimum(first: Atom, *others: Atom | int) -> Atom:
    return functools.reduce(functools.partial(op, "minimum"), others, first)


def ceil_divide(total: Atom, size: Atom | int) -> Atom:
    """Divide integers, and round up. The divisor must be positive."""
    return (total + (size - 1)) // size


def product(atoms: Sequence[Atom]) -> Atom:
    return functools.reduce(Atom.__mul__, atoms, ONE)
