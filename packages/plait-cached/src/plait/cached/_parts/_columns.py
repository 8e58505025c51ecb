"""What a loop goes through, as sequences from which any step's item can be had by its number.

The general tier evaluates the loop's `for` line, so that line need not be in the native subset.
"""

import functools
import sys
from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np

from .._general import call, getitem
from ._spans import Item, Layout

_ENDLESS = 2**60


class Deferred(NamedTuple):
    """A call of what is probably `enumerate`, `zip`, `reversed` or `itertuples`, not yet made.

    Attributes:
        fields: For `itertuples`, the attributes of a row, which are all that is read of it.
    """

    f: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    fields: tuple[str, ...] = ()


class Column(NamedTuple):
    """The items of a sequence at ``first``, ``first + stride``..., or with None those numbers."""

    sequence: Any
    first: int
    stride: int
    length: int
    item: Item = Item.ELEMENT

    def end(self, step: int) -> int:
        """The step at which the items run out. A list may change as the loop goes through it."""
        if type(self.sequence) is not list:
            return self.length
        if self.stride > 0:
            return len(self.sequence)
        return self.length if self.first - step < len(self.sequence) else step


def plain_items(source: Any) -> Any:
    """What the general tier would go through."""
    if type(source) is not Deferred:
        return source
    return call(source.f, *map(plain_items, source.args), **source.kwargs)


def endless() -> range:
    """What a `while` loop goes through."""
    return range(_ENDLESS)


def columns_of(source: Any) -> Any:
    """A `Column` for each leaf of an item, or None if the items cannot be had by their number."""
    if type(source) is range:
        fits = max(abs(source.start), abs(source.stop), abs(source.step)) <= _ENDLESS
        return Column(None, source.start, source.step, len(source), Item.INDEX) if fits else None
    if type(source) in (list, tuple) or (type(source) is np.ndarray and source.ndim):
        return Column(source, 0, 1, len(source))
    if type(source) is not Deferred:
        return _column_of_pandas(source)
    f, args, kwargs, fields = source
    if not args:
        return _rows_of_pandas(f, kwargs, fields) if fields else None
    start = [*args[1:], *kwargs.values(), 0][0]
    if f is enumerate and len(args) + len(kwargs) <= 2 and kwargs.keys() <= {"start"}:
        counter = columns_of(range(start, _ENDLESS)) if type(start) is int else None
        parts = [counter, columns_of(args[0])]
    elif f is zip and kwargs.keys() <= {"strict"}:
        parts = [*map(columns_of, args)]
        if None not in parts and kwargs.get("strict"):
            lengths = {min(column.length for column in flattened(part)) for part in parts}
            return tuple(parts) if len(lengths) == 1 else None
    elif f is reversed and len(args) == 1 and not kwargs and type(args[0]) is not Deferred:
        if (found := columns_of(args[0])) is not None and found.item is not Item.PYTHON:
            last = found.first + (found.length - 1) * found.stride
            return found._replace(first=last, stride=-found.stride)
        return None
    else:
        return None
    return None if None in parts else tuple(parts)


def _column_of_pandas(source: Any) -> Column | None:
    """pandas goes through the array that it holds, and gives Python's numbers."""
    pandas = sys.modules.get("pandas")
    if pandas is None or type(source) not in (pandas.Series, pandas.Index, pandas.RangeIndex):
        return None
    if not (isinstance(source.dtype, np.dtype) and source.dtype.kind in "biuf"):
        return None
    array = call(source.to_numpy)
    return Column(array, 0, 1, len(array), Item.PYTHON)


def _rows_of_pandas(method: Any, options: dict[str, Any], fields: tuple[str, ...]) -> Any:
    """Rows that have only the fields which are read, so the other columns may hold anything."""
    pandas = sys.modules.get("pandas")
    table: Any = getattr(method, "__self__", None)
    if pandas is None or type(table) is not pandas.DataFrame or options.keys() - {"index"}:
        return None
    if method.__func__ is not pandas.DataFrame.itertuples:
        return None
    names = ["Index"] * bool(options.get("index", True)) + table.columns.tolist()
    if any(field.startswith("_") or names.count(field) != 1 for field in fields):
        return None
    series = [getitem(table, name) if name in table.columns else table.index for name in fields]
    parts = [*map(_column_of_pandas, series)]
    return None if None in parts else _row_class(fields)(*parts)


@functools.cache
def _row_class(fields: tuple[str, ...]) -> Any:
    """pandas makes a new class for each loop, and machine code is made for one class."""
    return namedtuple("Pandas", fields)


def item_at(columns: Any, step: int) -> Any:
    """The item that the general tier takes in a step."""
    if type(columns) is not Column:
        return tuple.__new__(type(columns), [item_at(part, step) for part in columns])
    index = columns.first + step * columns.stride
    if columns.item is Item.PYTHON:
        return call(columns.sequence.item, index)
    return index if columns.item is Item.INDEX else getitem(columns.sequence, index)


def flattened(columns: Any) -> list[Column]:
    if type(columns) is Column:
        return [columns]
    return [column for part in columns for column in flattened(part)]


def layout_of(columns: Any) -> Layout:
    if type(columns) is Column:
        return columns.item
    layout: Layout = tuple.__new__(type(columns), map(layout_of, columns))
    return layout


def arguments_of(columns: Any) -> list[Any]:
    """What a stepwise span's function is given for some columns.

    The integers are NumPy's, since the compiler may take a small one of Python's for a setting.
    """
    if type(columns) is Column:
        sequences = [] if columns.item is Item.INDEX else [columns.sequence]
        return [np.int64(columns.first), np.int64(columns.stride), *sequences]
    classes = [] if type(columns) is tuple else [type(columns)]
    return [*classes, *[argument for part in columns for argument in arguments_of(part)]]
