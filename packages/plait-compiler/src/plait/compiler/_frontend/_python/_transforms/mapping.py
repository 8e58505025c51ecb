"""`vmap`, as a loop over slices."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from .... import _ir as code
from ...._ir import Atom
from ...._ir import statements as ir
from ...._ir.declined import Declined, Unreachable
from ..._numpy import maps, memory
from ..._numpy.shapes import moveaxis
from ..._numpy.values import Array, Numeric, constant
from .. import sequences, trees
from ..objects import is_list, storable
from ..statements import Statements
from .batch import Batch
from .traced import enclosed, shape_outside

_SMALL = 256  # Elements.


class _Step:
    """One call of a function on slices, written into a loop of its own.

    Args:
        copies: Give it copies of small arrays, since only those can be carried on lanes.

    Attributes:
        lengths: That of each axis that is sliced.
    """

    def __init__(
        self, call: Callable[[list[Any]], Any], pairs: list[tuple[Any, Any]], *, copies: bool
    ) -> None:
        self.batch, self.lengths, self._copies = Batch(), list[Atom](), list[Atom]()

        def write() -> Any:
            given = [
                x if axis is None else trees.mapped(self._sliced, x, axis) for x, axis in pairs
            ]
            return call([*map(self._copied_if_small, given)] if copies else given)

        self.result = enclosed(self.batch.scope, write)

    def _sliced(self, leaf: Numeric, axis: Any) -> Numeric:
        if axis is None:
            return leaf
        if not (isinstance(leaf, Array) and leaf.ndim):
            raise Declined("vmap is to go along an axis of a number")
        rows = moveaxis(leaf, constant(axis), 0)
        self.lengths.append(rows.shape[0])
        return memory.loaded(rows.at(self.batch.index))

    def _copied_if_small(self, x: Any) -> Any:
        if not (isinstance(x, Array) and 1 < (code.product(x.shape).example or 0) <= _SMALL):
            return x
        copy = memory.copied(x)
        self._copies.append(copy.pointer)
        return copy

    def has_stale_copies(self) -> bool:
        """It writes to a copy, or to an array from outside that may be what was copied."""
        body = self.batch.scope.block
        written = ir.written_through([*_overwriting(body)])
        return bool(self._copies) and not written.isdisjoint([*ir.free_atoms(body), *self._copies])


def vmap(run: Statements, f: Any, in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    whole = map(storable, (*args, *kwargs.values()))
    is_each = isinstance(in_axes, tuple) or is_list(in_axes)
    axes = sequences.unpacked(in_axes, len(args)) if is_each else [in_axes] * len(args)
    pairs = [*zip(whole, [*axes, *[0] * len(kwargs)], strict=True)]

    def call(given: list[Any]) -> Any:
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        was_mapped, run.is_mapped = run.is_mapped, True
        try:
            return run.call(f, given[: len(args)], named)
        finally:
            run.is_mapped = was_mapped

    if (step := _Step(call, pairs, copies=True)).has_stale_copies():
        step = _Step(call, pairs, copies=False)
    if not step.lengths:
        raise Declined("vmap has no array to go along")
    batch, result, count = step.batch, step.result, functools.reduce(code.check_equal, step.lengths)
    code.check(count > 0)
    if result is Unreachable:
        batch.write(count)
        code.stop()

    def stacked(leaf: Numeric, axis: Any) -> Array:
        if axis is None:
            raise Declined("vmap is compiled only with an axis for each result")
        rows = batch.output([count, *shape_outside(leaf)], leaf.dtype)
        with batch.step():
            maps.fill(rows.at(batch.index), leaf)
        return moveaxis(rows, 0, constant(axis))

    found = trees.mapped(stacked, result, out_axes)
    batch.write(count)
    return found


def _overwriting(block: ir.Block) -> Iterator[ir.Statement]:
    """What changes an array that the program has seen, with the copies of pointers."""
    for statement in ir.walk(block):
        is_write = isinstance(statement, ir.Write) and statement.overwrites
        if is_write or isinstance(statement, ir.Assign | ir.Callback):
            yield statement
