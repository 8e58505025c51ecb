"""Where two paths meet: the one type that a variable has afterwards, and the atoms that differ.

A value is a *kind*, known when compiling, and a list of *fields*, which are atoms.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL, FALSE, TRUE, ZERO, Atom, DType
from .._complex.values import Complex, is_complex, lifted
from .._numpy import memory
from .._numpy.ints_as_floats import is_int
from .._numpy.values import DTYPES, Array, Computed, Number, ScalarType, describe, number
from .heap import CONTENTS, MISSING, Conflict, Mutable, Origin, Origins, Stale
from .objects import Bound, Container, Function, Maybe, Rows, Steps, Table, new_tuple

Fields = list[Atom | None]  # None where a path has no value to give.
COPIED = "an array is copied into a list or to another dtype, and later written to"


@dataclass(frozen=True)
class _Fixed:
    value: Any


@dataclass(frozen=True)
class _Local:
    """A function, slice, range or the like. It may hold atoms, and so cannot leave its block."""

    identity: int
    value: Any = field(compare=False)


@dataclass(frozen=True)
class _Number:
    dtype: DType
    scalar_type: ScalarType
    may_be_int: bool = False


@dataclass(frozen=True)
class _Array:
    dtype: DType
    rank: int
    has_c_order: bool = False
    is_read_only: bool = False
    may_be_int: bool = False


@dataclass(frozen=True)
class _Items:
    cls: type
    keys: tuple[Any, ...]
    kinds: tuple["Kind", ...]
    origins: Origins = CONTENTS


@dataclass(frozen=True)
class _Rows:
    row: _Number | _Array
    origins: Origins


@dataclass(frozen=True)
class _Table:
    columns: "Kind"
    origins: Origins


@dataclass(frozen=True)
class _Maybe:
    kind: "Kind"


@dataclass(frozen=True)
class _Older:
    """An object that was made before the paths parted. It needs no copy if each path has it."""

    value: Mutable
    copy: "Kind" = field(compare=False)


Kind = _Fixed | _Local | _Number | _Array | _Items | _Rows | _Table | _Maybe | _Older | Conflict


class Kinds:
    """Finds the kinds that values have at one moment.

    Args:
        depth: That of the place where paths meet. Objects that were made deeper must be copied.
        renamed: Gives the origin that a copy has in place of each of the object's.
    """

    def __init__(self, depth: int = -1, renamed: Callable[[Origin], Origin] = lambda x: x) -> None:
        self._depth, self._renamed = depth, renamed
        self._copies: dict[Mutable, Kind] = {}

    def of(self, value: Any) -> Kind:
        match value:
            case Number() | bool() | int() | float() | np.generic() if not is_complex(value):
                found = number(value)
                return _Number(found.dtype, found.scalar_type, found.is_int is not FALSE)
            case Array():
                traits = value.has_c_order, value.is_read_only, value.is_int is not FALSE
                return _Array(value.dtype, value.ndim, *traits)
            case _ if is_complex(value):
                return _Items(Complex, (0, 1), tuple(map(self.of, lifted(value).parts)))
            case tuple():
                return _Items(type(value), tuple(range(len(value))), tuple(map(self.of, value)))
            case Mutable():
                if value not in self._copies:
                    self._copies[value] = Conflict("it holds itself, and only some paths make it")
                    self._copies[value] = self._of_copy(value)
                copy = self._copies[value]
                return _Older(value, copy) if value.depth <= self._depth else copy
            case Function() | Bound() | Steps() | Computed() | slice():
                return _Local(id(value), value)
            case Maybe():
                return _Maybe(self.of(value.value))
        return value if isinstance(value, Conflict) else _Fixed(value)

    def _of_copy(self, value: Mutable) -> Kind:
        origins = frozenset(map(self._renamed, sorted(value.origins, key=lambda x: x.serial)))
        match value:
            case Container(cls, items):
                return _Items(cls, tuple(items), tuple(map(self.of, items.values())), origins)
            case Rows(buffer, _, scalar_type, _, int_flags) if buffer.ndim == 1:
                return _Rows(_Number(buffer.dtype, scalar_type, int_flags is not None), origins)
            case Rows(buffer, _, _, _, int_flags):
                row = _Array(buffer.dtype, buffer.ndim - 1, may_be_int=int_flags is not None)
                return _Rows(row, origins)
            case Table(columns):
                return _Table(self.of(columns), origins)
        assert isinstance(value, Stale)
        return value.conflict


def kind_of(value: Any) -> Kind:
    return Kinds().of(value)


def _parts(kind: Kind) -> Iterator[Kind]:
    """Yield a kind and all that it is made of."""
    yield kind
    match kind:
        case _Maybe(part) | _Table(part):
            yield from _parts(part)
        case _Items(kinds=kinds):
            yield from (part for inner in kinds for part in _parts(inner))


def holds_a_table(kind: Kind) -> bool:
    return any(isinstance(part, _Table) for part in _parts(kind))


def holds_objects(kind: Kind) -> bool:
    return any(isinstance(part, _Older) or getattr(part, "origins", ()) for part in _parts(kind))


def _copy_of(kind: Kind) -> Kind:
    return kind.copy if isinstance(kind, _Older) else kind


def joined(a: Kind, b: Kind) -> Kind:
    """The kind that can stand for both."""
    if isinstance(a, Conflict) or a == b:
        return a
    if isinstance(b, Conflict):
        return b
    if any(isinstance(kind, _Maybe) or kind == _Fixed(MISSING) for kind in (a, b)):
        kinds = [k.kind if isinstance(k, _Maybe) else k for k in (a, b) if k != _Fixed(MISSING)]
        inner = joined(kinds[0], kinds[-1])
        if _has_local(inner):
            return Conflict("it holds a function, range or the like that only some paths make")
        return inner if isinstance(inner, Conflict) else _Maybe(inner)
    if isinstance(a, _Older) or isinstance(b, _Older):
        return joined(_copy_of(a), _copy_of(b))
    if isinstance(a, _Number) or isinstance(b, _Number):
        a, b = _as_number(a), _as_number(b)
    match a, b:
        case _Number(), _Number() if (dtype := _common_dtype(a, b)) is not None:
            return _Number(
                dtype, _common_scalar_type(a.scalar_type, b.scalar_type), _may_be_int(dtype, a, b)
            )
        case _Array(), _Array() if _are_alike(a, b) and (dtype := _common_dtype(a, b)) is not None:
            traits = a.has_c_order and b.has_c_order, a.is_read_only or b.is_read_only
            return _Array(dtype, a.rank, *traits, _may_be_int(dtype, a, b))
        case _Items(), _Items() if (a.cls, a.keys) == (b.cls, b.keys):
            kinds = list(map(joined, a.kinds, b.kinds))
            conflicts = [kind for kind in kinds if isinstance(kind, Conflict)]
            return (
                conflicts[0]
                if conflicts
                else _Items(a.cls, a.keys, tuple(kinds), a.origins | b.origins)
            )
        case (_Items() | _Rows(), _Items() | _Rows()) if (rows := rows_for(a, b)) is not None:
            return rows
    if all(_is_list(kind) for kind in (a, b)):
        return _table_for(a, b)
    return Conflict(f"it is {_described(a)} on one path and {_described(b)} on another")


def _as_number(kind: Kind) -> Kind:
    """A number can stand for a view of rank 0, for as long as its array does not change."""
    if isinstance(kind, _Array) and not kind.rank:
        return _Number(kind.dtype, ScalarType.BOXED, kind.may_be_int)
    return kind


def _are_alike(a: _Array, b: _Array) -> bool:
    """An array of integers truncates and wraps, so no other type can stand for it."""
    return a.rank == b.rank and (a.dtype == b.dtype or a.dtype.kind == b.dtype.kind == "f")


def _may_be_int(dtype: DType, *kinds: _Number | _Array) -> bool:
    return dtype.kind == "f" and any(k.may_be_int or k.dtype.kind != "f" for k in kinds)


def _has_local(kind: Kind) -> bool:
    return any(isinstance(part, _Local) for part in _parts(kind))


def _common_dtype(a: _Number | _Array, b: _Number | _Array) -> DType | None:
    if (a.dtype == BOOL) != (b.dtype == BOOL):
        return None
    weak = [isinstance(kind, _Number) and kind.scalar_type is ScalarType.PYTHON for kind in (a, b)]
    if a.dtype.kind != "f" and b.dtype.kind != "f":
        weak = [False, False]  # A Python integer might not fit in a narrow one.
    types = [k.dtype.type(0).item() if w else k.dtype for k, w in zip((a, b), weak, strict=True)]
    common: DType = np.result_type(*types)
    return common if common in DTYPES else None


def _common_scalar_type(a: ScalarType, b: ScalarType) -> ScalarType:
    if a is b:
        return a
    return ScalarType.MAYBE_BOXED if a.may_be_boxed or b.may_be_boxed else ScalarType.EITHER


def rows_for(*kinds: Kind) -> Kind | None:
    """The kind of a list of any length that can stand for these lists."""
    lists = [kind for kind in kinds if isinstance(kind, _Items | _Rows)]
    if any(isinstance(kind, _Items) and kind.cls is not list for kind in lists):
        return None
    rows = [row for k in lists for row in (k.kinds if isinstance(k, _Items) else [k.row])]
    common = _as_number(rows[0])
    for row in rows:
        common = _joined_rows(common, row)
    if not isinstance(common, _Number | _Array):
        return None
    if isinstance(common, _Array):
        common = replace(common, has_c_order=False, is_read_only=False)
    return _Rows(common, lists[0].origins | lists[-1].origins)


def _is_list(kind: Kind) -> bool:
    return isinstance(kind, _Rows | _Table) or (isinstance(kind, _Items) and kind.cls is list)


def _table_for(a: Any, b: Any) -> Kind:
    """The kind of a list of any length that can stand for two lists of records."""
    found = [
        columns
        for kind in (a, b)
        for columns in (
            map(_as_columns, kind.kinds)
            if isinstance(kind, _Items)
            else [_copy_of(kind.columns) if isinstance(kind, _Table) else kind]
        )
    ]
    common = functools.reduce(joined, found)
    keys = {getattr(kind, "keys", None) for kind in found}
    is_whole = all(isinstance(part, _Items | _Rows | _Fixed) for part in _parts(common))
    if isinstance(common, _Items) and len(keys) == 1 and is_whole:
        return _Table(common, a.origins | b.origins)
    return Conflict(
        "it is a list that grows, and the items of such a list must all have one structure, of "
        "numbers and arrays, and must not change"
    )


def _as_columns(row: Kind) -> Kind:
    match row := _copy_of(row):
        case _Number() | _Array():
            return rows_for(_Items(list, (0,), (row,))) or row
        case _Items(cls, kinds=kinds) if cls is not Complex:
            return replace(row, kinds=tuple(map(_as_columns, kinds)))
    return row if isinstance(row, _Fixed) else Conflict("it cannot be a column")


def _columns_of(rows: list[Any], kind: Kind) -> Any:
    """Regroup a list's items, so that `fields` finds a list for each column."""
    if not isinstance(kind, _Items):
        return Container(list, dict(enumerate(rows)), CONTENTS)
    cells = [row if isinstance(row, tuple) else [*row.items.values()] for row in rows]
    return tuple(_columns_of([x[at] for x in cells], part) for at, part in enumerate(kind.kinds))


