"""Running a part's code, which may leave statements out and note its progress."""

import ast
from collections.abc import Collection
from typing import Any

from ... import _ir as code
from ..._ir import statements as ir
from ..._ir.declined import Declined, Position
from .._numpy import memory
from .._numpy.values import lowers
from .._python.callbacks import Callbacks
from .._python.calls import Interpreter
from .._python.effects import may_be_error, numpy_is_strict
from .._python.inputs import Inputs
from .._python.objects import Outside
from .inputs import NotLent, can_lend
from .results import STEP_WORD


def note_step(step: int) -> None:
    """In a part, note a loop's progress, which the part reports if it has to stop."""


@lowers(note_step)
def _note_step(step: Any) -> None:
    code.emit(ir.Export(STEP_WORD, memory.size_from(step)))


def may_raise_float_errors() -> bool:
    """Tell whether NumPy would now raise where it makes an infinity or a NaN."""
    return numpy_is_strict() or may_be_error(RuntimeWarning)


class Unwritten(ast.stmt):
    """In a part, takes the place of a statement at which machine code is to stop."""


class PartInterpreter(Interpreter):
    """Stops at the given statements, and says which ones lead to anything that it declines."""

    can_change_inputs = True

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

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, Outside) and can_lend(owner.example):
            raise NotLent(id(owner.example))
        super().set_attribute(owner, name, value)

    def visit_Unwritten(self, node: ast.stmt) -> None:
        code.stop()
