"""Jacobians and Hessians, as a loop over their rows or columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from .... import _ir as code
from ...._ir import F64, ONE, ZERO, Atom
from ...._ir.declined import Declined, Unreachable
from ..._numpy import maps, memory
from ..._numpy.elementwise import converted
from ..._numpy.reductions import total
from ..._numpy.shapes import moveaxis
from ..._numpy.values import Array, Number, Numeric, constant
from .. import sequences, trees
from ..objects import Bound, storable
from ..statements import Statements
from .batch import Batch
from .gradients import check_default, like_arguments, own_tangent, trace, without_aux
from .traced import shape_outside


def jacobian(
    run: Statements,
    f: Any,
    argnums: Any,
    has_aux: Any,
    mode: Any,
    backend: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Each step calls ``f`` for one row or column. Batching then shares what the steps repeat."""
    check_default(backend)
    args, batch = tuple(map(storable, args)), Batch()
    memory.settle()
    try:
        with batch.step():
            traced = trace(run, f, argnums, args, kwargs)
    except Unreachable:
        batch.write(ONE)
        code.stop()
    value = without_aux(traced.result, has_aux)
    inputs, outputs = traced.sources, trees.floats_in(value)
    if traced.has_effects or not outputs:
        raise Declined("a Jacobian is compiled only for a function with no side effect")
    sizes = [
        sum((code.product(shape_outside(x)) for x in side), ZERO) for side in (inputs, outputs)
    ]
    has_few_inputs = (sizes[0].example or 1) <= (sizes[1].example or math.inf)
    is_forward = not traced.has_only_pullbacks and (
        mode == "forward" or (mode == "auto" and has_few_inputs)
    )
    seeded, others = (inputs, outputs) if is_forward else (outputs, inputs)
    count = sizes[not is_forward]
    code.check(count > 0)
    # The steps lie along the last axis, where neighbouring ones can be written as a vector.
    lines = [batch.output([*x.shape, count], x.dtype) for x in others]
    aux = sequences.unpacked(traced.result)[1] if constant(has_aux) else None
    kept = trees.mapped(lambda x: batch.output([*shape_outside(x), count], x.dtype), aux)
    with batch.step():
        seeds = _unit_vector(seeded, count, batch.index)
        if is_forward:
            found = traced.forward(seeds, outputs)
        else:
            terms = zip(outputs, seeds, strict=True)
            found = traced.reverse(lambda: sum(converted(total(x * w), F64) for x, w in terms))
        for line, part in zip(lines, found, strict=True):
            maps.fill(moveaxis(line, -1, 0).at(batch.index), part)
        trees.mapped(lambda x, to: maps.fill(moveaxis(to, -1, 0).at(batch.index), x), aux, kept)
    batch.write(count)
    blocks = [
        [_block(line, start, x, is_forward) for line in lines] for start, x in _starts(seeded)
    ]
    rows = [*zip(*blocks, strict=True)] if is_forward else blocks
    matrices = [
        like_arguments(traced, argnums, [*map(_in_the_type_of, row, inputs)]) for row in rows
    ]
    whole = trees.with_floats(value, matrices)
    first = trees.mapped(lambda x, to: _in_the_type_of(moveaxis(to, -1, 0).at(ZERO), x), aux, kept)
    return (whole, first) if constant(has_aux) else whole


def _starts(leaves: Sequence[Numeric]) -> Iterator[tuple[Atom, Numeric]]:
    """Each leaf, with its place among all their elements."""
    start = ZERO
    for leaf in leaves:
        yield start, leaf
        start += code.product(leaf.shape)


def _unit_vector(leaves: Sequence[Numeric], count: Atom, index: Atom) -> list[Numeric]:
    flat = memory.filled([count], leaves[0].dtype)
    code.write(flat.element(index), code.const(1, flat.dtype), overwrites=True)
    if len(leaves) == 1 and leaves[0].ndim:
        return [memory.contiguous(flat.pointer, leaves[0].shape)]
    parts = [(_block(flat, start, leaf, True), leaf) for start, leaf in _starts(leaves)]
    return [own_tangent(leaf, memory.loaded(part)) for part, leaf in parts]


def _block(lines: Array, start: Atom, seeded: Numeric, are_columns: bool) -> Array:
    """The part of some rows or columns that is for one leaf, with that leaf's axes."""
    own = seeded.shape, memory.contiguous(lines.pointer, seeded.shape).strides
    other = lines.shape[:-1], lines.strides[:-1]
    first, second = (other, own) if are_columns else (own, other)
    return lines.viewed([*first[0], *second[0]], [*first[1], *second[1]], start)


def _in_the_type_of(block: Array, leaf: Numeric) -> Numeric:
    found = memory.stored(converted(memory.loaded(block), leaf.dtype))
    return memory.strong(found, leaf.scalar_type) if isinstance(leaf, Number) else found


def hessian(
    run: Statements, f: Any, argnums: Any, has_aux: Any, backend: Any, /, *args: Any, **kwargs: Any
) -> Any:
    slope = Bound("ad.grad", (f, argnums, has_aux, backend))
    return jacobian(run, slope, argnums, has_aux, "forward", None, *args, **kwargs)
