"""`vmap`, as a loop over slices."""

import functools
from collections.abc import Iterator
from typing import Any

from .... import _ir as code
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


def vmap(run: Statements, f: Any, in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    whole = tuple(map(storable, (*args, *kwargs.values())))
    is_each = isinstance(in_axes, tuple) or is_list(in_axes)
    axes = sequences.unpacked(in_axes, len(args)) if is_each else [in_axes] * len(args)
    axes, lengths = [*axes, *[0] * len(kwargs)], []

    def own(x: Any) -> Any:
        """A loop can carry a small array on lanes only if it starts as a copy."""
        is_small = isinstance(x, Array) and 1 < (code.product(x.shape).example or 0) <= _SMALL
        if not (is_small and copies is not None):
            return x
        copies.append(copy := memory.copied(x))
        return copy

    def sliced(leaf: Numeric, axis: Any) -> Numeric:
        if axis is None:
            return leaf
        if not (isinstance(leaf, Array) and leaf.ndim):
            raise Declined("vmap is to go along an axis of a number")
        rows = moveaxis(leaf, constant(axis), 0)
        lengths.append(rows.shape[0])
        return memory.loaded(rows.at(batch.index))

    def call() -> Any:
        pairs = zip(whole, axes, strict=True)
        given = [own(x if axis is None else trees.mapped(sliced, x, axis)) for x, axis in pairs]
        return run.call(f, given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True)))

    copies: list[Array] | None
    for copies in ([], None):
        batch = Batch()
        lengths.clear()
        result, body = enclosed(batch.scope, call), batch.scope.block
        seen = [*ir.free_atoms(body), *[copy.pointer for copy in copies or ()]]
        if not copies or ir.written_through([*_overwriting(body)]).isdisjoint(seen):
            break
    if not lengths:
        raise Declined("vmap has no array to go along")
    count = functools.reduce(code.check_equal, lengths)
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
