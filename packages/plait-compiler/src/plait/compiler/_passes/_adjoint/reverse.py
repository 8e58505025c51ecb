"""The backward pass: each statement's transpose, in reverse order.

It holds no derivative formula, since every `Assign` already has its slopes.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..._ir import INT, ONE, ZERO, Atom, const, may_be_one
from ..._ir import statements as ir
from ..aliases import Aliases, Lifetimes, Order, overwrites
from ..pruning import free_atoms, pruned
from .activity import Activity
from .tape import restore


class Reversal:
    """Writes the backward pass of a block, and adds to the block what that pass needs.

    Attributes:
        active: The atoms that have cotangents.
    """

    def __init__(self, block: ir.Block, sources: Sequence[Atom], results: Sequence[Atom]) -> None:
        self._block, self._aliases = block, Aliases(block)
        self._lifetimes, self._order = Lifetimes(block), Order(block)
        self._check_frozen()
        self.active = Activity(block, self._aliases, sources, results)
        self._changing = {self._aliases[site] for site in self._lifetimes.written}
        self._changing |= {
            self._aliases[s.target] for s in ir.walk(block) if isinstance(s, ir.Allocate)
        }
        # Only these read forward memory on the way back, so they settle what must be kept.
        self._array_adjoints: dict[ir.Statement, ir.Block] = {}
        self._readers: dict[Atom, list[tuple[ir.Statement, Atom]]] = {}
        for statement in ir.walk(block):
            if isinstance(statement, ir.Map | ir.Pullback):
                adjoint = self._array_adjoints[statement] = self._array_adjoint(statement)
                for atom in free_atoms(adjoint):
                    if atom.is_pointer:
                        self._readers.setdefault(self._aliases[atom], []).append((statement, atom))

    def _check_frozen(self) -> None:
        frozen = [
            statement for statement in ir.walk(self._block) if isinstance(statement, ir.Freeze)
        ]
        for write in overwrites(self._block):
            for freeze in frozen:
                is_same = self._aliases[freeze.pointer] is self._aliases[write.view.pointer]
                if is_same and self._order.may_precede(freeze, write):
                    raise freeze.refusal

    def backward(self) -> ir.Block:
        cells = dict.fromkeys(
            atom
            for statement in ir.walk(self._block)
            for atom in statement.defines()
            if atom.is_cell and atom.is_float and atom in self.active
        )
        return [*map(_cleared, cells), *self._reversed(self._block, in_loop=False)]

    def _reversed(self, block: ir.Block, *, in_loop: bool) -> ir.Block:
        forward: ir.Block = []
        parts = []
        for statement in block:
            before, after = self._undoing(statement)
            forward += [*before, statement, *self._shadowing(statement, in_loop)]
            parts.append([*after, *self._adjoint(statement, in_loop)])
        backward = self._clearing(block) + [s for part in reversed(parts) for s in part]
        block[:] = forward
        if in_loop:
            restore(block, backward, lambda pointer: self._aliases[pointer] not in self._changing)
        return backward

    def _clearing(self, block: ir.Block) -> ir.Block:
        defined = [s.target for s in block if isinstance(s, ir.Definition)]
        return [_cleared(a) for a in defined if a.is_float and not a.is_cell and a in self.active]

    def _shadowing(self, statement: ir.Statement, in_loop: bool) -> ir.Block:
        """Give an active pointer its shadow, and let a buffer that is not kept be used again."""
        match statement:
            case ir.Allocate(target, count):
                ring = self._lifetimes.ring(target) if in_loop else 0
                statement.ring = 0 if self._aliases[target] in self._readers else ring
                if target in self.active:
                    return [ir.Allocate(target.shadow, count, ring, is_zeroed=True)]
            case ir.Assign(target, _, args) if target.is_pointer and target in self.active:
                return [ir.Assign(target.shadow, "copy", (args[0].shadow,))]
        return []

    def _undoing(self, statement: ir.Statement) -> tuple[ir.Block, ir.Block]:
        """If a write destroys what the backward pass reads: how to log that, and put it back."""
        if not isinstance(statement, ir.Map):
            if not (isinstance(statement, ir.Write) and self._destroys(statement)):
                return [], []
            old = Atom(statement.value.dtype)
            return [ir.Read(old, statement.view)], [ir.Write(statement.view, old)]
        views = [s.view for s in statement.body if isinstance(s, ir.Write) and self._destroys(s)]
        if not views:
            return [], []
        setup: ir.Block = []
        strides = [ONE]
        for size in reversed(statement.shape):
            setup.append(ir.Assign(total := Atom(INT), "multiply", (size, strides[0])))
            strides.insert(0, total)
        undo: ir.Block = []
        for view in views:
            old = Atom(view.pointer.dtype)
            log = ir.View(Atom(old.dtype, is_pointer=True), ZERO, tuple(strides[1:]))
            setup.append(ir.Allocate(log.pointer, strides[0]))
            statement.body[:0] = [ir.Read(old, view), ir.Write(log, old)]
            undo += [ir.Read(old, log), ir.Write(view, old)]
        return setup, [ir.Map(statement.shape, undo)]

    def _destroys(self, write: ir.Write) -> bool:
        """A pointer that went through a cell may hold any buffer that an earlier step made."""
        pointer = write.view.pointer
        return write.overwrites and any(
            self._order.may_precede(use, write) and (pointer.is_copy or may_be_one(read, pointer))
            for use, read in self._readers.get(self._aliases[pointer], [])
        )

    def _adjoint(self, statement: ir.Statement, in_loop: bool) -> ir.Block:
        match statement:
            case ir.Map() | ir.Pullback():
                return self._array_adjoints[statement]
            case ir.If(condition, then, otherwise):
                sides = [self._reversed(side, in_loop=in_loop) for side in (then, otherwise)]
                return [ir.If(condition, *sides)] if any(sides) else []
            case ir.Loop(counter, count, body, _, trips):
                steps = self._reversed(body, in_loop=True)
                count, order = count if trips is None else trips, not statement.is_reversed
                return [ir.Loop(counter, count, steps, is_reversed=order)] if steps else []
        return self._transposed(statement)

    def _transposed(self, statement: ir.Statement) -> ir.Block:
        block: ir.Block = []

        def computed(op: str, *args: Atom) -> Atom:
            block.append(ir.Assign(target := Atom(args[-1].dtype), op, args))
            return target

        def add_to(source: Atom, cotangent: Atom) -> None:
            if cotangent.dtype != source.dtype:
                block.append(ir.Assign(converted := Atom(source.dtype), "cast", (cotangent,)))
                cotangent = converted
            block.append(ir.Accumulate(source.shadow, cotangent))

        match statement:
            case ir.Assign(target, links=links) if target.is_float and target in self.active:
                cotangent = computed("copy", target.shadow)
                block += [_cleared(target)] if target.is_cell else []
                for source, slope, is_gate in links:
                    if source in self.active and isinstance(slope, Atom) and slope.value != 0:
                        op = "gate" if is_gate else "pull" if slope.value is None else "multiply"
                        add_to(
                            source,
                            cotangent if slope.value == 1 else computed(op, slope, cotangent),
                        )
            case ir.Read(target, view, True) if (
                target in self.active and view.pointer in self.active
            ):
                block.append(ir.Write(view.shadow(), computed("copy", target.shadow), "add"))
            case ir.Write(view, value, combine, True) if view.pointer in self.active:
                if value in self.active:
                    block.append(ir.Read(cotangent := Atom(value.dtype), view.shadow()))
                    add_to(value, cotangent)
                if combine is None and (statement.overwrites or self._order.is_repeated(statement)):
                    block.append(ir.Write(view.shadow(), const(0, value.dtype)))
            case ir.Accumulate(target, value, True) if (
                target in self.active and value in self.active
            ):
                add_to(value, computed("copy", target.shadow))
        return block

    def _array_adjoint(self, statement: ir.Map | ir.Pullback) -> ir.Block:
        if isinstance(statement, ir.Pullback):
            if not any(pointer in self.active for pointer in statement.outputs):
                return []
            block = self._resolved(statement.backward)
            local = {atom for inner in ir.walk(block) for atom in inner.defines()}
            return pruned(block, lambda atom: atom not in local)
        # The body is computed again, which costs less than a trip to memory would.
        again = [replace(s) for s in statement.body if isinstance(s, ir.Assign | ir.Read)]
        body: ir.Block = [*again, *self._clearing(statement.body)]
        local = {atom for inner in body for atom in inner.defines()}
        transposed = [s for inner in reversed(statement.body) for s in self._transposed(inner)]
        local |= {s.target for s in transposed if isinstance(s, ir.Assign | ir.Read)}
        bodies = [
            pruned([replace(s) for s in body + part], lambda atom: atom not in local)
            for part in ([transposed] if statement.is_blocked else _passes(transposed, local))
        ]
        return [ir.Map(statement.shape, body) for body in bodies if body]

    def _resolved(self, block: ir.Block) -> ir.Block:
        """A pullback's code, for only the inputs that are active."""
        found: ir.Block = []
        for statement in block:
            match statement:
                case ir.IfActive(pointer, body):
                    found += self._resolved(body) if pointer in self.active else []
                case ir.IfChanged(pointer, since, body):
                    found += body if self._changes_after(pointer, since) else []
                case _:
                    found.append(statement)
        for statement in ir.walk(found):
            if isinstance(statement, ir.Allocate):
                statement.ring = 1
        return found

    def _changes_after(self, pointer: Atom, allocation: Atom) -> bool:
        return any(
            self._aliases[write.view.pointer] is self._aliases[pointer]
            and self._order.follows(write, allocation)
            for write in overwrites(self._block)
        )


def _passes(body: ir.Block, local: set[Atom]) -> list[ir.Block]:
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
    sums = [s for s in body if isinstance(s, ir.Accumulate) and s.target not in local]
    passes = [[s for s in body if s is only or s not in writes + sums] for only in early]
    return [*passes, [s for s in body if s not in early]]


def _cleared(atom: Atom) -> ir.Assign:
    return ir.Assign(atom.shadow, "copy", (const(0, atom.dtype),))
