"""What a part gives, and what it has changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir.declined import Declined
from .._complex.values import from_pairs, interleaved, is_complex, lifted
from .._numpy import memory
from .._numpy.values import Array, Number, Numeric, ScalarType, describe, may_be_boxed
from .._python.heap import MISSING, OUTSIDE, Mutable, Origin, Stale
from .._python.inputs import Fetched
from .._python.objects import Container, Outside, Rows, Table, is_instance
from ..results import Cell, Results, node_text
from .inputs import Held, PartInputs

# The words at the start of a part's results: the last step that was noted, and two for `Pause`.
STEP_WORD, PAUSE_WORD, _RESERVED = 0, 1, "qqq"
_OUTLINES = (tuple, Container, Table, Cell, float, int, str, np.generic, np.dtype, type(None))


@dataclass(eq=False)
class Output:
    """A number, an array or a list of numbers that a part gives.

    Attributes:
        text: Python that reads it from the results.
        sources: The places of the inputs whose derivatives reach it.
        place: If it may share memory, Python for its address, offset and strides.
        halves: For a complex array, whose value is a copy in pairs, the real and imaginary parts.
    """

    value: Numeric
    text: str
    sources: frozenset[int] = frozenset()
    place: str = ""
    is_list: bool = False
    halves: tuple[Array, ...] = ()


class PartResults(Results):
    """Exports each number and array apart, for Python that finds them in a list named ``o``.

    Attributes:
        objects: The variables of the caller's objects. It finds those in a list named ``x``.
    """

    def __init__(self, inputs: PartInputs) -> None:
        super().__init__(inputs)
        self._held = inputs.held
        self.objects: list[str] = []
        self.has_changes = False
        self.layout = _RESERVED
        self.outputs: list[Output] = []
        self._origins: set[Origin] = set()
        self._places: dict[int, tuple[Any, str]] = {}

    def result(self, value: Any) -> str:
        """Python for a value, and for a list of each changed object with what it is to be given."""
        self.objects = [held.name for held in self._held.values()]
        self._origins.update(*[getattr(held.value, "origins", ()) for held in self._held.values()])
        changes = [
            f"(x[{at}], {self._change_of(held)}), "
            for at, held in enumerate(self._held.values())
            if isinstance(held.value, Mutable) and (held.value.version or type(held.value) is Stale)
        ]
        self.has_changes = bool(changes)
        return f"{self.tree(value)}, [{''.join(changes)}]"

    def _change_of(self, held: Held) -> str:
        """All the items of a list, or a dict of the items or attributes that are assigned."""
        value, before = held.value, held.before
        if not isinstance(value, Container) or value.cls is list:
            return self.tree(value.contents())
        if [*value.items][: len(before)] != [*before]:
            raise Declined("an item is taken out of a dict that was made before this part")
        new = {key: x for key, x in value.items.items() if x is not before.get(key, MISSING)}
        return node_text(self._constant, dict, [*new], [*map(self.tree, new.values())])

    def tree(self, value: Any) -> str:
        for at, held in enumerate(self._held.values()):
            if held.value is value:
                return f"x[{at}]"
        if isinstance(value, Outside):
            self.objects.append(value.name)
            return f"x[{len(self.objects) - 1}]"
        if isinstance(value, Container | Rows | Table):
            if value.origins & (OUTSIDE | self._origins):
                raise Declined(f"{describe(value)} that has another name is used after this part")
            self._origins |= value.origins
        if is_instance(value) and value.cls.__new__ is object.__new__:
            items = value.items
            return node_text(self._constant, value.cls, [*items], [*map(self.tree, items.values())])
        if isinstance(value := memory.stored(value), _OUTLINES) and not is_complex(value):
            return super().tree(value)
        if id(value) not in self._places:
            self.outputs.append(self._output(value))
            self._places[id(value)] = value, f"o[{len(self.outputs) - 1}]"
        return self._places[id(value)][1]

    def final(self, written: Fetched) -> int:
        """Export what an input holds in the end, and give the place of that output."""
        whole = memory.contiguous(written.input.atom, written.input.shape)
        self.outputs.append(Output(whole, self.array(whole)))
        return len(self.outputs) - 1

    def place_of(self, array: Array) -> str:
        words = [self.word(atom) for atom in (array.pointer, array.offset, *array.strides)]
        return f"({', '.join(words)})"

    def _output(self, value: Any) -> Output:
        match value:
            case Number() if not may_be_boxed(value):
                text = self.number(value, word := self.word(value.atom))
                if value.is_int is not code.FALSE:
                    text = (
                        f"({self._constant(int)}({word}) if {self.word(value.is_int)} else {text})"
                    )
                return Output(value, text)
            case _ if is_complex(value) and not may_be_boxed((z := lifted(value).in_memory()).real):
                halves = tuple(half for half in z.parts if isinstance(half, Array))
                scalar_type = getattr(z.real, "scalar_type", ScalarType.BOXED)
                if all(half.ndim and not half.is_read_only for half in halves):
                    given = f"{self.array(pairs := interleaved(z))}, {self._constant(scalar_type)}"
                    text = f"{self._constant(from_pairs)}({given}){'.copy()' if z.ndim else ''}"
                    return Output(pairs, text, halves=halves)
            case Array(is_read_only=False) if value.ndim:
                code.check(~value.is_int)
                return Output(value, self.array(value))
            case Rows(buffer, length, scalar_type, int_flags=None) if buffer.ndim == 1:
                if not scalar_type.may_be_boxed:
                    text = self.array(rows := buffer.part(code.ZERO, length))
                    is_python = scalar_type is ScalarType.PYTHON
                    return Output(
                        rows, f"{text}.tolist()" if is_python else f"[*{text}]", is_list=True
                    )
        what = "an array of rank 0" if isinstance(value, Number) else describe(value)
        raise Declined(f"{what} is used after this part, which cannot hand it on as it is")
