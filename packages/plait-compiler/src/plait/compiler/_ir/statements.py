"""The statements of the typed form.

An array is a pointer, an offset and strides, so a view is only integer arithmetic, and aliasing
needs no rule of its own. Each variable is assigned once, except the *cells* that carry values
around loops and out of branches. A cell is only ever copied.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from .atoms import Atom
from .declined import Declined

Block = list["Statement"]


class Status(IntEnum):
    """Why a run ended. One that ends early has changed nothing, so it can be made again."""

    DONE = 0
    RAISES = 1  # Python or NumPy would raise here, or may: the general tier has the last word.
    IRREGULAR = 2  # Sizes that were taken to be equal are not.
    FULL = 3  # The workspace is too small.
    STRIDED = 4  # An input is not contiguous.
    UNFORESEEN = 5  # A size that decided a type is not as it was: this call needs another rule.
    UNLINKED = 6  # It needs BLAS or LAPACK, which are loaded at their first use.


class View(NamedTuple):
    """One element of memory, or, with a stride for each axis of a `Map`, one for each index."""

    pointer: Atom
    offset: Atom
    strides: tuple[Atom, ...] = ()

    def atoms(self) -> tuple[Atom, ...]:
        return (self.pointer, self.offset, *self.strides)

    def shadow(self) -> View:
        """The same place in the memory that holds cotangents."""
        return self._replace(pointer=self.pointer.shadow)


class Link(NamedTuple):
    """A result's derivative in one source. A gate that is zero stops even an infinite cotangent."""

    source: Atom
    slope: Atom | Declined
    is_gate: bool = False


@dataclass(eq=False)
class Statement:
    def uses(self) -> tuple[Atom, ...]:
        """The atoms that it reads, apart from those of its blocks."""
        return ()

    def defines(self) -> tuple[Atom, ...]:
        return ()

    def blocks(self) -> tuple[Block, ...]:
        return ()


@dataclass(eq=False)
class Definition(Statement):
    target: Atom

    def defines(self) -> tuple[Atom, ...]:
        return (self.target,)


@dataclass(eq=False)
class Assign(Definition):
    """``target = op(*args)``. Operations have NumPy's names, and never fail."""

    op: str
    args: tuple[Atom, ...]
    links: tuple[Link, ...] = ()

    def uses(self) -> tuple[Atom, ...]:
        return self.args


@dataclass(eq=False)
class Read(Definition):
    view: View
    is_tracked: bool = False

    def uses(self) -> tuple[Atom, ...]:
        return self.view.atoms()


@dataclass(eq=False)
class Write(Statement):
    """Store a value, or combine it with what is there by the operation named in ``combine``."""

    view: View
    value: Atom
    combine: str | None = None
    is_tracked: bool = False
    overwrites: bool = False  # The program may have seen what was there.

    def uses(self) -> tuple[Atom, ...]:
        return (*self.view.atoms(), self.value)


@dataclass(eq=False)
class Accumulate(Definition):
    """Add a value to a cell: inside a `Map`, once for each index."""

    value: Atom
    is_tracked: bool = False

    def uses(self) -> tuple[Atom, ...]:
        return (self.target, self.value)


@dataclass(eq=False)
class Allocate(Definition):
    """Point at ``count`` elements: new ones, or with ``ring``, so many buffers used in turn."""

    count: Atom
    ring: int = 0
    is_zeroed: bool = False

    def uses(self) -> tuple[Atom, ...]:
        return (self.count,)


@dataclass(eq=False)
class Check(Statement):
    """End the run unless a condition holds."""

    condition: Atom
    status: Status
    line: str = ""

    def uses(self) -> tuple[Atom, ...]:
        return (self.condition,)


@dataclass(eq=False)
class If(Statement):
    condition: Atom
    then: Block
    otherwise: Block = field(default_factory=list)

    def uses(self) -> tuple[Atom, ...]:
        return (self.condition,)

    def blocks(self) -> tuple[Block, ...]:
        return (self.then, self.otherwise)


