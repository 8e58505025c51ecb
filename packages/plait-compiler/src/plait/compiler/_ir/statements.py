"""The statements of the typed form.

An array is a pointer, an offset and strides, so a view is only integer arithmetic, and aliasing
needs no rule of its own. Each variable is assigned once, except the *cells* that carry values
around loops and out of branches. A cell is only ever copied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

from .atoms import ZERO, Atom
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
    UNTYPED = 7  # It has learnt the type of a function's result, and must be compiled again.


class View(NamedTuple):
    """One element of memory, or, with a stride for each axis of a `Map`, one for each index."""

    pointer: Atom
    offset: Atom
    strides: tuple[Atom, ...] = ()

    def atoms(self) -> tuple[Atom, ...]:
        return (self.pointer, self.offset, *self.strides)


class Formula(NamedTuple):
    """A slope that is written only when it is needed, and so can be differentiated in its turn.

    Attributes:
        write: From the operands and then the result, to the slope.
    """

    write: Callable[..., Atom]
    operands: tuple[Atom, ...]


class Link(NamedTuple):
    """A result's derivative in one source. A gate that is zero stops even an infinite cotangent."""

    source: Atom
    slope: Atom | Formula | Declined
    is_gate: bool = False

    def factors(self) -> tuple[Atom, ...]:
        """The atoms that its slope is made of."""
        if isinstance(self.slope, Formula):
            return self.slope.operands
        return (self.slope,) if isinstance(self.slope, Atom) else ()

    def renamed(self, new: Callable[[Atom], Atom]) -> Link:
        slope = self.slope
        if isinstance(slope, Formula):
            slope = slope._replace(operands=tuple(map(new, slope.operands)))
        return Link(
            new(self.source), new(slope) if isinstance(slope, Atom) else slope, self.is_gate
        )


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
    """Point at ``count`` elements: new ones, or with ``ring``, so many buffers used in turn.

    Attributes:
        address: Given if a kernel has made the array, and Python keeps it while it is in use.
        host: The pointer and count of an array that is finished with, whose memory it takes if
            it fits.
    """

    count: Atom
    ring: int = 0
    is_zeroed: bool = False
    address: Atom | None = None
    host: tuple[Atom, Atom] | None = None

    def uses(self) -> tuple[Atom, ...]:
        return (self.count, *(self.host or ()), *([] if self.address is None else [self.address]))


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
    """Run a body ``count`` times, or until it leaves ``stop`` true and sets ``trips``.

    Attributes:
        outputs: If the steps carry no cell, the new arrays of which each step fills its own part.
    """

    counter: Atom
    count: Atom
    body: Block
    stop: Atom | None = None
    trips: Atom | None = None
    is_reversed: bool = False
    outputs: tuple[Atom, ...] = ()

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
class Region(Statement):
    """A block whose rings start afresh. If it ``frees``, none of its memory outlasts it."""

    body: Block
    frees: bool

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False)
class Routine:
    """A subroutine, compiled once however often it is called. It neither allocates nor fails.

    Attributes:
        stands_alone: It is a module of its own, which all programs share.
        is_product: It multiplies two stacks of float32 matrices, so a large call is a job for the
            team. It takes the two sizes of the stack, ``m``, ``n``, ``k``, a sign and whether to
            add, and then a pointer and four strides for the result and for each factor.
    """

    name: str
    parameters: list[Atom]
    body: Block
    stands_alone: bool = False
    is_product: bool = False


@dataclass(eq=False)
class Procedure:
    """A subroutine that may allocate and end the run. Its memory is freed when it returns.

    No derivative flows through a call of it. Its body has the passes run on it last of all.

    Attributes:
        arrays: The parameters that are arrays, with their sizes, and with any gradients.
        loss: If given, the procedure adds its derivative to those gradients.
        is_approximate: It finds a derivative only to a solver's tolerance.
    """

    name: str
    parameters: list[Atom]
    body: Block
    arrays: list[Input]
    loss: Atom | None = None
    is_approximate: bool = False


