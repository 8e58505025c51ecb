"""Work on whole arrays that has a derivative rule of its own.

A rule says how tangents follow, in ordinary code on arrays. Work that is linear also has its
transpose. Both are written in operations that have derivatives, so they can be taken to any order.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ... import _ir as code
from ..._ir import Atom
from ..._ir import statements as ir
from .maps import fill
from .values import Array, number


class Tangents:
    """The tangents of an operation's arrays. An input that is constant has none."""

    def __init__(self, pointers: Mapping[Atom, Atom]) -> None:
        self._pointers = pointers

    def __contains__(self, array: Array) -> bool:
        return array.pointer in self._pointers

    def __getitem__(self, array: Array) -> Array:
        return replace(array, pointer=self._pointers[array.pointer])


@contextmanager
def operation(
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    linearised: Callable[[Tangents], None],
    transposed: Callable[[ir.Transposing], None] | None = None,
    *,
    keeps: Sequence[Array | Atom] = (),
) -> Iterator[None]:
    """Write the code that fills the outputs, which are allocated already.

    Args:
        linearised: Writes the tangents of the outputs, given that some input has one.
        transposed: For work on tangents, when those arrays hold cotangents. It adds to the input's,
            and clears that of an output which is no input.
        keeps: Any other arrays and atoms that the two use.
    """

    def write_tangents(pointers: Mapping[Atom, Atom]) -> None:
        tangents = Tangents(pointers)
        if any(array in tangents for array in inputs):
            linearised(tangents)
        else:  # An output shares a variable with an active array.
            clear(*[tangents[array] for array in outputs if array in tangents])

    if not (code.builder().is_tracking and outputs and outputs[0].dtype.kind == "f"):
        with code.untracked():
            yield
        return
    with code.inside() as scope, code.untracked():
        yield
    atoms = tuple(atom for part in (*inputs, *outputs, *keeps) for atom in _atoms_of(part))
    sources, targets = (tuple(array.pointer for array in side) for side in (inputs, outputs))
    rules = code.later(write_tangents), transposed and code.later(transposed)
    code.emit(ir.Operation(sources, targets, atoms, scope.block, *rules))


def _atoms_of(part: Array | Atom) -> tuple[Atom, ...]:
    if isinstance(part, Atom):
        return (part,)
    return (part.pointer, part.offset, *part.shape, *part.strides)


def clear(*arrays: Array) -> None:
    for array in arrays:  # A further derivative may need what was there.
        fill(replace(array, is_read_only=False), number(0), overwrites=True)
