"""Writing variables, their derivatives, reads and writes of memory, and control flow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .atoms import FALSE, FOREVER, INT, Atom, DType, const, op
from .scopes import builder, depth, emit, inside
from .statements import Assign, If, Link, Loop, Read, View, Write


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


def cell_holding(start: Atom) -> Atom:
    """A new cell, with its first value."""
    return copy(start, cell(start))


def may_be_one(a: Atom, b: Atom) -> bool:
    """Only what went through a cell can be another pointer or number, and only an older one."""
    return a is b or (a.dtype == b.dtype and max(a, b, key=lambda atom: atom.serial).is_copy)


def linked(value: Atom, links: Sequence[Link]) -> Atom:
    """The same number, with these derivatives."""
    links = [link for link in links if link.source.is_float and link.source.value is None]
    if not (links and value.is_float and builder().is_tracking):
        return value
    target = variable(value.dtype)
    emit(Assign(target, "copy", (value,), tuple(links)))
    return target


def cast(x: Atom, dtype: DType) -> Atom:
    """Convert a number, keeping its derivative."""
    if x.dtype == dtype:
        return x
    return linked(op("cast", x, dtype=dtype), [Link(x, const(1, dtype))])


def read(view: View) -> Atom:
    target = variable(view.pointer.dtype)
    emit(Read(target, view, builder().is_tracking))
    return target


def write(view: View, value: Atom, combine: str | None = None, *, overwrites: bool = False) -> None:
    value = cast(value, view.pointer.dtype)
    emit(Write(view, value, combine, builder().is_tracking, overwrites))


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
        stop = cell_holding(done)
    emit(Loop(counter, FOREVER, scope.block, stop, variable(INT)))