class Foreign(NamedTuple):
    """A function of C that returns nothing."""

    name: str
    address: int


class Product(NamedTuple):
    """What batching must know of a matrix product.

    Attributes:
        views: The result and the two factors, which may be stacks.
        in_lanes: Writes a product for each lane, given views with one more stride, and how many.
    """

    views: tuple[View, ...]
    in_lanes: Callable[[tuple[Sequence[View], Atom]], Block]


@dataclass(eq=False)
class Call(Statement):
    """Call a `Routine`, a `Procedure`, a `Foreign` function, or by name one of BLAS or LAPACK.

    Attributes:
        work: About how many multiplications it does.
        product: Given if it multiplies two matrices.
    """

    callee: Routine | Procedure | Foreign | str
    args: tuple[Atom | View, ...]
    writes: tuple[Atom, ...]
    work: Atom = ZERO
    product: Product | None = None

    def uses(self) -> tuple[Atom, ...]:
        args = (*self.args, self.work)
        return tuple(a for arg in args for a in (arg[:2] if isinstance(arg, View) else [arg]))


@dataclass(eq=False)
class Callback(Statement):
    """Call Python with integers and addresses, and take integers back. An error ends the run.

    Attributes:
        lent: A call of a procedure, which Python may make as often as it likes. It is then given
            a record's address first, and calls the record's first word with that address.
        is_effect: The user could see it made twice, as with a printed line.
    """

    function: Callable[..., Sequence[int]]
    args: tuple[Atom, ...]
    results: tuple[Atom, ...] = ()
    writes: tuple[Atom, ...] = ()
    line: str = ""
    lent: Call | None = None
    is_effect: bool = False

    @property
    def given(self) -> int:
        """How many integers Python is given."""
        return len(self.args) + (self.lent is not None)

    @property
    def words(self) -> int:
        """How many words of the workspace are enough for what passes each way."""
        return 1 + self.given + len(self.results)

    def uses(self) -> tuple[Atom, ...]:
        return self.args if self.lent is None else (*self.args, *self.lent.uses())

    def defines(self) -> tuple[Atom, ...]:
        return self.results


class Transposing(Protocol):
    """What an `Operation` may ask while it is being transposed."""

    def is_linear(self, pointer: Atom) -> bool:
        """Tell memory that held tangents, and now holds cotangents."""

    def around_loop(self, pointer: Atom) -> tuple[Block, Block] | None:
        """Give the blocks that run before and after the reverse of the outermost loop.

        Give None if that loop reads these cotangents, so that adding to them cannot wait.
        """


@dataclass(eq=False)
class Operation(Statement):
    """Work on whole arrays, which is differentiated by its own rule and not statement by statement.

    Attributes:
        inputs: The pointers that derivatives flow from. An output that is updated is one of them.
        outputs: The pointers that they flow to.
        atoms: All that its rules may use.
        linearised: Given the pointer to each array's tangent, writes the tangents of the outputs.
        transposed: If it is linear in an input, writes what adds to that input's cotangent.
    """

    inputs: tuple[Atom, ...]
    outputs: tuple[Atom, ...]
    atoms: tuple[Atom, ...]
    body: Block
    linearised: Callable[[Mapping[Atom, Atom]], Block]
    transposed: Callable[[Transposing], Block] | None

    def uses(self) -> tuple[Atom, ...]:
        return self.atoms

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False)
class Derivative(Statement):
    """Run a body, and take a derivative of it. A pass replaces this with the statements that do.

    Attributes:
        sources: The numbers and pointers that it is taken in, which only the body uses. In forward
            mode each has its tangent. In reverse each has a variable for its gradient, which for
            an array points to zeros.
        results: Those of the body. In forward mode each has a variable for its tangent. In reverse
            there is one number, with its cotangent, 1.
    """

    body: Block
    sources: tuple[tuple[Atom, Atom], ...]
    results: tuple[tuple[Atom, Atom], ...]
    is_forward: bool
    line: str = ""

    def uses(self) -> tuple[Atom, ...]:
        made = self.defines()
        return tuple(a for pair in (*self.sources, *self.results) for a in pair if a not in made)

    def defines(self) -> tuple[Atom, ...]:
        if self.is_forward:
            return tuple(tangent for _, tangent in self.results)
        return tuple(gradient for _, gradient in self.sources if not gradient.is_pointer)

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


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


