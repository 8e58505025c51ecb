"""The functions of `plait.ad`, when compiled code calls them. Each takes the interpreter first."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from plait import ad

from ... import _ir as code
from ..._ir import F64, ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined, Unreachable
from .._numpy import maps, memory
from .._numpy.elementwise import converted
from .._numpy.reductions import total
from .._numpy.shapes import moveaxis
from .._numpy.values import Array, Number, Numeric, constant, number
from . import builtins, sequences, trees
from .derivatives import Traced, enclosed, outside, shape_outside
from .objects import Bound, is_list, storable
from .statements import Statements

_SMALL = 256  # Elements.


def _traced(run: Statements, f: Any, argnums: Any, args: Any, kwargs: Any) -> Traced:
    args = [*map(storable, args)]
    wanted = (
        [*map(constant, sequences.unpacked(argnums))] if _is_many(argnums) else [constant(argnums)]
    )
    places = [at % len(args) for at in wanted if -len(args) <= at < len(args)]
    if not wanted or len(set(places)) != len(wanted):
        raise Declined("argnums does not name distinct arguments")
    was_in_gradient, run.is_in_gradient = run.is_in_gradient, True
    try:
        return Traced(lambda given: run.call(f, given, kwargs), args, places)
    finally:
        run.is_in_gradient = was_in_gradient


def _is_many(argnums: Any) -> bool:
    return not isinstance(argnums, int | Number)


def _like_arguments(traced: Traced, argnums: Any, leaves: Sequence[Numeric]) -> Any:
    found = trees.with_floats(traced.arguments, leaves)
    return found if _is_many(argnums) else found[0]


def _without_aux(result: Any, has_aux: Any) -> Any:
    return sequences.unpacked(result, 2)[0] if constant(has_aux) else result


def _check_default(backend: Any) -> None:
    if backend is not None:
        raise Declined("a derivative inside compiled code names its own backend")


def _value_and_grad(
    run: Statements, f: Any, argnums: Any, has_aux: Any, backend: Any, /, *args: Any, **kwargs: Any
) -> tuple[Any, Any]:
    _check_default(backend)
    traced = _traced(run, f, argnums, args, kwargs)
    if not isinstance(loss := _without_aux(traced.result, has_aux), Number):
        raise Declined("the result is not a real number")
    gradients = _like_arguments(traced, argnums, traced.reverse(lambda: loss))
    return trees.mapped(outside, traced.result), gradients


def _grad(run: Statements, f: Any, argnums: Any, has_aux: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, gradients = _value_and_grad(run, f, argnums, has_aux, *args, **kwargs)
    return (gradients, sequences.unpacked(result)[1]) if constant(has_aux) else gradients


def _jvp(run: Statements, f: Any, args: Any, tangents: Any, *, backend: Any = None) -> Any:
    _check_default(backend)
    args, seeds = tuple(sequences.unpacked(args)), []

    def take(leaf: Numeric, tangent: Any) -> None:
        if leaf.dtype.kind == "f":
            seeds.append(_own_tangent(leaf, tangent))

    trees.mapped(take, args, tuple(sequences.unpacked(tangents, len(args))))
    traced = _traced(run, f, tuple(range(len(args))), args, {})
    if traced.has_only_pullbacks:
        raise Declined("forward mode is not compiled through a solver or a call back into Python")
    found = traced.forward(seeds, trees.floats_in(traced.result))
    return trees.mapped(outside, traced.result), trees.with_floats(traced.result, found)


def _own_tangent(leaf: Numeric, tangent: Any) -> Numeric:
    given = number(0.0) if tangent is None else memory.numeric(tangent)
    if tangent is not None:
        if given.ndim != leaf.ndim:
            raise Declined("a tangent has another rank than its argument")
        for pair in zip(given.shape, leaf.shape, strict=True):
            code.check_equal(*pair)
    if leaf.ndim:
        return memory.filled(leaf.shape, leaf.dtype, given)
    return Number(code.copy(number(converted(given, leaf.dtype)).atom))


def _hvp(run: Statements, f: Any, x: Any, v: Any, *, backend: Any = None) -> Any:
    return _jvp(run, Bound("ad.grad", (f, 0, False, backend)), (x,), (v,))[1]


class _Batch:
    """A loop whose steps each fill their own part of some new arrays."""

    def __init__(self) -> None:
        self.scope, self._outputs = code.Scope(), list[Atom]()
        with self.step():
            self.index = code.natural()

    @contextmanager
    def step(self) -> Iterator[None]:
        with code.inside(self.scope):
            yield
            memory.settle()

    def output(self, shape: Sequence[Atom], dtype: code.DType) -> Array:
        array = memory.allocate(shape, dtype)
        self._outputs.append(array.pointer)
        return array

    def write(self, count: Atom) -> None:
        code.emit(ir.Loop(self.index, count, self.scope.block, outputs=tuple(self._outputs)))


def _jacobian(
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
    _check_default(backend)
    args, batch = tuple(map(storable, args)), _Batch()
    memory.settle()
    try:
        with batch.step():
            traced = _traced(run, f, argnums, args, kwargs)
    except Unreachable:
        batch.write(ONE)
        code.stop()
    value = _without_aux(traced.result, has_aux)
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
        _like_arguments(traced, argnums, [*map(_in_the_type_of, row, inputs)]) for row in rows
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
    return [_own_tangent(leaf, memory.loaded(part)) for part, leaf in parts]


def _block(lines: Array, start: Atom, seeded: Numeric, are_columns: bool) -> Array:
    """The part of some rows or columns that is for one leaf, with that leaf's axes."""
    own = seeded.shape, memory.contiguous(lines.pointer, seeded.shape).strides
    other = lines.shape[:-1], lines.strides[:-1]
    first, second = (other, own) if are_columns else (own, other)
    return lines.viewed([*first[0], *second[0]], [*first[1], *second[1]], start)


