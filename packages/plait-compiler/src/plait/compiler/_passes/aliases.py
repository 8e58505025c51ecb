"""Which pointers may address the same memory, and for how long a buffer is in use."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from .._ir import Atom
from .._ir import statements as ir

# Do not recycle a buffer that may still be in use after this many newer ones are allocated.
_OLDEST = 4

# The allocations that a pointer may come from, each with the most that it has made since. These are
# never changed, so that states share them and most comparisons are of identity.
Targets = Mapping[Atom, int]


class Aliases:
    """Groups the pointers that are ever copied to one another. A group is known by one member."""

    def __init__(self, block: ir.Block) -> None:
        self._parents: dict[Atom, Atom] = {}
        for statement in ir.walk(block):
            if isinstance(statement, ir.Assign) and statement.target.is_pointer:
                source, target = self[statement.args[0]], self[statement.target]
                if source is not target and source.value is None:
                    self._parents[target] = source

    def __getitem__(self, atom: Atom) -> Atom:
        """A pointer's group. Any other atom stands for itself."""
        while atom in self._parents:
            atom = self._parents[atom]
        return atom


class Lifetimes:
    """Follows each pointer to where it was allocated, and how many allocations there ago.

    Attributes:
        written: The first pointer to each buffer, inputs included, that may be written to.
    """

    def __init__(self, block: ir.Block) -> None:
        self.written: set[Atom] = set()
        self._ages: dict[Atom, int] = {}
        self._settled: dict[ir.Statement, dict[Atom, Targets]] = {}
        self._follow(block, {})

    def ring(self, site: Atom) -> int:
        """How many buffers an allocation can use in turn, or 0 if no number is enough."""
        age = self._ages.get(site, 0)
        return 0 if age == _OLDEST else age + 1

    def _follow(self, block: ir.Block, state: dict[Atom, Targets]) -> dict[Atom, Targets]:
        def targets(pointer: Atom) -> Targets:
            is_original = not (pointer.is_cell or pointer.is_copy)
            return state.get(pointer, {pointer: 0} if is_original else {})

        state = dict(state)
        for statement in block:
            match statement:
                case ir.Assign(target, _, args) if target.is_pointer:
                    state[target] = targets(args[0])
                case ir.Allocate(site):
                    for pointer, found in state.items():
                        if site in found:
                            state[pointer] = {**found, site: min(found[site] + 1, _OLDEST)}
                case ir.If(_, then, otherwise):
                    state = _united(self._follow(then, state), self._follow(otherwise, state))
                case ir.Loop(body=body):
                    # Starting afresh on each visit would double the work at each level of a nest.
                    state = _united(state, self._settled.get(statement, {}))
                    while (wider := _united(state, self._follow(body, state))) != state:
                        state = wider
                    self._settled[statement] = dict(state)
                case ir.Push(atoms):
                    for pointer in atoms:
                        self._ages |= dict.fromkeys(targets(pointer), _OLDEST)
                case _:
                    for pointer in statement.uses():
                        for site, age in targets(pointer).items() if pointer.is_pointer else ():
                            if age > self._ages.get(site, 0):
                                self._ages[site] = age
                    if isinstance(statement, ir.Write):
                        self.written.update(targets(statement.view.pointer))
                    for inner in statement.blocks():
                        state = self._follow(inner, state)
        return state


def _united(a: dict[Atom, Targets], b: dict[Atom, Targets]) -> dict[Atom, Targets]:
    united = a | b
    for pointer in [pointer for pointer, found in a.items() if united[pointer] is not found]:
        ours, theirs = a[pointer], b[pointer]
        older = {site: age for site, age in ours.items() if age > theirs.get(site, -1)}
        united[pointer] = {**theirs, **older} if older else theirs
    return united


@dataclass
class _Span:
    start: int
    stop: int = 0


class Order:
    """Tells whether one statement can run before another has finished with the same buffer."""

    def __init__(self, block: ir.Block) -> None:
        self._places: dict[ir.Statement, int] = {}
        self._loops: dict[ir.Statement, tuple[_Span, ...]] = {}
        self._allocations: dict[Atom, int] = {}
        self._repeated: set[ir.Statement] = set()
        self._number(block, ())

    def _number(self, block: ir.Block, loops: tuple[_Span, ...]) -> None:
        for statement in block:
            span = _Span(len(self._places))
            self._places[statement], self._loops[statement] = span.start, loops
            if isinstance(statement, ir.Allocate):
                self._allocations[statement.target] = span.start
            if isinstance(statement, ir.Loop) and not loops:
                self._repeated.update(ir.walk(statement.body))
            for inner in statement.blocks():
                self._number(inner, loops if isinstance(statement, ir.If) else (*loops, span))
            span.stop = len(self._places) - 1

    def is_repeated(self, statement: ir.Statement) -> bool:
        return statement in self._repeated

    def share_a_loop(self, first: ir.Statement, second: ir.Statement) -> bool:
        return any(x.start <= self._places[second] <= x.stop for x in self._loops[first][:1])

    def may_precede(self, use: ir.Statement, write: ir.Write) -> bool:
        born = self._allocations.get(write.view.pointer, -1)
        ends = [loop.stop for loop in self._loops[write] if loop.start > born]
        return born < self._places[use] <= max(ends, default=self._places[write])


def check_frozen(block: ir.Block) -> None:
    """Decline a program that may write to memory after its `Freeze`."""
    aliases, order = Aliases(block), Order(block)
    frozen = defaultdict(list)
    for statement in ir.walk(block):
        if isinstance(statement, ir.Freeze):
            frozen[aliases[statement.pointer]].append(statement)
    for write in ir.walk(block):
        if isinstance(write, ir.Write) and write.overwrites:
            for freeze in frozen[aliases[write.view.pointer]]:
                if order.may_precede(freeze, write):
                    raise freeze.refusal


def reuse_buffers(block: ir.Block) -> None:
    """Let each allocation in a loop take turns among as few buffers as are in use at once."""
    lifetimes, order = Lifetimes(block), Order(block)
    for statement in ir.walk(block):
        if isinstance(statement, ir.Allocate) and order.is_repeated(statement):
            statement.ring = lifetimes.ring(statement.target)


def reuse_kept_buffers(block: ir.Block) -> None:
    """Reuse those that were kept for the backward pass, but of which it reads only the last few."""
    repeated = [
        s for loop in ir.walk(block) if isinstance(loop, ir.Loop) for s in ir.walk(loop.body)
    ]
    kept = [s for s in repeated if isinstance(s, ir.Allocate) and not (s.ring or s.is_zeroed)]
    if kept and not any(isinstance(statement, ir.Callback) for statement in repeated):
        lifetimes = Lifetimes(block)
        for statement in kept:
            statement.ring = lifetimes.ring(statement.target)