def _joined_rows(a: Kind, b: Kind) -> Kind:
    """The arrays in a list are never written to, so floats can stand for integers there."""
    match a, b:
        case _Array(), _Array() if (dtype := _common_dtype(a, b)) is not None and dtype.kind == "f":
            a, b = (replace(k, dtype=dtype, may_be_int=_may_be_int(dtype, k)) for k in (a, b))
    return joined(a, b)


def _described(kind: Kind) -> str:
    match kind:
        case _Number(dtype):
            return f"a number of type {dtype}"
        case _Array(dtype, rank):
            return f"an array of {dtype} and rank {rank}"
        case _Items(cls, keys):
            return f"a {cls.__name__} of {len(keys)}"
        case _Fixed(value) | _Local(_, value):
            return describe(value)
    return "a list"


def fields(value: Any, kind: Kind) -> Fields:
    """Convert a value to a kind that it was joined into, and list its atoms."""
    match kind:
        case _Maybe(inner) if value is MISSING:
            return [FALSE, *[None] * len(list(_blanks(inner)))]
        case _Maybe(inner) if isinstance(value, Maybe):
            return [value.is_bound, *fields(value.value, inner)]
        case _Maybe(inner):
            return [TRUE, *fields(value, inner)]
        case _Number(dtype):
            if isinstance(value, Array) or number(value).dtype != dtype:
                memory.freeze_box(value)
            return [*_flag(value, kind), code.cast(number(value).atom, dtype)]
        case _Array(dtype):
            flag = _flag(value, kind)
            if value.dtype != dtype:
                memory.freeze(value, COPIED)
                value = memory.copied(value, dtype)
                memory.freeze(value, COPIED)
            return [*flag, value.pointer, value.offset, *value.shape, *value.strides]
        case _Items(kinds=kinds):
            value = lifted(value).parts if is_complex(value) else value
            items = value if isinstance(value, tuple) else value.items.values()
            return [a for item, k in zip(items, kinds, strict=True) for a in fields(item, k)]
        case _Rows(row):
            return [*_row_fields(value, row), *(_row_flags(value) if row.may_be_int else [])]
        case _Table(columns) if isinstance(value, Table):
            return [value.length, *fields(value.columns, columns)]
        case _Table(columns):
            rows = [*value.items.values()]
            return [code.const(len(rows)), *fields(_columns_of(rows, columns), columns)]
    return []


