"""The helpers of native forms that are written once for each type of call, and not inlined.

A loop is written again until its types settle, so inlining a nest of long ones takes seconds.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ... import _ir as code
from ..._ir import Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._numpy import maps, memory
from .._numpy.values import Array, Number, number
from . import loops
from .objects import Bound, new_tuple
from .procedures import calling, procedure


class _Written(NamedTuple):
    """A procedure that takes the variables in its arguments, and then memory for each result."""

    callee: ir.Procedure
    results: Any
    writes: list[int]


class Subroutines:
    """Those of one program."""

    def __init__(self) -> None:
        self._written: dict[Hashable, _Written] = {}

    def call(self, f: Any, args: Sequence[Any], inline: Callable[[Any], Any]) -> Any:
        """Write a call. ``inline`` writes the body for other arguments of the same types."""
        memory.settle()
        formals = _Formals()
        parameters = formals.of(tuple(args))
        key, given = (f, formals.outline(parameters)), [*formals.given.values()]
        if key not in self._written:
            self._written[key] = _write(f.__name__, parameters, [*formals.given], inline)
        callee, results, writes = self._written[key]
        actual = dict(zip(callee.parameters, given, strict=False))
        outputs = [
            memory.allocate([actual.get(size, size) for size in x.shape], x.dtype)
            for x in _leaves(results)
        ]
        pointers = [output.pointer for output in outputs]
        code.emit(calling(callee, [*given, *pointers], [*[given[at] for at in writes], *pointers]))
        pairs = zip(outputs, _leaves(results), strict=True)
        found = [x if x.ndim else memory.strong(memory.loaded(x), y.scalar_type) for x, y in pairs]
        return tuple(found) if isinstance(results, tuple) else next(iter(found), None)


def _write(name: str, args: Any, formals: list[Atom], inline: Callable[[Any], Any]) -> _Written:
    line = code.builder().line
    with code.Builder() as body, code.untracked(), loops.afresh():
        code.builder().line = line
        results = inline(args)
        pointers = [Atom(x.dtype, is_pointer=True) for x in _leaves(results)]
        for pointer, result in zip(pointers, _leaves(results), strict=True):
            maps.fill(memory.contiguous(pointer, result.shape), result)
        memory.settle()
    made = ir.defined_in(body)
    if any(size in made for result in _leaves(results) for size in result.shape):
        raise Declined(f"the size of what {name} gives is not among its arguments")
    written = ir.written_through(body)
    writes = [at for at, formal in enumerate(formals) if formal in written]
    return _Written(procedure(name, body, [*formals, *pointers]), results, writes)


def _leaves(results: Any) -> list[Any]:
    items = () if results is None else results if isinstance(results, tuple) else (results,)
    return [*map(memory.numeric, items)]


class _Formals:
    """The parameters for one call. Only constant sizes and strides are part of a type.

    Attributes:
        given: What the caller has for each.
    """

    def __init__(self) -> None:
        self.given: dict[Atom, Atom] = {}
        self._shared: dict[Atom, Atom] = {}

    def _new(self, atom: Atom) -> Atom:
        self.given[formal := Atom(atom.dtype, is_pointer=atom.is_pointer)] = atom
        return formal

    def _same(self, atom: Atom) -> Atom:
        """One parameter for all the uses of a pointer or a size, so that they are seen to agree."""
        if (atom := code.representative(atom)).value is None and atom not in self._shared:
            self._shared[atom] = self._new(atom)
        return self._shared.get(atom, atom)

    def of(self, value: Any) -> Any:
        match value := memory.stored(value):
            case Number() | int() | float():
                return Number(self._new(number(value).atom))
            case Array(pointer, offset, shape, strides):
                sizes, steps = (tuple(map(self._same, x)) for x in (shape, strides))
                return Array(self._same(pointer), self._new(offset), sizes, steps)
            case tuple():
                return new_tuple(type(value), map(self.of, value))
            case Bound():
                return replace(value, args=self.of(value.args))
        return value

    def outline(self, value: Any) -> Hashable:
        """All that the code depends on, in which a parameter is known by its place."""
        match value:
            case Number():
                return value.dtype
            case Array(pointer, _, shape, strides):
                places = [*self.given]
                atoms = (pointer, *shape, *strides)
                return value.dtype, *[places.index(x) if x.value is None else x for x in atoms]
            case tuple():
                return type(value), *map(self.outline, value)
            case Bound():
                return value.function, self.outline(value.args)
        return value  # type: ignore[no-any-return]
