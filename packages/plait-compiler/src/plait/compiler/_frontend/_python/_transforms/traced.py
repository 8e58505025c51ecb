"""A derivative that the program itself takes, as an `ir.Derivative` around the function's code."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .... import _ir as code
from ...._ir import FALSE, ZERO, Atom
from ...._ir import statements as ir
from ...._ir.declined import Declined, Unreachable
from ..._numpy import memory
from ..._numpy.values import Array, Number, Numeric, may_be_boxed, number
from .. import trees
from ..heap import Changes
from ..inputs import Inputs


def enclosed(scope: code.Scope, write: Callable[[], Any]) -> Any:
    """Write a call into a block of its own, and give a copy of its result."""
    memory.settle()
    changes = Changes()
    with changes.applied(), code.inside(scope):
        try:
            result = trees.mapped(_own_copy, write())
        except Unreachable:
            if scope.block[-1].status is not ir.Status.UNTYPED:  # type: ignore[attr-defined]
                raise Declined("a function that is transformed always raises an error") from None
            result = Unreachable
        memory.settle()
    if changes.places:
        raise Declined("a function that is transformed changes a variable or an object outside it")
    return result


def _own_copy(leaf: Numeric) -> Numeric:
    """It has been checked to hold floats, and the flag that says so does not outlast the block."""
    return replace(memory.copied(leaf) if leaf.ndim else number(leaf), is_int=FALSE)


def outside(leaf: Numeric) -> Numeric:
    """A value that an `enclosed` block has made, for use after it."""
    if isinstance(leaf, Number):
        return leaf if leaf.atom.value is not None else replace(leaf, atom=code.copy(leaf.atom))
    assert isinstance(leaf, Array)
    return memory.contiguous(code.copy(leaf.pointer), shape_outside(leaf))


def shape_outside(leaf: Numeric) -> tuple[Atom, ...]:
    if any(size.depth > code.depth() for size in leaf.shape):
        raise Declined("the shape of a result depends on what a transformed function computes")
    return leaf.shape


class Traced:
    """One call of a function, on sources: its own versions of the differentiated leaves.

    Attributes:
        result: What it returned, as it is inside its block.
    """

    def __init__(
        self, call: Callable[[list[Any]], Any], args: Sequence[Any], argnums: Sequence[int]
    ) -> None:
        if not code.builder().is_tracking:
            raise Declined("a derivative is taken inside a primitive")
        self.arguments = tuple(args[at] for at in argnums)
        self._shared: list[tuple[ir.Assign, Atom]] = []
        self.sources = [*map(self._source, trees.floats_in(self.arguments))]
        given, self._scope = [*args], code.Scope()
        rebuilt = trees.with_floats(self.arguments, self.sources, keeps_rest=True)
        for at, tree in zip(argnums, rebuilt, strict=True):
            given[at] = tree
        self.result = enclosed(self._scope, lambda: call(given))
        if self.result is Unreachable:  # It stops to learn the type of a callback's result.
            code.emit(ir.If(code.TRUE, self._scope.block))
            code.stop()
        self._share_what_is_only_read()

    def _source(self, leaf: Numeric) -> Numeric:
        if not leaf.ndim:
            return replace(x := number(leaf), atom=code.copy(x.atom), pin=None)
        assert isinstance(leaf, Array)
        copy = memory.copied(leaf)
        source = replace(copy, pointer=code.copy(copy.pointer))
        if leaf.offset is ZERO and leaf.is_contiguous:
            self._shared.append((code.builder().scopes[-1].block[-1], leaf.pointer))  # type: ignore[arg-type]
        return source

    def _share_what_is_only_read(self) -> None:
        written = ir.written_through(self._scope.block)
        for naming, original in self._shared:
            if naming.target not in written:
                naming.args = (original,)

    @property
    def has_only_pullbacks(self) -> bool:
        """It calls back a rule or a solver, whose derivatives are known only in reverse."""
        steps = [*ir.walk(self._scope.block)]
        inner = [s for x in steps if isinstance(x, ir.Operation) for s in ir.walk(x.body)]
        has_kernel = any(isinstance(s, ir.Allocate) and s.address is not None for s in steps)
        has_callback = any(isinstance(s, ir.Callback) for s in inner)
        return has_kernel or has_callback or any(map(ir.procedure_of, steps))

    @property
    def has_effects(self) -> bool:
        """It prints, logs, warns, or calls back a third party's rule, which may do anything."""
        return any(isinstance(s, ir.Callback) and s.is_effect for s in ir.walk(self._scope.block))

    def forward(self, tangents: Sequence[Numeric], outputs: Sequence[Numeric]) -> list[Numeric]:
        """From a tangent for each source, which this may change, to that of each output."""
        found = [_blank(x) for x in outputs]
        self._write(
            True, zip(self.sources, tangents, strict=True), zip(outputs, found, strict=True)
        )
        return [memory.copied(x) if x.ndim else x for x in found]

    def reverse(self, loss: Callable[[], Any]) -> list[Numeric]:
        """Give the gradient in each source of a number, which ``loss`` writes from the result."""
        with code.inside(self._scope):
            total = number(loss())
        found = [memory.filled(x.shape, x.dtype) if x.ndim else _blank(x) for x in self.sources]
        self._write(False, zip(self.sources, found, strict=True), [(total, number(1.0))])
        return found

    def _write(self, is_forward: bool, sources: Any, results: Any) -> None:
        given, found = (tuple((_atom_of(a), _atom_of(b)) for a, b in x) for x in (sources, results))
        code.emit(ir.Derivative(self._scope.block, given, found, is_forward, code.builder().line))


def check_untied(inputs: Inputs, tree: Any, *, inputs_may_overlap: bool = False) -> None:
    """An array that a tree holds twice has one gradient, so that is declined."""
    leaves = trees.floats_in(tree)
    if not leaves:
        raise Declined("an argument has nothing to differentiate")
    inputs.keep_untied({*map(_atom_of, leaves)})
    guarded = {x.input.atom for x in inputs.fetched} if inputs_may_overlap else set()
    for a, b in itertools.combinations(leaves, 2):
        if _are_one(a, b):
            raise Declined("an argument that is differentiated holds one array twice")
        first, second = _atom_of(a), _atom_of(b)
        if first in guarded and second in guarded:
            continue
        is_alike = (a.ndim, a.dtype) == (b.ndim, b.dtype)
        if is_alike and first.is_pointer and second.is_pointer and first is not second:
            code.check(code.op("not_equal", first, second))


def _are_one(a: Numeric, b: Numeric) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return (a.element(), a.shape, a.strides) == (b.element(), b.shape, b.strides)
    return may_be_boxed(a) and may_be_boxed(b) and _atom_of(a) is _atom_of(b)


def _blank(like: Numeric) -> Numeric:
    """A variable that a `Derivative` is to define."""
    if isinstance(like, Number):
        return Number(code.variable(like.dtype), like.scalar_type)
    return memory.contiguous(code.variable(like.dtype, is_pointer=True), shape_outside(like))


def _atom_of(leaf: Numeric) -> Atom:
    return leaf.pointer if isinstance(leaf, Array) else number(leaf).atom
