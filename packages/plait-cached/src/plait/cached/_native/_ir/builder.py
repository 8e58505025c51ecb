"""Writing the typed form. Constants fold, repeats are shared, and integer work leaves loops."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from .._declined import Declined
from .statements import Assign, Block, Check, If, Link, Loop, Read, Statement, Status, View, Write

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
        starts_whole: A float in a loop that Python has as an integer in the first step.
    """

    def __init__(self, dtype: DType, depth: int = 0, *, is_pointer: bool = False) -> None:
        self.dtype, self.depth, self.is_pointer = dtype, depth, is_pointer
        self.value: Any = None
        self.example: Any = None
        self.is_cell = self.is_copy = self.starts_whole = False
        self.factors: tuple[Atom, ...] = (self,)
        self.least: float = -math.inf
        self.most: float = math.inf
        self.serial = next(_serials)

    @functools.cached_property
    def shadow(self) -> Atom:
        """The variable for its cotangent, or for a pointer, the address of the cotangents."""
        if self.is_pointer and self.value is not None:
            return self
        shadow = Atom(self.dtype, self.depth, is_pointer=self.is_pointer)
        shadow.is_cell = self.is_cell or not self.is_pointer
        return shadow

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


class Scope:
    """A block being written, and what is known inside it."""

    def __init__(self) -> None:
        self.block: Block = []
        self.known: dict[Any, Atom] = {}
        self.equal: dict[Atom, Atom] = {}


class Builder:
    """The state of one program being written.

    Attributes:
        is_regular: Take sizes that broadcast together, or are carried by a loop, to be equal.
        is_tracking: Derivatives flow through what is now written.
        pending: By identity, the elementwise results that nothing has used or stored yet.
        has_copied_a_box: An array of rank 0 has been copied where NumPy may have made a view.
        line: Where the user's code now is.
    """

    def __init__(self, *, is_regular: bool = True) -> None:
        self.scopes = [Scope()]
        self.is_regular, self.is_tracking = is_regular, True
        self.pending: dict[int, Any] = {}
        self.has_copied_a_box = False
        self.line = ""

    def __enter__(self) -> Block:
        self._token = _current.set(self)
        return self.scopes[0].block

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[Builder] = ContextVar("builder")
builder = _current.get


def depth() -> int:
    return len(builder().scopes) - 1


def emit(statement: Statement) -> None:
    builder().scopes[-1].block.append(statement)


def refusal(reason: str) -> Declined:
    """A refusal that names the present line, for a later stage to raise if it must."""
    return Declined(reason, builder().line)


def variable(dtype: DType, *, is_pointer: bool = False) -> Atom:
    return Atom(dtype, depth(), is_pointer=is_pointer)


def natural(example: int | None = None) -> Atom:
    """A variable for a size or a counter."""
    atom = variable(INT)
    atom.least, atom.example = 0, example
    return atom


def cell(like: Atom) -> Atom:
    """A variable that may be assigned many times."""
    atom = variable(like.dtype, is_pointer=like.is_pointer)
    atom.is_cell = True
    return atom


def copy(source: Atom, target: Atom | None = None) -> Atom:
    """Copy to a cell, or from one to a new variable."""
    if target is None:
        target = variable(source.dtype, is_pointer=source.is_pointer)
        target.is_copy = True
    is_tracked = source.is_float and builder().is_tracking
    links = (Link(source, const(1, source.dtype)),) if is_tracked else ()
    emit(Assign(target, "copy", (source,), links))
    return target


def linked(value: Atom, links: Sequence[Link]) -> Atom:
    """The same number, with these derivatives."""
    links = [link for link in links if link.source.is_float and link.source.value is None]
    if not (links and value.is_float and builder().is_tracking):
        return value
    target = variable(value.dtype)
    emit(Assign(target, "copy", (value,), tuple(links)))
    return target


