"""The *kind* of a value: what is known of it when compiling.

Where two paths meet, a variable gets the one kind that can stand for its values on both.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from ..._ir import BOOL, FALSE, DType
from .._complex.values import Complex, is_complex, lifted
from .._numpy.values import DTYPES, Array, Computed, Number, ScalarType, describe, number
from .heap import CONTENTS, MISSING, Conflict, Mutable, Origin, Origins, Stale
from .objects import Bound, Container, Function, Maybe, Rows, Steps, Table


@dataclass(frozen=True)
class FixedKind:
    value: Any


@dataclass(frozen=True)
class LocalKind:
    """A function, slice, range or the like. It may hold atoms, and so cannot leave its block."""

    identity: int
    value: Any = field(compare=False)


@dataclass(frozen=True)
class NumberKind:
    dtype: DType
    scalar_type: ScalarType
    may_be_int: bool = False


@dataclass(frozen=True)
class ArrayKind:
    dtype: DType
    rank: int
    has_c_order: bool = False
    is_read_only: bool = False
    may_be_int: bool = False


@dataclass(frozen=True)
class ItemsKind:
    cls: type
    keys: tuple[Any, ...]
    kinds: tuple["Kind", ...]
    origins: Origins = CONTENTS


@dataclass(frozen=True)
class RowsKind:
    row: NumberKind | ArrayKind
    origins: Origins


@dataclass(frozen=True)
class TableKind:
    columns: "Kind"
    origins: Origins


@dataclass(frozen=True)
class MaybeKind:
    kind: "Kind"


@dataclass(frozen=True)
class OlderKind:
    """An object that was made before the paths parted. It needs no copy if each path has it."""

    value: Mutable
    copy: "Kind" = field(compare=False)


Kind = (
    FixedKind
    | LocalKind
    | NumberKind
    | ArrayKind
    | ItemsKind
    | RowsKind
    | TableKind
    | MaybeKind
    | OlderKind
    | Conflict
)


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
            case Number() | bool() | int() | float() | np.generic() if not (
                is_complex(value) or isinstance(value, Enum)
            ):
                found = number(value)
                return NumberKind(found.dtype, found.scalar_type, found.is_int is not FALSE)
            case Array():
                traits = value.has_c_order, value.is_read_only, value.is_int is not FALSE
                return ArrayKind(value.dtype, value.ndim, *traits)
            case _ if is_complex(value):
                return ItemsKind(Complex, (0, 1), tuple(map(self.of, lifted(value).parts)))
            case tuple():
                return ItemsKind(type(value), tuple(range(len(value))), tuple(map(self.of, value)))
            case Mutable():
                if value not in self._copies:
                    self._copies[value] = Conflict("it holds itself, and only some paths make it")
                    self._copies[value] = self._of_copy(value)
                copy = self._copies[value]
                return OlderKind(value, copy) if value.depth <= self._depth else copy
            case Function() | Bound() | Steps() | Computed() | slice():
                return LocalKind(id(value), value)
            case Maybe():
                return MaybeKind(self.of(value.value))
        return value if isinstance(value, Conflict) else FixedKind(value)

    def _of_copy(self, value: Mutable) -> Kind:
        origins = frozenset(map(self._renamed, sorted(value.origins, key=lambda x: x.serial)))
        match value:
            case Container(cls, items):
                return ItemsKind(cls, tuple(items), tuple(map(self.of, items.values())), origins)
            case Rows(buffer, _, scalar_type, _, int_flags) if buffer.ndim == 1:
                return RowsKind(
                    NumberKind(buffer.dtype, scalar_type, int_flags is not None), origins
                )
            case Rows(buffer, _, _, _, int_flags):
                row = ArrayKind(buffer.dtype, buffer.ndim - 1, may_be_int=int_flags is not None)
                return RowsKind(row, origins)
            case Table(columns):
                return TableKind(self.of(columns), origins)
        assert isinstance(value, Stale)
        return value.conflict


def kind_of(value: Any) -> Kind:
    return Kinds().of(value)


def _parts(kind: Kind) -> Iterator[Kind]:
    """Yield a kind and all that it is made of."""
    yield kind
    match kind:
        case MaybeKind(part) | TableKind(part):
            yield from _parts(part)
        case ItemsKind(kinds=kinds):
            yield from (part for inner in kinds for part in _parts(inner))


def holds_a_table(kind: Kind) -> bool:
    return any(isinstance(part, TableKind) for part in _parts(kind))


def holds_objects(kind: Kind) -> bool:
    return any(isinstance(part, OlderKind) or getattr(part, "origins", ()) for part in _parts(kind))


def _copy_of(kind: Kind) -> Kind:
    return kind.copy if isinstance(kind, OlderKind) else kind


def joined(a: Kind, b: Kind) -> Kind:
    """The kind that can stand for both."""
    if isinstance(a, Conflict) or a == b:
        return a
    if isinstance(b, Conflict):
        return b
    if any(isinstance(kind, MaybeKind) or kind == FixedKind(MISSING) for kind in (a, b)):
        kinds = [
            k.kind if isinstance(k, MaybeKind) else k for k in (a, b) if k != FixedKind(MISSING)
        ]
        inner = joined(kinds[0], kinds[-1])
        if _has_local(inner):
            return Conflict("it holds a function, range or the like that only some paths make")
        return inner if isinstance(inner, Conflict) else MaybeKind(inner)
    if isinstance(a, OlderKind) or isinstance(b, OlderKind):
        return joined(_copy_of(a), _copy_of(b))
    if isinstance(a, NumberKind) or isinstance(b, NumberKind):
        a, b = _as_number(a), _as_number(b)
    match a, b:
        case NumberKind(), NumberKind() if (dtype := _common_dtype(a, b)) is not None:
            return NumberKind(
                dtype, _common_scalar_type(a.scalar_type, b.scalar_type), _may_be_int(dtype, a, b)
            )
        case ArrayKind(), ArrayKind() if (
            _are_alike(a, b) and (dtype := _common_dtype(a, b)) is not None
        ):
            traits = a.has_c_order and b.has_c_order, a.is_read_only or b.is_read_only
            return ArrayKind(dtype, a.rank, *traits, _may_be_int(dtype, a, b))
        case ItemsKind(), ItemsKind() if (a.cls, a.keys) == (b.cls, b.keys):
            kinds = list(map(joined, a.kinds, b.kinds))
            conflicts = [kind for kind in kinds if isinstance(kind, Conflict)]
            return (
                conflicts[0]
                if conflicts
                else ItemsKind(a.cls, a.keys, tuple(kinds), a.origins | b.origins)
            )
        case (ItemsKind() | RowsKind(), ItemsKind() | RowsKind()) if (
            rows := rows_for(a, b)
        ) is not None:
            return rows
    if all(_is_list(kind) for kind in (a, b)):
        return _table_for(a, b)
    return Conflict(f"it is {_described(a)} on one path and {_described(b)} on another")


def _as_number(kind: Kind) -> Kind:
    """A number can stand for a view of rank 0, for as long as its array does not change."""
    if isinstance(kind, ArrayKind) and not kind.rank:
        return NumberKind(kind.dtype, ScalarType.BOXED, kind.may_be_int)
    return kind


def _are_alike(a: ArrayKind, b: ArrayKind) -> bool:
    """An array of integers truncates and wraps, so no other type can stand for it."""
    return a.rank == b.rank and (a.dtype == b.dtype or a.dtype.kind == b.dtype.kind == "f")


def _may_be_int(dtype: DType, *kinds: NumberKind | ArrayKind) -> bool:
    return dtype.kind == "f" and any(k.may_be_int or k.dtype.kind != "f" for k in kinds)


def _has_local(kind: Kind) -> bool:
    return any(isinstance(part, LocalKind) for part in _parts(kind))


def _common_dtype(a: NumberKind | ArrayKind, b: NumberKind | ArrayKind) -> DType | None:
    if (a.dtype == BOOL) != (b.dtype == BOOL):
        return None
    weak = [
        isinstance(kind, NumberKind) and kind.scalar_type is ScalarType.PYTHON for kind in (a, b)
    ]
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
    lists = [kind for kind in kinds if isinstance(kind, ItemsKind | RowsKind)]
    if any(isinstance(kind, ItemsKind) and kind.cls is not list for kind in lists):
        return None
    rows = [row for k in lists for row in (k.kinds if isinstance(k, ItemsKind) else [k.row])]
    common = _as_number(rows[0])
    for row in rows:
        common = _joined_rows(common, row)
    if not isinstance(common, NumberKind | ArrayKind):
        return None
    if isinstance(common, ArrayKind):
        common = replace(common, has_c_order=False, is_read_only=False)
    return RowsKind(common, lists[0].origins | lists[-1].origins)


def _is_list(kind: Kind) -> bool:
    return isinstance(kind, RowsKind | TableKind) or (
        isinstance(kind, ItemsKind) and kind.cls is list
    )


def _table_for(a: Any, b: Any) -> Kind:
    """The kind of a list of any length that can stand for two lists of records."""
    found = [
        columns
        for kind in (a, b)
        for columns in (
            map(_as_columns, kind.kinds)
            if isinstance(kind, ItemsKind)
            else [_copy_of(kind.columns) if isinstance(kind, TableKind) else kind]
        )
    ]
    common = functools.reduce(joined, found)
    keys = {getattr(kind, "keys", None) for kind in found}
    is_whole = all(isinstance(part, ItemsKind | RowsKind | FixedKind) for part in _parts(common))
    if isinstance(common, ItemsKind) and len(keys) == 1 and is_whole:
        return TableKind(common, a.origins | b.origins)
    return Conflict(
        "it is a list that grows, and the items of such a list must all have one structure, of "
        "numbers and arrays, and must not change"
    )


def _as_columns(row: Kind) -> Kind:
    match row := _copy_of(row):
        case NumberKind() | ArrayKind():
            return rows_for(ItemsKind(list, (0,), (row,))) or row
        case ItemsKind(cls, kinds=kinds) if cls is not Complex:
            return replace(row, kinds=tuple(map(_as_columns, kinds)))
    return row if isinstance(row, FixedKind) else Conflict("it cannot be a column")


def _joined_rows(a: Kind, b: Kind) -> Kind:
    """The arrays in a list are never written to, so floats can stand for integers there."""
    match a, b:
        case ArrayKind(), ArrayKind() if (
            dtype := _common_dtype(a, b)
        ) is not None and dtype.kind == "f":
            a, b = (replace(k, dtype=dtype, may_be_int=_may_be_int(dtype, k)) for k in (a, b))
    return joined(a, b)


def _described(kind: Kind) -> str:
    match kind:
        case NumberKind(dtype):
            return f"a number of type {dtype}"
        case ArrayKind(dtype, rank):
            return f"an array of {dtype} and rank {rank}"
        case ItemsKind(cls, keys):
            return f"a {cls.__name__} of {len(keys)}"
        case FixedKind(value) | LocalKind(_, value):
            return describe(value)
    return "a list"
