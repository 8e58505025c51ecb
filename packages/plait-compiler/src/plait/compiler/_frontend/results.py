"""What a function returns: how machine code hands it over, and how Python puts it together."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _ir as code
from .._ir import Atom, DType
from .._ir.declined import Declined
from .._ir.statements import Export
from ._complex.values import from_pairs, interleaved, is_complex, lifted
from ._numpy import memory
from ._numpy.values import Array, Number, Numeric, ScalarType, describe, number
from ._python.inputs import Inputs
from ._python.objects import Container, Rows, Table, has_only_fields, with_leaves


@dataclass
class Cell:
    """Python for what one row of a table has in one column."""

    text: str


class Results:
    """Exports values, and writes the Python that reads them from a tuple named ``r``.

    Args:
        is_final: No backward pass follows.

    Attributes:
        layout: The `struct` code of each exported word.
        leaves: The floats and arrays of floats in the result, in order, with a tied one once.
    """

    def __init__(self, inputs: Inputs, *, is_final: bool = False) -> None:
        self._constant, self._is_final = inputs.constant, is_final
        self._arrays: dict[int, tuple[Array, str]] = {}
        self.layout = ""
        self.leaves: list[Numeric] = []

    def word(self, atom: Atom, emit: Callable[[Export], None] = code.emit) -> str:
        emit(Export(len(self.layout), atom))
        self.layout += "d" if atom.is_float else "q"
        return f"r[{len(self.layout) - 1}]"

    def number(self, value: Number, text: str) -> str:
        if value.scalar_type is ScalarType.PYTHON:
            return f"bool({text})" if value.dtype == code.BOOL else text
        text = f"{self._constant(value.dtype.type)}({text})"
        return (
            f"{self._constant(np.array)}({text})" if value.scalar_type is ScalarType.BOXED else text
        )

    def array(self, value: Array) -> str:
        """Export a copy, since the backward pass undoes writes."""
        can_stay = self._is_final and value.offset is code.ZERO and value.is_contiguous
        with code.untracked():
            copy = value if can_stay else memory.copied(value)
        words = ", ".join(self.word(atom) for atom in (copy.pointer, *copy.shape))
        return f"{self._constant(_copied_out)}({self._constant(copy.dtype)}, {words})"

    def tree(self, value: Any) -> str:
        if isinstance(value, Array) and not value.ndim:
            value = memory.strong(number(value), ScalarType.BOXED)
        if isinstance(value, Numeric) and value.dtype.kind == "f" and id(value) not in self._arrays:
            self.leaves.append(value)
        match value:
            case Number():
                return self.number(value, self.word(value.atom))
            case Array() if id(value) in self._arrays:
                return self._arrays[id(value)][1]
            case Array():
                name = f"a{len(self._arrays)}"
                self._arrays[id(value)] = value, name
                return f"({name} := {self.array(value)})"
            case _ if is_complex(value):
                self.leaves.append(value)
                real = (z := lifted(value)).real
                scalar_type = self._constant(getattr(real, "scalar_type", ScalarType.BOXED))
                return f"{self._constant(from_pairs)}({self.array(interleaved(z))}, {scalar_type})"
            case Rows(buffer, length, scalar_type):
                self.leaves.append(value)  # type: ignore[arg-type]
                text = self.array(buffer.part(code.ZERO, length))
                return f"{text}.tolist()" if scalar_type is ScalarType.PYTHON else f"list({text})"
            case Table():
                return self._table(value)
            case Cell(text):
                return text
            case tuple():
                return node_text(self._constant, type(value), (), [*map(self.tree, value)])
            case Container(cls, items) if issubclass(cls, list | dict) or has_only_fields(value):
                return node_text(self._constant, cls, [*items], [*map(self.tree, items.values())])
            case float() | np.floating():
                return self.tree(memory.numeric(value))
            case None | int() | str() | np.generic() | np.dtype():
                return self._constant(value)
        raise Declined(f"the result holds {describe(value)}")

    def _table(self, table: Table) -> str:
        columns = [f"range({self.word(table.length)})"]

        def cell(rows: Rows) -> Cell:
            columns.append(self.tree(rows))
            return Cell(f"c[{len(columns) - 1}]")

        return f"[{self.tree(with_leaves(cell, table.columns))} for c in zip({', '.join(columns)})]"


def node_text(
    constant: Callable[[Any], str], cls: type, keys: Sequence[Any], children: Sequence[str]
) -> str:
    """Python that makes a tuple, list, dict or dataclass, without running its ``__init__``."""
    items = "".join(f"{child}, " for child in children)
    if issubclass(cls, tuple):
        return f"({items})" if cls is tuple else f"tuple.__new__({constant(cls)}, ({items}))"
    if cls is list:
        return f"[{items}]"
    pairs = ", ".join(
        f"{constant(key)}: {child}" for key, child in zip(keys, children, strict=True)
    )
    return f"{{{pairs}}}" if cls is dict else f"{constant(_record)}({constant(cls)}, {{{pairs}}})"


def _record(cls: Any, fields: dict[str, Any]) -> Any:
    if issubclass(cls, dict):
        dict.update(items := dict.__new__(cls), fields)
        return items
    record = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def _copied_out(dtype: DType, address: int, *shape: int) -> Any:
    array = np.empty(shape, dtype)
    ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array