@dataclass(eq=False)
class Pause(Statement):
    """Note how much of the workspace is in use, in this word of the results and the next."""

    slot: int


@dataclass(eq=False)
class Resume(Statement):
    """Take up the tape and the arrays that an earlier call left at its `Pause`."""

    slot: int


@dataclass
class Input:
    """A number, or a contiguous array, that the program is called with.

    Attributes:
        gradient: For an array that trains, a second one, of zeros, in which its gradient is summed.
    """

    atom: Atom
    shape: tuple[Atom, ...] = ()
    is_trainable: bool = False
    gradient: Atom | None = None

    def atoms(self) -> tuple[Atom, ...]:
        return (self.atom, *self.shape, *([] if self.gradient is None else [self.gradient]))


def walk(block: Block) -> Iterator[Statement]:
    """Yield every statement, each before those inside it."""
    for statement in block:
        yield statement
        for inner in statement.blocks():
            yield from walk(inner)


def rebuilt(statement: Statement, rewrite: Callable[[Block], Block]) -> Statement:
    """A copy of a statement, with each of its blocks rewritten."""
    if isinstance(statement, If):
        return If(statement.condition, rewrite(statement.then), rewrite(statement.otherwise))
    changes: dict[str, Any] = dict(zip(["body"], map(rewrite, statement.blocks()), strict=False))
    return replace(statement, **changes)


def inputs_of(statement: Statement) -> list[Atom]:
    """The atoms that a statement uses, or that its derivative does."""
    links = statement.links if isinstance(statement, Assign) else ()
    return [*statement.uses(), *[a for link in links for a in (link.source, *link.factors())]]


def defined_in(block: Block) -> set[Atom]:
    return {atom for statement in walk(block) for atom in statement.defines()}


def free_atoms(block: Block) -> list[Atom]:
    """The variables that a block uses and does not define, in order."""
    statements = list(walk(block))
    defined = {atom for statement in statements for atom in statement.defines()}
    used = dict.fromkeys(atom for statement in statements for atom in inputs_of(statement))
    return [atom for atom in used if atom.value is None and atom not in defined]


def procedure_of(statement: Statement) -> Procedure | None:
    call = statement.lent if isinstance(statement, Callback) else statement
    return call.callee if isinstance(call, Call) and isinstance(call.callee, Procedure) else None


def procedures_in(block: Block) -> Iterator[Procedure]:
    """Yield each that a block may call, once. Its own calls are looked for after it is yielded."""
    seen: set[Procedure] = set()
    bodies = [block]
    for body in bodies:
        for procedure in filter(None, map(procedure_of, walk(body))):
            if procedure not in seen:
                seen.add(procedure)
                yield procedure
                bodies.append(procedure.body)


def written_by(statement: Statement) -> tuple[Atom, ...]:
    if isinstance(statement, Write):
        return (statement.view.pointer,)
    return statement.writes if isinstance(statement, Call | Callback) else ()


def written_through(block: Block) -> set[Atom]:
    """The pointers that a block writes through, and all that they may be copies of."""
    sources: dict[Atom, list[Atom]] = {}
    for statement in walk(block):
        if (
            isinstance(statement, Assign)
            and statement.target.is_pointer
            and statement.args[0].value is None
        ):
            sources.setdefault(statement.target, []).append(statement.args[0])
    return reached(sources, [pointer for s in walk(block) for pointer in written_by(s)])


def reached(edges: dict[Atom, list[Atom]], starts: Iterable[Atom]) -> set[Atom]:
    """The atoms that edges lead to from these, and these themselves."""
    found = set(starts)
    frontier = list(found)
    while frontier:
        fresh = set(edges.get(frontier.pop(), ())) - found
        found |= fresh
        frontier += fresh
    return found