def _in_the_type_of(block: Array, leaf: Numeric) -> Numeric:
    found = memory.stored(converted(memory.loaded(block), leaf.dtype))
    return memory.strong(found, leaf.scalar_type) if isinstance(leaf, Number) else found


def _hessian(
    run: Statements, f: Any, argnums: Any, has_aux: Any, backend: Any, /, *args: Any, **kwargs: Any
) -> Any:
    slope = Bound("ad.grad", (f, argnums, has_aux, backend))
    return _jacobian(run, slope, argnums, has_aux, "forward", None, *args, **kwargs)


def _vmap(
    run: Statements, f: Any, in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any
) -> Any:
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
        batch = _Batch()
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


def _of_a_gradient(kind: str) -> Callable[..., Bound]:
    def make(
        run: Statements, f: Any, argnums: Any = 0, *, has_aux: Any = False, backend: Any = None
    ) -> Bound:
        return Bound(f"ad.{kind}", (f, argnums, has_aux, backend))

    return make


def _make_jacobian(
    run: Statements,
    f: Any,
    argnums: Any = 0,
    *,
    has_aux: Any = False,
    mode: Any = "auto",
    backend: Any = None,
) -> Bound:
    if mode not in ("auto", "forward", "reverse"):
        raise Declined("a Jacobian has an unknown mode")
    return Bound("ad.jacobian", (f, argnums, has_aux, mode, backend))


def _make_vmap(run: Statements, f: Any, in_axes: Any = 0, out_axes: Any = 0) -> Bound:
    return Bound("ad.vmap", (f, in_axes, out_axes))


# A string stands for a function that one of these has made. It is given its settings first.
builtins.BUILTINS.update(
    {
        ad.grad: _of_a_gradient("grad"),
        ad.value_and_grad: _of_a_gradient("value_and_grad"),
        ad.hessian: _of_a_gradient("hessian"),
        ad.jacobian: _make_jacobian,
        ad.vmap: _make_vmap,
        ad.jvp: _jvp,
        ad.hvp: _hvp,
        "ad.grad": _grad,
        "ad.value_and_grad": _value_and_grad,
        "ad.hessian": _hessian,
        "ad.jacobian": _jacobian,
        "ad.vmap": _vmap,
        "ad.jvp": _jvp,
        "ad.hvp": _hvp,
    }
)
