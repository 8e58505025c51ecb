"""The backward pass: the statements that compute tangents, transposed and in reverse order.

Those statements are linear, and their links are their coefficients. They leave the forward pass,
and the memory that would have held tangents holds cotangents. That memory starts as zeros, and the
transpose of each write clears what it has read, so that a buffer can be used again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ... import _ir as code
from ..._ir import ZERO, Atom
from ..._ir import statements as ir
from ..aliases import Aliases, Lifetimes, Order
from ..extents import with_sizes
from ..pruning import pruned
from .activity import flows
from .arithmetic import added, converted, scaled
from .checkpoints import Replay, can_replay
from .tape import Readers, restore


class Transposed(NamedTuple):
    """A program's two passes.

    Attributes:
        cotangents: For each number's tangent that the program is given, where its cotangent ends.
    """

    forward: ir.Block
    backward: ir.Block
    cotangents: dict[Atom, Atom]


def transpose(
    block: ir.Block,
    inputs: Sequence[ir.Input],
    tangents: Collection[Atom],
    result: Atom | None,
    checkpoints: int = 0,
) -> Transposed:
    """Go back from a cotangent of 1 for ``result``, the tangent of the block's one result.

    The loops of so many levels, from the outermost, keep only ``checkpoints``. A program that has
    any cannot be differentiated again.
    """
    sizes: dict[Atom, Atom] = {}
    if checkpoints:  # An input that never changes is not saved.
        written = Lifetimes(block).written
        block, sizes = with_sizes(block, [x for x in inputs if x.atom in written])
    writer = _Writer(block, tangents, result)
    writer.plan_replays(block, sizes, checkpoints)
    with code.Builder() as start:
        for atom, cell in writer.cells.items():
            if atom.is_cell or atom not in writer.homes:
                _clear(cell)
    forward, backward = writer.passes(block, result)
    return Transposed(forward, [*start, *backward], writer.cells)


class _Writer:
    """Writes both passes.

    Attributes:
        homes: For each atom, how many blocks enclose its definition.
        cells: Where a cotangent is summed, if parts of it come from more than one block.
    """

    def __init__(self, block: ir.Block, tangents: Collection[Atom], result: Atom | None) -> None:
        self._aliases, self._order = Aliases(block), Order(block)
        self._linear = _depending_on(tangents, block, self._aliases)
        self.homes: dict[Atom, int] = {}
        self.cells: dict[Atom, Atom] = {}
        self._find_cells(block if result is None else [*block, ir.Export(0, result)])
        self._sums: dict[Atom, Atom | None] = {}  # The other cotangents, as far as they are known.

        # Only these read forward memory on the way back, so they settle what must be kept.
        self._array_adjoints: dict[ir.Statement, ir.Block] = {}
        self._around: dict[ir.Statement, tuple[ir.Block, ir.Block]] = defaultdict(lambda: ([], []))
        self._replays: dict[ir.Statement, Replay] = {}
        self._readers = Readers(block, self._aliases, self._order)
        for self._outermost in block:
            for statement in _array_statements([self._outermost]):
                adjoint = self._array_adjoints[statement] = self._array_adjoint(statement)
                for atom in ir.free_atoms(adjoint):
                    if atom.is_pointer and not self.is_linear(atom):
                        self._readers.add(statement, atom)

    def plan_replays(self, block: ir.Block, sizes: dict[Atom, Atom], levels: int) -> None:
        for statement in block if levels else ():
            is_long = isinstance(statement, ir.Loop) and can_replay(statement)
            if is_long:
                (loop,) = self._values([statement])
                assert isinstance(loop, ir.Loop)
                self._replays[statement] = Replay(loop, sizes, self._aliases, self.is_linear)
                for array in self._replays[statement].constants():
                    self._readers.add(statement, array)
            for inner in statement.blocks():
                self.plan_replays(inner, sizes, levels - is_long)

    def _values(self, block: ir.Block) -> ir.Block:
        """A block that computes no tangent and keeps nothing, but has memory for cotangents."""
        return [
            replace(s, is_zeroed=True)
            if isinstance(s, ir.Allocate) and self.is_linear(s.target)
            else ir.rebuilt(s, self._values)
            for s in block
            if not self._computes_tangents(s)
        ]

    def is_linear(self, pointer: Atom) -> bool:
        return self._aliases[pointer] in self._linear

    def around_loop(self, pointer: Atom) -> tuple[ir.Block, ir.Block] | None:
        written = [p for s in ir.walk([self._outermost]) for p in ir.written_by(s)]
        is_written = self._aliases[pointer] in set(map(self._aliases.__getitem__, written))
        return None if is_written else self._around[self._outermost]

    def _find_cells(self, block: ir.Block, depth: int = 0) -> None:
        for statement in block:
            self.homes |= dict.fromkeys(statement.defines(), depth)
            for atom in (*ir.inputs_of(statement), *statement.defines()):
                is_shared = atom.is_cell or self.homes.get(atom) != depth
                if atom.is_float and is_shared and atom in self._linear and atom not in self.cells:
                    self.cells[atom] = atom.derivative()
                    self.cells[atom].is_cell = True
            for inner in statement.blocks():
                self._find_cells(inner, depth + 1)

    def _computes_tangents(self, statement: ir.Statement) -> bool:
        match statement:
            case ir.Definition(target):
                return target.is_float and target in self._linear
            case ir.Write(view):
                return self.is_linear(view.pointer)
            case ir.Operation(outputs=outputs):
                return any(map(self.is_linear, outputs))
        return False

    def passes(
        self, block: ir.Block, result: Atom | None = None, *, in_loop: bool = False
    ) -> tuple[ir.Block, ir.Block]:
        """Give what remains of a block going forward, and its reverse."""
        remains = []
        with code.Builder() as backward:
            for statement in block:
                for atom in statement.defines():
                    if atom in self.cells and not atom.is_cell:
                        _clear(self.cells[atom])
            if result is not None:
                self._add_to(result, code.const(1, result.dtype))
            for statement in reversed(block):
                before, after = self._around.get(statement, ([], []))
                backward += before
                remains.append(self._split(statement, backward, in_loop))
                backward += after
        forward = [statement for part in reversed(remains) for statement in part]
        if in_loop:
            restore(forward, backward, self._readers.is_constant)
        return forward, backward

    def _split(self, statement: ir.Statement, backward: ir.Block, in_loop: bool) -> ir.Block:
        """Add a statement's transpose to the backward pass, and give what stays in its place."""
        match statement:
            case ir.If(condition, then, otherwise):
                first, second = (self.passes(side, in_loop=in_loop) for side in (then, otherwise))
                if first[1] or second[1]:
                    backward.append(ir.If(condition, first[1], second[1]))
                return [ir.If(condition, first[0], second[0])]
            case ir.Loop(counter, count, body, _, trips):
                body, steps = self.passes(body, in_loop=True)
                if (replay := self._replays.get(statement)) and any(map(_keeps, ir.walk(body))):
                    segments, reverse = replay.passes(body, steps, self._readers, statement)
                    backward += reverse
                    return segments
                count, order = count if trips is None else trips, not statement.is_reversed
                backward += [ir.Loop(counter, count, steps, is_reversed=order)] if steps else []
                return [replace(statement, body=body)]
            case ir.Allocate(target) if self.is_linear(target):
                return [replace(statement, is_zeroed=True)]
            case ir.Allocate() if self._readers.must_keep(statement):
                return [replace(statement, ring=0)]
            case ir.Map(body=body):
                values = replace(
                    statement, body=[s for s in body if not self._computes_tangents(s)]
                )
                logged, undoing = self._readers.logged(values)
                backward += undoing + self._array_adjoints[statement]
                return logged
            case _ if not self._computes_tangents(statement):
                logged, undoing = self._readers.logged(statement)
                backward += undoing
                return logged
            case ir.Operation():
                backward += self._array_adjoints[statement]
            case _:
                self._transpose(statement)
        return []

    def _add_to(self, atom: Atom, cotangent: Atom | None) -> None:
        if cotangent is None:
            return
        cotangent = converted(cotangent, atom.dtype)
        if atom in self.cells:
            code.emit(ir.Accumulate(self.cells[atom], cotangent, is_tracked=True))
        else:
            self._sums[atom] = added(self._sums.get(atom), cotangent)

    def _cotangent(self, atom: Atom) -> Atom | None:
        if atom not in self.cells:
            return self._sums.pop(atom, None)
        return code.copy(self.cells[atom], Atom(atom.dtype).derivative())

    def _transpose(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Assign(target, links=links) if (total := self._cotangent(target)) is not None:
                if target.is_cell:
                    _clear(self.cells[target])
                for link in links:
                    if link.source in self._linear:
                        self._add_to(link.source, scaled(total, link, target))
            case ir.Read(target, view) if (total := self._cotangent(target)) is not None:
                code.write(view, total, "add")
            case ir.Accumulate(target, value) if value in self._linear:
                self._add_to(value, self._cotangent(target))
            case ir.Write(view, value, combine, _, overwrites):
                if value in self._linear:
                    code.emit(ir.Read(total := Atom(value.dtype).derivative(), view, True))
                    self._add_to(value, total)
                if combine is None and (overwrites or self._order.is_repeated(statement)):
                    code.write(view, code.const(0, value.dtype), overwrites=True)

    def _array_adjoint(self, statement: ir.Map | ir.Operation) -> ir.Block:
        if isinstance(statement, ir.Map):
            return self._map_adjoint(statement)
        if not self._computes_tangents(statement):
            return []
        assert statement.transposed is not None
        block = statement.transposed(self)
        for inner in ir.walk(block):
            if isinstance(inner, ir.Allocate):
                inner.ring = 1
        return block

    def _map_adjoint(self, loop: ir.Map) -> ir.Block:
        """The values in the body are computed again, which costs less than a trip to memory."""
        values = [s for s in loop.body if not self._computes_tangents(s)]
        again = [s for s in values if isinstance(s, ir.Assign | ir.Read)]
        with code.Builder() as transposed:
            for statement in filter(self._computes_tangents, reversed(loop.body)):
                self._transpose(statement)
        local = {s.target for s in (*again, *transposed) if isinstance(s, ir.Assign | ir.Read)}
        # A further derivative will compute these values again, when the cells have moved on.
        before = [s for s in transposed if _reads_a_cell(s) and local.isdisjoint(s.uses())]
        transposed = [s for s in transposed if s not in before]
        bodies = [
            pruned([replace(s) for s in (*again, *part)], lambda atom: atom not in local)
            for part in ([transposed] if loop.is_blocked else _unstacked(transposed))
        ]
        return [*before, *[ir.Map(loop.shape, body) for body in bodies if body]]


def _depending_on(tangents: Collection[Atom], block: ir.Block, aliases: Aliases) -> set[Atom]:
    """The tangents, with the numbers and arrays that rules make from them along the way."""
    onward = defaultdict(list)
    for statement in ir.walk(block):
        for source, target in flows(statement):
            onward[aliases[source]].append(aliases[target])
        if isinstance(statement, ir.Assign) and statement.target.is_float:
            for source in statement.args:
                onward[source].append(statement.target)
    return ir.reached(onward, map(aliases.__getitem__, tangents))


def _reads_a_cell(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Assign) and any(arg.is_cell for arg in statement.args)


def _keeps(statement: ir.Statement) -> bool:
    is_kept_array = isinstance(statement, ir.Allocate) and not statement.ring
    return is_kept_array or isinstance(statement, ir.Push)


def _array_statements(block: ir.Block) -> Iterator[ir.Map | ir.Operation]:
    for statement in block:
        if isinstance(statement, ir.Map | ir.Operation):
            yield statement
        else:
            for inner in statement.blocks():
                yield from _array_statements(inner)


def _unstacked(body: ir.Block) -> list[ir.Block]:
    """Split the adjoint of a stencil, so that no loop adds to one array at two offsets.

    A vector that is read across two that were just written has to wait for both to reach the cache.
    """
    writes = [s for s in body if isinstance(s, ir.Write)]
    # A cotangent that is read, and perhaps cleared, must stay as it is until the last pass.
    read = {s.view for s in body if isinstance(s, ir.Read)}
    read |= {write.view for write in writes if write.combine is None}
    in_order = sorted(writes, key=lambda write: write.view in read)
    last = {(write.view.pointer, write.view.strides): write.view.offset for write in in_order}
    early = [
        write
        for write in writes
        if write.view not in read
        and write.view.strides[-1] is not ZERO
        and write.view.offset is not last[write.view.pointer, write.view.strides]
    ]
    effects = (ir.Write, ir.Accumulate)
    passes = [[s for s in body if s is only or not isinstance(s, effects)] for only in early]
    return [*passes, [s for s in body if s not in early]]


def _clear(cell: Atom) -> None:
    code.copy(code.const(0, cell.dtype), cell)
