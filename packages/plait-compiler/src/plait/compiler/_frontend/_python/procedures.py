"""A user's function as a subroutine, which can be called, differentiated and lent to Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ... import _ir as code
from ..._ir import F64, INT, ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined, Unreachable
from .._numpy import maps, memory
from .._numpy.elementwise import converted
from .._numpy.reductions import total
from .._numpy.values import Array, Number, Numeric, ScalarType, describe, number
from .heap import Changes
from .objects import plain

Slot = tuple[Atom, Atom]  # A number or a pointer that a subroutine reads, and how many it holds.


@dataclass(eq=False)
class Traced:
    """The typed form of one call of a function. Each use makes a procedure from it.

    Attributes:
        arguments: The variables that stand for its arguments in ``body``.
        outer: The other floats, and the other arrays, that it reads.
        leaves: If those of them that need a gradient are a further argument, each with its offset.
    """

    body: ir.Block
    arguments: list[Slot]
    result: Numeric
    outer: list[Slot]
    leaves: list[tuple[Slot, Atom]] | None = None
    _procedures: dict[tuple[int, ...], ir.Procedure] = field(default_factory=dict)
    description = "a function"

    def with_leaves(self, leaves: list[tuple[Slot, Atom]]) -> Traced:
        return replace(self, leaves=leaves, _procedures={})

    @property
    def free_atoms(self) -> list[Atom]:
        own = {atom for atom, _ in self.arguments}
        sizes = [size for _, size in (*self.arguments, *self.outer)]
        return [atom for atom in (*ir.free_atoms(self.body), *sizes) if atom not in own]

    def value(self, *args: Any) -> Numeric:
        result = self.blank()
        code.emit(self.call(self.laid_out(args), result))
        return self.loaded(result)

    def pull(self, argnums: tuple[int, ...], cotangent: Any, *args: Any) -> tuple[Numeric, ...]:
        given = self.laid_out(args)
        with code.untracked():
            seed = _dense(cotangent, self.arguments[-1][1])
            found = {at: memory.filled(given[at].shape, F64) for at in argnums}
        code.emit(self.call(given, seed, found))
        return tuple(self.loaded(found[at], at) for at in argnums)

    def blank(self, at: int = -1) -> Array:
        """Memory for an argument, or for the result."""
        return memory.allocate([self.arguments[at][1]], F64)

    def loaded(self, vector: Array, at: int = -1) -> Numeric:
        if at == len(self.arguments) or self.arguments[at][0].is_pointer:
            return vector
        with code.untracked():
            return number(vector.at(ZERO))

    def laid_out(self, args: Sequence[Any]) -> list[Array]:
        sizes = [size for _, size in self.arguments]
        sizes += [] if self.leaves is None else [args[-1].shape[0]]
        with code.untracked():
            return [_dense(arg, size) for arg, size in zip(args, sizes, strict=True)]

    def call(
        self, args: list[Array], last: Array, cotangents: dict[int, Array] | None = None
    ) -> ir.Call:
        """Without ``cotangents`` to add to, ``last`` takes the result. With them it is the seed."""
        memory.settle()
        cotangents = cotangents or {}
        key = tuple(cotangents)
        if key not in self._procedures:
            self._procedures[key] = self._procedure(key)
        views = []
        for at, _, offset in self._slots():
            for array in (args[at], *([cotangents[at]] if at in cotangents else [])):
                views.append(ir.View(array.pointer, array.offset + offset))
        writes = [array.pointer for array in cotangents.values() or [last]]
        return calling(self._procedures[key], [*views, ir.View(last.pointer, last.offset)], writes)

    def _slots(self) -> Iterator[tuple[int, Slot, Atom]]:
        """Yield each with the argument that holds it, and its offset there."""
        yield from ((at, slot, ZERO) for at, slot in enumerate(self.arguments))
        yield from ((len(self.arguments), slot, offset) for slot, offset in self.leaves or ())

    def _procedure(self, argnums: tuple[int, ...]) -> ir.Procedure:
        arrays, start = [], ir.Block()
        for at, (atom, size), _ in self._slots():
            pointer = atom if atom.is_pointer else Atom(F64, is_pointer=True)
            start += [] if atom.is_pointer else [ir.Read(atom, ir.View(pointer, ZERO), True)]
            gradient = pointer.derivative() if at in argnums else None
            arrays.append(ir.Input(pointer, (size,), at in argnums, gradient))
        formals = [atom for x in arrays for atom in (x.atom, x.gradient) if atom is not None]
        last, loss = Atom(F64, is_pointer=True), None
        with code.Builder() as end:
            out = memory.contiguous(last, self.result.shape)
            if argnums:
                loss = number(total(self.result * memory.loaded(out))).atom
            else:
                maps.fill(out, self.result)
        others = [ir.Input(a, (n,)) for a, n in self.outer if a.is_pointer and a not in formals]
        name, body = "pullback" if argnums else "function", [*start, *self.body, *end]
        return procedure(name, body, [*formals, last], [*arrays, *others], loss)


def procedure(
    name: str,
    body: ir.Block,
    formals: list[Atom],
    arrays: Sequence[ir.Input] = (),
    loss: Atom | None = None,
) -> ir.Procedure:
    """After the ``formals``, its parameters are whatever else its body reads."""
    used = [*ir.free_atoms(body), *[atom for array in arrays for atom in array.atoms()]]
    parameters = dict.fromkeys([*formals, *[atom for atom in used if atom.value is None]])
    return ir.Procedure(name, [*parameters], body, [*arrays], loss)


def calling(callee: ir.Procedure, args: Sequence[Any], writes: Sequence[Atom]) -> ir.Call:
    """A call that gives the first parameters. The others are the caller's own variables."""
    return ir.Call(callee, (*args, *callee.parameters[len(args) :]), tuple(writes))


