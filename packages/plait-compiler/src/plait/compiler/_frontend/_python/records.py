"""The caller's lists of records, such as a graph's edges, that are too long to write out."""

import operator
from collections.abc import Sequence
from typing import Any

from .callbacks import Callbacks
from .heap import OUTSIDE
from .inputs import Inputs
from .library_objects import LibraryObjects
from .objects import LONGEST_UNROLLED, Container, Outside, Rows, Table
from .plain_data import is_collection


class Records(LibraryObjects):
    """Reads such a list as a table, once it is gone through or measured.

    Attributes:
        can_change_inputs: A record that is a list or a dict could change, by another of its names.
    """

    can_change_inputs = False

    def __init__(self, inputs: Inputs, callbacks: Callbacks) -> None:
        super().__init__(inputs, callbacks)
        self._tables: set[str] = set()

    def iterable(self, value: Any) -> Any:
        return super().iterable(self._table_for(value) or value)

    def subscript(self, value: Any, index: Any) -> Any:
        # A table costs its whole length at each call, so a few look-ups alone do not pay for one.
        is_read = isinstance(value, Outside) and value.name in self._tables
        return super().subscript(self._table_for(value) if is_read else value, index)

    def call_on_object(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if f is len and len(args) == 1 and (table := self._table_for(args[0])):
            return self.call(len, [table], kwargs)
        return super().call_on_object(f, args, kwargs)

    def _table_for(self, value: Any) -> Table | None:
        if not (isinstance(value, Outside) and type(value.example) is list and value.path is None):
            return None
        example = _columns_of(value.example)
        if example is None or (self.can_change_inputs and not isinstance(example, tuple)):
            return None
        columns = self.inputs.load(f"{self.inputs.constant(_columns_of)}({value.name})", example)
        parts = [*columns.items.values()] if isinstance(columns, Container) else columns
        if not all(isinstance(part, Rows) for part in parts):
            return None
        self._tables.add(value.name)
        return Table(columns, parts[0].length, OUTSIDE)


def _columns_of(records: list[Any]) -> Any:
    """Give one record that has a list of all the records' items in each place, if they agree."""
    if len(records) <= LONGEST_UNROLLED or len(set(map(type, records))) > 1:
        return None
    first, cls = records[0], type(records[0])
    if not (is_collection(first) and 0 < len(first) <= LONGEST_UNROLLED):
        return None
    if cls is dict:
        is_regular = all(type(key) is str for key in first) and len(set(map(tuple, records))) == 1
        columns = {key: [*map(operator.itemgetter(key), records)] for key in first if is_regular}
        return columns or None
    if len(set(map(len, records))) > 1 or cls.__iter__ not in (tuple.__iter__, list.__iter__):
        return None
    lists = [*map(list, zip(*records, strict=True))]
    return lists if cls is list else tuple.__new__(cls, lists)
