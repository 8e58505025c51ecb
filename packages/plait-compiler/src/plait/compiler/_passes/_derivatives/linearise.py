"""Forward mode: each statement, followed by those that compute its tangent.

It holds no derivative formula, since every `Assign` has its slopes and every `Operation` its rule.
The tangents of an array lie in a second array, at the same offsets.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ... import _ir as code
from ..._ir import Atom
from ..._ir import statements as ir
from .activity import Activity
from .arithmetic import added, converted, scaled


class Linearised(NamedTuple):
    """A program that computes tangents too.

    Attributes:
        tangents: That of each atom, as the program ends. One that is always zero is left out.
        is_constant: No result depends on a source.
    """

    block: ir.Block
    tangents: dict[Atom, Atom]
    is_constant: bool


def linearise(
    block: ir.Block,
    inputs: Sequence[ir.Input],
    given: Mapping[Atom, Atom],
    results: Sequence[Atom],
    *,
    kept: Mapping[Atom, Atom] | None = None,
) -> Linearised:
    """Write a block again, with the tangents that lead from those given to those of the results.

    Args:
        kept: Given if the block is to run as it is, and not be transposed. It has the variables
            to use for the tangents of the results that are arrays.
    """
    active = Activity(block, given, results)
    writer = _Writer(active, {**given, **(kept or {})}, is_kept=kept is not None)
    with code.Builder() as start:
        for constant in inputs:  # One may be written to, or share a variable with an active array.
            if constant.shape and constant.atom in active and constant.atom not in given:
                count = code.product(constant.shape)
                zeros = writer.kept(constant.atom)
                zeros.is_copy = False
                code.emit(ir.Allocate(zeros, count, is_zeroed=True))
    whole = [*start, *writer.block(block)]
    return Linearised(whole, writer.tangents, not any(result in active for result in results))


class _Writer:
    def __init__(self, active: Activity, given: dict[Atom, Atom], *, is_kept: bool) -> None:
        self._active, self.tangents, self._is_kept = active, given, is_kept
        self._pushed: dict[tuple[Atom, ...], dict[Atom, Atom]] = {}

    def kept(self, atom: Atom) -> Atom:
        """The one variable for the tangent of a cell or a pointer. A null pointer is its own."""
        if atom.value is None and atom not in self.tangents:
            self.tangents[atom] = atom.derivative()
        return self.tangents.get(atom, atom)

    def block(self, block: ir.Block) -> ir.Block:
        with code.Builder() as written:
            for statement in block:
                self._statement(statement)
        return written

    def _statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.If(condition, then, otherwise):
                code.emit(ir.If(condition, self.block(then), self.block(otherwise)))
            case ir.Loop() | ir.Map():
                code.emit(replace(statement, body=self.block(statement.body)))
            case ir.Push(atoms):
                saved = self._pushed[atoms] = self._tangents_of(atoms)
                code.emit(ir.Push((*atoms, *saved.values())))
            case ir.Pop(atoms):
                self.tangents |= self._pushed[atoms]
                code.emit(ir.Pop((*atoms, *self._pushed[atoms].values())))
            case _:
                code.emit(statement)
                _offer_to_slopes(statement)
                self._tangent(statement)

    def _tangents_of(self, atoms: Sequence[Atom]) -> dict[Atom, Atom]:
        return {atom: self.tangents[atom] for atom in atoms if atom in self.tangents}

    def _tangent(self, statement: ir.Statement) -> None:
        active, tangents = self._active, self.tangents
        match statement:
            case ir.Definition(target) if target not in active:
                pass
            case ir.Allocate(target):
                code.emit(replace(statement, target=self.kept(target), address=None))
            case ir.Assign(target, _, args) if target.is_pointer:
                code.copy(self.kept(args[0]), self.kept(target))
            case ir.Assign(target) if target.is_cell:
                code.copy(_or_zero(self._sum(statement), target), self.kept(target))
            case ir.Assign(target) if (total := self._sum(statement)) is not None:
                tangents[target] = code.copy(total, target.derivative()) if total.is_cell else total
            case ir.Read(target, view, is_tracked=True):
                tangents[target] = target.derivative()
                code.emit(ir.Read(tangents[target], self._moved(view), is_tracked=True))
            case ir.Accumulate(target, value, is_tracked=True) if value in tangents:
                code.emit(ir.Accumulate(self.kept(target), tangents[value], is_tracked=True))
            case ir.Write(view, value, combine, is_tracked, overwrites) if view.pointer in active:
                tangent = tangents.get(value) if is_tracked else None
                if tangent is not None or combine is None:
                    item = _or_zero(tangent, value)
                    code.write(self._moved(view), item, combine, overwrites=overwrites)
            case ir.Operation(inputs, outputs) if any(output in active for output in outputs):
                pointers = {p: self.kept(p) for p in (*inputs, *outputs) if p in active}
                for written in statement.linearised(pointers):
                    code.emit(written)

    def _sum(self, statement: ir.Assign) -> Atom | None:
        total = None
        for link in statement.links:
            if link.source in self._active and link.source in self.tangents:
                tangent = converted(self.tangents[link.source], statement.target.dtype)
                term = scaled(tangent, link, statement.target, is_kept=self._is_kept)
                total = added(total, term)
        return total

    def _moved(self, view: ir.View) -> ir.View:
        return view._replace(pointer=self.kept(view.pointer))


def _or_zero(tangent: Atom | None, like: Atom) -> Atom:
    return code.const(0, like.dtype) if tangent is None else tangent


def _offer_to_slopes(statement: ir.Statement) -> None:
    """Let a formula use a value that the block has already, and not compute it again."""
    if isinstance(statement, ir.Assign) and not statement.links:
        target, args = statement.target, statement.args
        if not any(atom.is_cell for atom in (target, *args)):
            code.builder().scopes[0].known[statement.op, args, target.dtype] = target