def _flag(value: Any, kind: _Number | _Array) -> Fields:
    return [is_int(value)] if kind.may_be_int else []


def _row_flags(value: Container | Rows) -> Fields:
    if isinstance(value, Container):
        flags = memory.from_nested([Number(is_int(item)) for item in value.items.values()], BOOL)
    else:
        flags = value.flags()
    return [flags.pointer, *flags.shape]


def _row_fields(value: Container | Rows, row: _Number | _Array) -> Fields:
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
    if isinstance(kind, _Number | _Array) and kind.may_be_int:
        yield FALSE
    match kind:
        case _Maybe(inner):
            yield from (FALSE, *_blanks(inner))
        case _Number(dtype):
            yield code.const(0, dtype)
        case _Array(dtype, rank):
            yield from (code.const(0, dtype, is_pointer=True), *[ZERO] * (1 + 2 * rank))
        case _Items(kinds=kinds):
            yield from (atom for part in kinds for atom in _blanks(part))
        case _Table(columns):
            yield from (ZERO, *_blanks(columns))
        case _Rows(row):
            yield from (ZERO, code.const(0, row.dtype, is_pointer=True))
            yield from [ZERO] * (1 + getattr(row, "rank", 0))
            yield from (code.const(0, BOOL, is_pointer=True), ZERO) if row.may_be_int else ()