def trace(call: Callable[[list[Numeric]], Any], like: Sequence[Any]) -> Traced:
    examples = [memory.stored(memory.numeric(plain(x))) for x in like]
    if any(x.ndim > 1 or x.dtype != F64 for x in examples):
        raise Declined("a solver's function is compiled only for numbers and vectors of float64")
    memory.settle()
    changes = Changes()
    with _on_its_own() as scope, changes.applied():
        args = [*map(_parameter, examples)]
        try:
            result = _like(call(args), args[-1])
        except Unreachable:
            raise Declined("a solver's function always raises an error") from None
        memory.settle()
    own = [(x.pointer, x.shape[0]) if isinstance(x, Array) else (number(x).atom, ONE) for x in args]
    body = scope.block
    if changes.places or _has_effects(body):
        raise Declined("a solver's function has a side effect, or calls back into Python")
    read = [*ir.free_atoms(body), *([result.atom] if isinstance(result, Number) else [])]
    made = ir.defined_in(body) | {atom for atom, _ in own}
    outer = [
        (atom, code.op("extent", atom, dtype=INT) if atom.is_pointer else ONE)
        for atom in dict.fromkeys(read)
        if atom.dtype.kind == "f" and atom.value is None and atom not in made
    ]
    return Traced(body, own, result, outer)


@contextmanager
def _on_its_own() -> Iterator[code.Scope]:
    """A block that reuses no result from outside, so that it follows any change to its leaves."""
    state = code.builder()
    known, was_tracking = [scope.known for scope in state.scopes], state.is_tracking
    for scope in state.scopes:
        scope.known = {}
    state.is_tracking = True
    try:
        with code.inside() as scope:
            yield scope
    finally:
        state.is_tracking = was_tracking
        for scope, before in zip(state.scopes, known, strict=True):
            scope.known = before


def _parameter(like: Numeric) -> Numeric:
    if isinstance(like, Number):  # A solver may pass Python's floats as well as NumPy's.
        is_python = like.scalar_type is ScalarType.PYTHON
        return Number(code.variable(F64), ScalarType.PYTHON if is_python else ScalarType.EITHER)
    return memory.contiguous(code.variable(F64, is_pointer=True), like.shape, has_c_order=True)


def _like(result: Any, argument: Numeric) -> Numeric:
    """A function's result, as the block's own number or vector of the argument's size."""
    result = memory.numeric(plain(result))
    if result.ndim > argument.ndim:
        raise Declined(f"a solver's function gives {describe(result)}")
    if not argument.ndim:
        return number(converted(number(result), F64))
    code.check_equal(result.shape[0] if result.ndim else ONE, argument.shape[0])
    return memory.filled(argument.shape, F64, converted(result, F64))


def _has_effects(body: ir.Block) -> bool:
    """Tell a call of Python, or a write through a pointer that may come from outside."""
    calls_python = any(isinstance(s, ir.Callback | ir.Export) for s in ir.walk(body))
    return calls_python or not ir.written_through(body).isdisjoint(ir.free_atoms(body))


def _dense(value: Any, size: Atom) -> Array:
    """A number or a vector, as so many float64 numbers in a row."""
    value = memory.stored(memory.numeric(value))
    if value.ndim:
        code.check_equal(value.shape[0], size)
    if isinstance(value, Array) and value.strides == (ONE,) and value.dtype == F64:
        return value
    return memory.filled([size], F64, converted(value, F64))