def op(name: str, *operands: Operand, dtype: DType | None = None) -> Atom:
    """Apply an operation. No derivative flows through the result until it is `linked`."""
    like = next(x.dtype for x in reversed(operands) if isinstance(x, Atom))
    args = tuple(x if isinstance(x, Atom) else const(x, like) for x in operands)
    if dtype is None:
        dtype = BOOL if name in _COMPARISONS or name in ("within", "fits") else like
    if (simpler := _simplified(name, args, dtype)) is not None:
        return simpler
    scopes, factors = builder().scopes, None
    key: Any = (name, args, dtype)
    if name == "multiply" and dtype == INT:
        factors = key = tuple(sorted(args[0].factors + args[1].factors, key=lambda a: a.serial))
    for scope in scopes:
        if key in scope.known:
            return scope.known[key]
    # A statement is added to its block when it is complete, so this lands before any open loop.
    level = len(scopes) - 1 if dtype.kind == "f" else max(arg.depth for arg in args)
    target = scopes[level].known[key] = Atom(dtype, level)
    target.factors = factors or target.factors
    if dtype == INT and name in ("add", "subtract") and args[1].value in range(-16, 17):
        step = args[1].value if name == "add" else -args[1].value
        target.least, target.most = args[0].least + step, args[0].most + step
    elif dtype == INT and name == "negative":
        target.most = -args[0].least
    if not target.is_float and all(arg.example is not None for arg in args):
        folded = _simplified(name, tuple(const(arg.example, arg.dtype) for arg in args), dtype)
        target.example = None if folded is None else folded.value
    scopes[level].block.append(Assign(target, name, args))
    return target


def _simplified(name: str, args: tuple[Atom, ...], dtype: DType) -> Atom | None:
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


def cast(x: Atom, dtype: DType) -> Atom:
    """Convert a number, keeping its derivative."""
    if x.dtype == dtype:
        return x
    return linked(op("cast", x, dtype=dtype), [Link(x, const(1, dtype))])


def product(atoms: Sequence[Atom]) -> Atom:
    return functools.reduce(Atom.__mul__, atoms, ONE)


def check(condition: Atom, status: Status = Status.RAISES) -> None:
    scopes = builder().scopes
    if condition is not TRUE and not any(condition in scope.known for scope in scopes):
        scopes[-1].known[condition] = condition
        emit(Check(condition, status))


def assumed(atom: Atom) -> Any:
    """The value that an atom has in the call being compiled, to which this ties the rule."""
    if atom.example is not None:
        check(atom.equals(atom.example), Status.UNFORESEEN)
    return atom.example


def representative(size: Atom) -> Atom:
    """The simplest atom that a size has been checked to equal."""
    for scope in builder().scopes:
        while size in scope.equal:
            size = scope.equal[size]
    return size


def check_equal(a: Atom, b: Atom, status: Status = Status.RAISES) -> Atom:
    """Require two sizes to be equal, and give the simpler."""
    a, b = sorted(map(representative, (a, b)), key=lambda x: (x.value is None, x.depth, x.serial))
    if a is not b:
        check(a.equals(b), status)
        if b.value is None:
            builder().scopes[-1].equal[b] = a
    return a


def is_product(total: Atom, *parts: Atom) -> bool:
    """Tell whether one integer is known to be the product of others."""

    def normal(atoms: Sequence[Atom]) -> tuple[int, list[int]]:
        factors = [f for atom in atoms for f in representative(atom).factors]
        factors = [representative(factor) for factor in factors]
        scale = int(np.prod([f.value for f in factors if f.value is not None]))
        return scale, sorted(f.serial for f in factors if f.value is None and scale)

    return normal([total]) == normal(parts)


def read(view: View) -> Atom:
    target = variable(view.pointer.dtype)
    emit(Read(target, view, builder().is_tracking))
    return target


def write(view: View, value: Atom, combine: str | None = None, *, overwrites: bool = False) -> None:
    value = cast(value, view.pointer.dtype)
    emit(Write(view, value, combine, builder().is_tracking, overwrites))


@contextmanager
def inside(scope: Scope | None = None) -> Iterator[Scope]:
    """Write into a block, which the caller then puts in a statement."""
    scopes = builder().scopes
    scopes.append(scope or Scope())
    try:
        yield scopes[-1]
    finally:
        scopes.pop()


@contextmanager
def untracked() -> Iterator[None]:
    """A stretch whose reads, writes and results carry no derivative."""
    state = builder()
    was_tracking, state.is_tracking = state.is_tracking, False
    try:
        yield
    finally:
        state.is_tracking = was_tracking


@contextmanager
def when(condition: Atom) -> Iterator[None]:
    with inside() as scope:
        yield
    if condition is not FALSE:
        emit(If(condition, scope.block))


@contextmanager
def repeat(count: Atom, *, is_reversed: bool = False) -> Iterator[Atom]:
    with inside() as scope:
        counter = natural()
        yield counter
    emit(Loop(counter, count, scope.block, is_reversed=is_reversed))


@contextmanager
def until(is_done: Callable[[], Atom]) -> Iterator[None]:
    with inside() as scope:
        counter, done = variable(INT), is_done()
        with when(~done):
            yield
        stop = copy(done, cell(done))
    emit(Loop(counter, FOREVER, scope.block, stop, variable(INT)))