@dataclass(eq=False)
class Loop(Statement):
    """Run a body ``count`` times, or until it leaves ``stop`` true and sets ``trips``."""

    counter: Atom
    count: Atom
    body: Block
    stop: Atom | None = None
    trips: Atom | None = None
    is_reversed: bool = False

    def uses(self) -> tuple[Atom, ...]:
        return (self.count,) if self.stop is None else (self.count, self.stop)

    def defines(self) -> tuple[Atom, ...]:
        return (self.counter,) if self.trips is None else (self.counter, self.trips)

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False)
class Map(Statement):
    """Run a body with no control flow for each index of a shape, in any order.

    The body reads before it writes. The operation ``index`` gives the place along the last axis.
    """

    shape: tuple[Atom, ...]
    body: Block
    is_blocked: bool = False  # It works on several rows at once, which do not overlap.

    def uses(self) -> tuple[Atom, ...]:
        return self.shape

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False)
class Routine:
    """A subroutine, compiled once however often it is called. It neither allocates nor fails."""

    name: str
    parameters: list[Atom]
    body: Block


@dataclass(eq=False)
class Call(Statement):
    """Call a `Routine`, or by name a routine of BLAS or LAPACK."""

    callee: Routine | str
    args: tuple[Atom | View, ...]
    writes: tuple[Atom, ...]

    def uses(self) -> tuple[Atom, ...]:
        return tuple(a for arg in self.args for a in (arg[:2] if isinstance(arg, View) else [arg]))


@dataclass(eq=False)
class Pullback(Statement):
    """The backward pass of the untracked statements that made ``outputs`` from ``inputs``."""

    inputs: tuple[Atom, ...]
    outputs: tuple[Atom, ...]
    backward: Block


@dataclass(eq=False)
class IfActive(Statement):
    """The part of a `Pullback` that serves one input, dropped if that needs no gradient."""

    pointer: Atom
    body: Block


@dataclass(eq=False)
class IfChanged(Statement):
    """Code in an `IfActive`, kept only if an array may be written to after ``since`` is made."""

    pointer: Atom
    since: Atom
    body: Block


@dataclass(eq=False)
class Freeze(Statement):
    """NumPy might share this memory where the typed form does not, so a later write is declined."""

    pointer: Atom
    refusal: Declined


@dataclass(eq=False)
class Export(Statement):
    """Hand a number or an address back to Python."""

    slot: int
    value: Atom

    def uses(self) -> tuple[Atom, ...]:
        return (self.value,)


@dataclass(eq=False)
class Push(Statement):
    """Save values on the tape, for the `Pop` of the same atoms."""

    atoms: tuple[Atom, ...]

    def uses(self) -> tuple[Atom, ...]:
        return self.atoms


@dataclass(eq=False)
class Pop(Statement):
    atoms: tuple[Atom, ...]

    def defines(self) -> tuple[Atom, ...]:
        return self.atoms


@dataclass
class Input:
    """A number, or a contiguous array, that the program is called with.

    An array that trains comes with a second, of zeros, in which its gradient is summed.
    """

    atom: Atom
    shape: tuple[Atom, ...] = ()
    is_trainable: bool = False


def walk(block: Block) -> Iterator[Statement]:
    """Yield every statement, each before those inside it."""
    for statement in block:
        yield statement
        for inner in statement.blocks():
            yield from walk(inner)


def inputs_of(statement: Statement) -> list[Atom]:
    """The atoms that a statement uses, or that its derivative does."""
    links = statement.links if isinstance(statement, Assign) else ()
    slopes = [link.slope for link in links if not isinstance(link.slope, Exception)]
    return [*statement.uses(), *[link.source for link in links], *slopes]


def written_by(statement: Statement) -> tuple[Atom, ...]:
    if isinstance(statement, Write):
        return (statement.view.pointer,)
    return statement.writes if isinstance(statement, Call) else ()


def reached(edges: dict[Atom, list[Atom]], starts: Iterable[Atom]) -> set[Atom]:
    """The atoms that edges lead to from these, and these themselves."""
    found = set(starts)
    frontier = list(found)
    while frontier:
        fresh = set(edges.get(frontier.pop(), ())) - found
        found |= fresh
        frontier += fresh
    return found