def built(kind: Kind, atoms: Iterator[Atom]) -> Any:
    """The value of a kind that has these fields."""

    def take(count: int) -> tuple[Atom, ...]:
        return tuple(next(atoms) for _ in range(count))

    flag = next(atoms) if isinstance(kind, _Number | _Array) and kind.may_be_int else FALSE
    match kind:
        case _Maybe(inner):
            is_bound = next(atoms)
            return Maybe(built(inner, atoms), is_bound)
        case _Number(_, scalar_type):
            atom = next(atoms)
            is_literal = (
                atom.value is not None and scalar_type is ScalarType.PYTHON and flag is FALSE
            )
            return atom.value if is_literal else Number(atom, scalar_type, is_int=flag)
        case _Array(_, rank, has_c_order, is_read_only):
            pointer, offset = take(2)
            return Array(pointer, offset, take(rank), take(rank), has_c_order, is_read_only, flag)
        case _Items(cls, keys, kinds, origins):
            items = [built(part, atoms) for part in kinds]
            if cls is Complex:
                return Complex(*map(memory.numeric, items))
            if issubclass(cls, tuple):
                return new_tuple(cls, items)
            return Container(cls, dict(zip(keys, items, strict=True)), origins)
        case _Rows(row, origins):
            length, pointer = take(2)
            buffer = memory.contiguous(pointer, take(1 + getattr(row, "rank", 0)))
            int_flags = memory.contiguous(next(atoms), take(1)) if row.may_be_int else None
            return Rows(
                buffer, length, getattr(row, "scalar_type", ScalarType.NUMPY), origins, int_flags
            )
        case _Table(columns, origins):
            length = next(atoms)
            return Table(built(columns, atoms), length, origins)
        case _Fixed(value) | _Local(_, value) | _Older(value):
            return value
    return kind
