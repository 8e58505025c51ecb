"""The *fields* of a value: the atoms that, with its kind, say all about it.

Where two paths meet, each takes its value apart into fields, and one value is built from those.
"""

from collections.abc import Iterator
from typing import Any

from ... import _ir as code
from ..._ir import BOOL, FALSE, TRUE, ZERO, Atom
from .._complex.values import Complex, is_complex, lifted
from .._numpy import memory
from .._numpy.ints_as_floats import is_int
from .._numpy.values import Array, Number, ScalarType, number
from .heap import CONTENTS, MISSING
from .kinds import (
    ArrayKind,
    FixedKind,
    ItemsKind,
    Kind,
    LocalKind,
    MaybeKind,
    NumberKind,
    OlderKind,
    RowsKind,
    TableKind,
)
from .objects import Container, Maybe, Rows, Table, new_tuple

Fields = list[Atom | None]  # None where a path has no value to give.
COPIED = "an array is copied into a list or to another dtype, and later written to"


def _columns_of(rows: list[Any], kind: Kind) -> Any:
    """Regroup a list's items, so that `fields` finds a list for each column."""
    if not isinstance(kind, ItemsKind):
        return Container(list, dict(enumerate(rows)), CONTENTS)
    cells = [row if isinstance(row, tuple) else [*row.items.values()] for row in rows]
    return tuple(_columns_of([x[at] for x in cells], part) for at, part in enumerate(kind.kinds))


def fields_of(value: Any, kind: Kind) -> Fields:
    """Convert a value to a kind that it was joined into, and list its atoms."""
    match kind:
        case MaybeKind(inner) if value is MISSING:
            return [FALSE, *[None] * len(list(_blanks(inner)))]
        case MaybeKind(inner) if isinstance(value, Maybe):
            return [value.is_bound, *fields_of(value.value, inner)]
        case MaybeKind(inner):
            return [TRUE, *fields_of(value, inner)]
        case NumberKind(dtype):
            if isinstance(value, Array) or number(value).dtype != dtype:
                memory.freeze_box(value)
            return [*_flag(value, kind), code.cast(number(value).atom, dtype)]
        case ArrayKind(dtype):
            flag = _flag(value, kind)
            if value.dtype != dtype:
                memory.freeze(value, COPIED)
                value = memory.copied(value, dtype)
                memory.freeze(value, COPIED)
            return [*flag, value.pointer, value.offset, *value.shape, *value.strides]
        case ItemsKind(kinds=kinds):
            value = lifted(value).parts if is_complex(value) else value
            items = value if isinstance(value, tuple) else value.items.values()
            return [a for item, k in zip(items, kinds, strict=True) for a in fields_of(item, k)]
        case RowsKind(row):
            return [*_row_fields(value, row), *(_row_flags(value) if row.may_be_int else [])]
        case TableKind(columns) if isinstance(value, Table):
            return [value.length, *fields_of(value.columns, columns)]
        case TableKind(columns):
            rows = [*value.items.values()]
            return [code.const(len(rows)), *fields_of(_columns_of(rows, columns), columns)]
    return []


def _flag(value: Any, kind: NumberKind | ArrayKind) -> Fields:
    return [is_int(value)] if kind.may_be_int else []


def _row_flags(value: Container | Rows) -> Fields:
    if isinstance(value, Container):
        flags = memory.from_nested([Number(is_int(item)) for item in value.items.values()], BOOL)
    else:
        flags = value.flags()
    return [flags.pointer, *flags.shape]


def _row_fields(value: Container | Rows, row: NumberKind | ArrayKind) -> Fields:
    if isinstance(value, Rows):
        buffer, length = value.buffer, value.length
        if buffer.dtype != row.dtype:
            buffer = memory.copied(buffer.part(ZERO, length), row.dtype)
    elif not value.items:
        return [ZERO, None, ZERO, *[None] * getattr(row, "rank", 0)]
    else:
        for item in value.items.values():
            freeze_row(item)
        buffer = memory.from_nested(list(value.items.values()), row.dtype)
        length = buffer.shape[0]
        if buffer.ndim > 1:
            memory.freeze(buffer, COPIED)
    return [length, buffer.pointer, *buffer.shape]


def freeze_row(item: Any) -> None:
    """Decline any later change to what has been copied into a list."""
    if isinstance(item, Array) and item.ndim:
        memory.freeze(item, COPIED)
    else:
        memory.freeze_box(item)


def blanks(kind: Kind) -> list[Atom]:
    """A zero for each field."""
    return list(_blanks(kind))


def _blanks(kind: Kind) -> Iterator[Atom]:
    if isinstance(kind, NumberKind | ArrayKind) and kind.may_be_int:
        yield FALSE
    match kind:
        case MaybeKind(inner):
            yield from (FALSE, *_blanks(inner))
        case NumberKind(dtype):
            yield code.const(0, dtype)
        case ArrayKind(dtype, rank):
            yield from (code.const(0, dtype, is_pointer=True), *[ZERO] * (1 + 2 * rank))
        case ItemsKind(kinds=kinds):
            yield from (atom for part in kinds for atom in _blanks(part))
        case TableKind(columns):
            yield from (ZERO, *_blanks(columns))
        case RowsKind(row):
            yield from (ZERO, code.const(0, row.dtype, is_pointer=True))
            yield from [ZERO] * (1 + getattr(row, "rank", 0))
            yield from (code.const(0, BOOL, is_pointer=True), ZERO) if row.may_be_int else ()


def built(kind: Kind, atoms: Iterator[Atom]) -> Any:
    """The value of a kind that has these fields."""

    def take(count: int) -> tuple[Atom, ...]:
        return tuple(next(atoms) for _ in range(count))

    flag = next(atoms) if isinstance(kind, NumberKind | ArrayKind) and kind.may_be_int else FALSE
    match kind:
        case MaybeKind(inner):
            is_bound = next(atoms)
            return Maybe(built(inner, atoms), is_bound)
        case NumberKind(_, scalar_type):
            atom = next(atoms)
            is_literal = (
                atom.value is not None and scalar_type is ScalarType.PYTHON and flag is FALSE
            )
            return atom.value if is_literal else Number(atom, scalar_type, is_int=flag)
        case ArrayKind(_, rank, has_c_order, is_read_only):
            pointer, offset = take(2)
            return Array(pointer, offset, take(rank), take(rank), has_c_order, is_read_only, flag)
        case ItemsKind(cls, keys, kinds, origins):
            items = [built(part, atoms) for part in kinds]
            if cls is Complex:
                return Complex(*map(memory.numeric, items))
            if issubclass(cls, tuple):
                return new_tuple(cls, items)
            return Container(cls, dict(zip(keys, items, strict=True)), origins)
        case RowsKind(row, origins):
            length, pointer = take(2)
            buffer = memory.contiguous(pointer, take(1 + getattr(row, "rank", 0)))
            int_flags = memory.contiguous(next(atoms), take(1)) if row.may_be_int else None
            return Rows(
                buffer, length, getattr(row, "scalar_type", ScalarType.NUMPY), origins, int_flags
            )
        case TableKind(columns, origins):
            length = next(atoms)
            return Table(built(columns, atoms), length, origins)
        case FixedKind(value) | LocalKind(_, value) | OlderKind(value):
            return value
    return kind
