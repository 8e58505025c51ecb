"""Checking that a program keeps the rules of the typed form."""

from collections.abc import Iterator, Sequence

from . import statements as ir
from .atoms import BOOL, INT, Atom

_IN_A_MAP = (ir.Assign, ir.Read, ir.Write, ir.Accumulate)
_ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide", "negative", "minimum", "maximum"})


class InvalidProgram(AssertionError):
    """A stage of the compiler has written something that is not in the typed form."""


def verify(inputs: Sequence[ir.Input], block: ir.Block, stage: str) -> None:
    """Raise `InvalidProgram`, naming the stage that wrote the block, if it breaks a rule.

    A backward pass reads what its forward pass defined in a branch. So an atom must be defined
    before it is used, but not in an enclosing block.
    """
    defined = {atom for given in inputs for atom in given.atoms()}
    pushed: set[tuple[Atom, ...]] = set()

    def check(block: ir.Block, rank: int | None) -> None:
        for statement in block:
            faults = [*_wrong_types(statement), *_misplaced(statement, rank)]
            uses = (statement.count,) if isinstance(statement, ir.Loop) else statement.uses()
            if isinstance(statement, ir.Derivative):  # Its results are made inside it.
                uses = tuple(source for source, _ in statement.sources)
            if any(atom.value is None and atom not in defined for atom in uses):
                faults.append("uses a variable before it is defined")
            if any(atom.value is not None for atom in statement.defines()):
                faults.append("assigns to a constant")
            if isinstance(statement, ir.Push):
                pushed.add(statement.atoms)
            if isinstance(statement, ir.Pop) and statement.atoms not in pushed:
                faults.append("takes from the tape what was never saved")
            if faults:
                raise InvalidProgram(f"After {stage}, {statement} {', and '.join(faults)}.")
            defined.update(statement.defines())
            for inner in statement.blocks():
                check(inner, len(statement.shape) if isinstance(statement, ir.Map) else rank)

    check(block, None)


def _wrong_types(statement: ir.Statement) -> Iterator[str]:
    match statement:
        case ir.Assign(target, name, args) if name == "copy" or name in _ARITHMETIC:
            if not _are_alike(target, *args):
                yield "mixes types"
        case ir.Assign(target, "select", (condition, *choices)):
            if condition.dtype != BOOL or not _are_alike(target, *choices):
                yield "mixes types"
        case ir.Accumulate(target, value) if not _are_alike(target, value):
            yield "mixes types"
        case ir.Read(item, view) | ir.Write(view, item):
            if not view.pointer.is_pointer or view.pointer.dtype != item.dtype:
                yield "needs a pointer to the type of its element"
            if not _are_integers(view.offset, *view.strides):
                yield "has an offset or a stride that is no integer"
        case ir.If(condition) | ir.Check(condition) if condition.dtype != BOOL:
            yield "has a condition that is no boolean"
        case ir.Loop(count=count) | ir.Allocate(count=count) if not _are_integers(count):
            yield "has a count that is no integer"
        case ir.Map(shape) if not _are_integers(*shape):
            yield "has a size that is no integer"


def _misplaced(statement: ir.Statement, rank: int | None) -> Iterator[str]:
    """``rank`` is that of the map around the statement, if there is one."""
    if rank is not None and not isinstance(statement, _IN_A_MAP):
        yield "is inside a map"
    if isinstance(statement, ir.Read | ir.Write) and len(statement.view.strides) != (rank or 0):
        yield "needs one stride for each axis of the map around it"


def _are_alike(*atoms: Atom) -> bool:
    return len({(atom.dtype, atom.is_pointer) for atom in atoms}) == 1


def _are_integers(*atoms: Atom) -> bool:
    return all(atom.dtype == INT and not atom.is_pointer for atom in atoms)
