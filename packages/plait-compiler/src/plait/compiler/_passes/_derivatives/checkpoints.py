"""Long loops that keep only checkpoints, and compute their steps again on the way back.

The steps are cut into segments of 1, 2, 3... steps. So a loop of n steps, whether or not n is known
beforehand, has about sqrt(2n) checkpoints, and no segment is longer than that. The backward pass
takes the segments from last to first: it restores the checkpoint, runs the segment again with
everything kept, reverses it, and frees what it kept.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from ... import _ir as code
from ..._ir import FALSE, ONE, ZERO, Atom
from ..._ir import statements as ir
from ..aliases import Aliases
from .tape import Readers, restore

_SHORT = 64


def can_replay(loop: ir.Loop) -> bool:
    """Tell a loop that may be long, and that changes nothing but its cells and its arrays."""
    is_short = loop.count.value is not None and loop.count.value <= _SHORT
    has_effects = any(
        isinstance(s, ir.Callback) or (isinstance(s, ir.Call) and isinstance(s.callee, ir.Foreign))
        for s in ir.walk(loop.body)
    )
    return not (is_short or has_effects or loop.is_reversed)


class Replay:
    """One loop that has checkpoints.

    Args:
        loop: The loop with no statement that computes a tangent, and so with nothing kept.
        is_linear: Tells memory that holds cotangents.
    """

    def __init__(
        self,
        loop: ir.Loop,
        sizes: dict[Atom, Atom],
        aliases: Aliases,
        is_linear: Callable[[Atom], bool],
    ) -> None:
        self._loop, self._sizes, self._aliases = loop, sizes, aliases
        self._cells = _carried(loop.body)
        pointers = [a for a in (*self._cells, *ir.free_atoms(loop.body)) if a.is_pointer]
        self._cotangents = [a for a in self._cells if a.is_pointer and is_linear(a)]
        touched = _touched(loop.body)
        self._arrays = [a for a in pointers if a in touched and not is_linear(a)]
        read, changed = set(), set()
        for s in ir.walk(loop.body):
            match s:
                case ir.Write(view, _, combine, _, overwrites):
                    changed |= {aliases[view.pointer]} if overwrites or combine else set()
                case ir.Allocate(target, _, ring):
                    changed |= {aliases[target]} if ring else set()
                case ir.Read() | ir.Call():
                    read |= {aliases[atom] for atom in s.uses()}
                    changed |= {aliases[pointer] for pointer in ir.written_by(s)}
        self._read, self._changed = read, changed

    def constants(self) -> list[Atom]:
        """The arrays that the steps read and do not change. Other code must leave them for it."""
        return [a for a in self._arrays if self._aliases[a] in self._read - self._changed]

    def passes(
        self, kept: ir.Block, reverse: ir.Block, readers: Readers, original: ir.Loop
    ) -> tuple[ir.Block, ir.Block]:
        """Give the forward and backward pass, from the two passes of one step that keeps all."""
        needed = self._read & self._changed
        writes = [s for s in ir.walk(original.body) if isinstance(s, ir.Write)]
        needed |= {self._aliases[write.view.pointer] for write in writes if readers.destroys(write)}
        saved = [array for array in self._arrays if self._aliases[array] in needed]
        with code.Builder() as forward, code.untracked():
            done, count = (code.cell_holding(ZERO) for _ in range(2))
            with code.inside() as segment:
                number = code.natural()
                code.copy(number + 1, count)
                back, stop = self._segment(number, done, saved, kept, reverse)
            restore(segment.block, back, readers.is_constant)
            segments = ir.Loop(number, code.FOREVER, segment.block, stop, code.natural())
            code.emit(ir.Region([segments], frees=False))
            return forward, [ir.Loop(number, code.copy(count), back, is_reversed=True)]

    def _segment(
        self, number: Atom, done: Atom, saved: list[Atom], kept: ir.Block, reverse: ir.Block
    ) -> tuple[ir.Block, Atom]:
        """Write a checkpoint and the steps after it. Give their reverse, and whether they end."""
        loop, start = self._loop, code.copy(done)
        cells = {cell: code.copy(cell) for cell in self._cells}
        copies = []
        for array in saved:
            pointer, size = (cells.get(a, a) for a in (array, self._sizes.get(array, ZERO)))
            code.emit(ir.Allocate(copy := code.variable(array.dtype, is_pointer=True), size))
            code.emit(_copying(pointer, copy, size))
            copies.append(_copying(copy, pointer, size))

        length = code.op("maximum", code.op("minimum", number + 1, loop.count - start), 0)
        trips = None if loop.stop is None else code.natural()
        if loop.stop is not None:
            code.copy(FALSE, loop.stop)
        code.emit(replace(self._steps(start, length, loop.body), stop=loop.stop, trips=trips))
        length = length if trips is None else trips
        code.copy(start + length, done)
        ends = {cell: code.copy(cell) for cell in self._cotangents}
        is_last = start + length >= loop.count
        is_last |= FALSE if loop.stop is None else code.copy(loop.stop)

        with code.Builder() as back, code.untracked():
            for cell, value in cells.items():
                code.copy(value, cell)
            back += [*copies, self._steps(start, length, kept)]
            for cell, old in ends.items():  # The steps have now made other buffers.
                new, size = code.copy(cell), code.copy(self._sizes[cell])
                with code.when(code.op("not_equal", new, old)):
                    code.emit(_moving(old, new, size))
            back.append(replace(self._steps(start, length, reverse), is_reversed=True))
        return [ir.Region(back, frees=True)], code.cell_holding(is_last)

    def _steps(self, start: Atom, length: Atom, body: ir.Block) -> ir.Loop:
        at = Atom(code.INT)
        return ir.Loop(at, length, [ir.Assign(self._loop.counter, "add", (start, at)), *body])


def _carried(body: ir.Block) -> list[Atom]:
    """The cells that a step takes from the step before."""
    used: dict[Atom, None] = {}
    assigned: set[Atom] = set()
    for statement in ir.walk(body):
        uses = (statement.count,) if isinstance(statement, ir.Loop) else statement.uses()
        used |= dict.fromkeys(atom for atom in uses if atom.is_cell and atom not in assigned)
        assigned.update(statement.defines())
    return [cell for cell in used if cell in assigned]


def _touched(body: ir.Block) -> set[Atom]:
    """The pointers that may be read or written through. A step's temporaries outlive it unused."""
    sources: dict[Atom, list[Atom]] = defaultdict(list)
    used: list[Atom] = []
    for statement in ir.walk(body):
        if isinstance(statement, ir.Assign):
            sources[statement.target] += statement.args
        else:
            used += statement.uses()
    return ir.reached(sources, used)


def _copying(source: Atom, target: Atom, size: Atom) -> ir.Map:
    item = Atom(source.dtype)
    return ir.Map((size,), [ir.Read(item, _whole(source)), ir.Write(_whole(target), item)])


def _moving(source: Atom, target: Atom, size: Atom) -> ir.Map:
    """Leaving zeros behind, so that a buffer which two cells hold is moved once."""
    item, zero = Atom(source.dtype), code.const(0, source.dtype)
    writes = [ir.Write(_whole(source), zero), ir.Write(_whole(target), item, "add")]
    return ir.Map((size,), [ir.Read(item, _whole(source)), *writes])


def _whole(pointer: Atom) -> ir.View:
    return ir.View(pointer, ZERO, (ONE,))
