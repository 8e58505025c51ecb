"""What crosses into and out of a part: a call that an engine makes in the middle of its own work.

The engine knows by identity which values need gradients, and goes on to use the results. So a part
says which object each input came from, and which results share memory with something else.
"""

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _ir as code
from .._ir import statements as ir
from .._ir.declined import Declined, Position
from ._complex.values import Complex, from_pairs, interleaved, is_complex, lifted
from ._numpy import memory
from ._numpy.values import Array, Number, Numeric, ScalarType, describe, lowers, may_be_boxed
from ._python.callbacks import Callbacks
from ._python.calls import Interpreter
from ._python.effects import may_be_error
from ._python.heap import OUTSIDE, Origin
from ._python.inputs import Fetched, Inputs
from ._python.objects import Container, Outside, Rows, Table
from ._python.sequences import counted
from .results import Cell, Results

# The words at the start of a part's results: the last step that was noted, and two for `Pause`.
STEP_WORD, PAUSE_WORD, _RESERVED = 0, 1, "qqq"
_OUTLINES = (tuple, Container, Table, Cell, float, int, str, np.generic, np.dtype, type(None))


def note_step(step: int) -> None:
    """In a part, note a loop's progress, which the part reports if it has to stop."""


@lowers(note_step)
def _note_step(step: Any) -> None:
    code.emit(ir.Export(STEP_WORD, memory.size_from(step)))


def may_raise_float_errors() -> bool:
    """Tell whether NumPy would now raise where it makes an infinity or a NaN."""
    return "raise" in np.geterr().values() or may_be_error(RuntimeWarning)


class Unwritten(ast.stmt):
    """In a part, takes the place of a statement at which machine code is to stop."""


class PartInterpreter(Interpreter):
    """Stops at the given statements, and says which ones lead to anything that it declines."""

    def __init__(self, inputs: Inputs, callbacks: Callbacks, stops: Collection[Position]) -> None:
        super().__init__(inputs, callbacks)
        self._stops = stops

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        position = self.frame.filename, node.lineno, node.col_offset
        if position in self._stops:
            return super().visit(ast.copy_location(Unwritten(), node))
        try:
            return super().visit(node)
        except Declined as declined:
            declined.statements.append(position)
            raise

    def visit_Unwritten(self, node: ast.stmt) -> None:
        code.stop()


class PartInputs(Inputs):
    """Inputs that train if they are active now, wherever they are found.

    Attributes:
        sources: For each input, the variable of the number, array or list that it comes from.
        lists: The variables of all the lists that are read.
        separated: The marks against writing to the halves of complex arrays, which are copies.
    """

    def __init__(
        self, is_active: Callable[[Any], bool], rebound: Collection[str], *, pins_settings: bool
    ) -> None:
        super().__init__({}, pins_settings=pins_settings)
        self._is_active, self._rebound = is_active, rebound
        self._whole: Outside | None = None  # A list or complex value that is being loaded as reals.
        self.separated: list[ir.Freeze] = []
        self.sources: list[str] = []
        self.lists: list[str] = []

    def variable(self, function: Outside, name: str) -> Any:
        if name in self._rebound and name in function.example.__code__.co_freevars:
            raise Declined(f"`{name}` changes, and a closure that was made earlier reads it")
        return super().variable(function, name)

    def _classify(self, found: Outside) -> Any:
        example, path = found.example, None
        source = (self._whole or found).example
        is_number = isinstance(example, float | complex | np.inexact | np.ndarray)
        if is_number and any(map(self._is_active, source if type(source) is list else [source])):
            path = (found.name,)
            self.leaves[path] = path
        if type(example) is range:
            self.refuse_if(f"type({found.name}) is not {self.constant(range)}")
            return counted(*[self.member(found, bound) for bound in ("start", "stop", "step")])
        if type(example) is list:
            self.lists.append(found.name)
        return super()._classify(replace(found, path=path))

    @contextmanager
    def _converting(self, found: Outside) -> Iterator[None]:
        self._whole = found
        try:
            yield
        finally:
            self._whole = None

    def _rows(self, found: Outside) -> Rows | None:
        with self._converting(found):
            return super()._rows(found)

    def _complex(self, found: Outside) -> Complex:
        block = code.builder().scopes[0].block
        start = len(block)
        with self._converting(found):
            value = super()._complex(found)
        if not value.ndim and isinstance(found.example, np.ndarray):
            raise Declined("a complex array of rank 0 is read that was made before this part")
        for half in value.parts if value.ndim else ():
            memory.freeze(
                memory.in_memory(half), "a complex array from before the part is written to"
            )
        self.separated += [x for x in block[start:] if isinstance(x, ir.Freeze)]
        return value

    def _register(self, found: Outside, given: ir.Input, text: str, value: Any) -> Any:
        self.sources.append((self._whole or found).name)
        return super()._register(found, given, text, value)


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
    """Exports each number and array apart, for Python that finds them in a list named ``o``."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.layout = _RESERVED
        self.outputs: list[Output] = []
        self._origins: set[Origin] = set()
        self._places: dict[int, tuple[Any, str]] = {}

    def tree(self, value: Any) -> str:
        if isinstance(value, Container | Rows | Table):
            if value.origins & (OUTSIDE | self._origins):
                raise Declined(f"{describe(value)} that has another name is used after this part")
            self._origins |= value.origins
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
