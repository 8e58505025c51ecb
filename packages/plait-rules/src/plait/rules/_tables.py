"""A Series or DataFrame as a whole: as an argument, as a result, or made a constant.

Nothing here imports pandas, and all of it uses only the public names of pandas.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._context import is_active, level_of
from ._errors import GradientError


def is_table(x: Any) -> bool:
    """Tell whether a value is a Series or a DataFrame.

    >>> is_table(np.ones((2, 2)))
    False
    """
    if not hasattr(type(x), "iloc") or (pandas := sys.modules.get("pandas")) is None:
        return False
    return isinstance(x, pandas.Series | pandas.DataFrame)


def _is_inexact(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fc"


def _may_be_active(values: Any) -> bool:
    """For an index, or a column that is not of plain floats."""
    if values.dtype == np.dtype(object):
        return any(map(is_active, values))
    if _is_inexact(values.dtype):
        return is_active(values.to_numpy())
    return values.dtype.kind in "fc"  # A nullable dtype, whose array has no public name.


class TableLeaves:
    """A Series or DataFrame as a tree of parameters, with the methods of `functors.Flattened`.

    An engine may know an array by its memory, so these take and make views, and never copies.

    Attributes:
        parameters: The array of each float column, or one array if pandas keeps them all in one.
    """

    def __init__(self, table: Any) -> None:
        self._table = table.copy(deep=False)  # The program may go on to add columns.
        dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
        self._places = [at for at, dtype in enumerate(dtypes) if _is_inexact(dtype)]
        self._is_one_array = 0 < len(self._places) == len(dtypes) and (
            table.ndim == 1 or np.may_share_memory(table.to_numpy(), table.iloc[:, 0].to_numpy())
        )
        parts = [table] if self._is_one_array else [table.iloc[:, at] for at in self._places]
        self.parameters: list[Any] = [part.to_numpy() for part in parts]

    def can_replace_active_values(self) -> bool:
        """Tell whether it needs a gradient, and has nothing but its parameters that could."""
        table = self._table
        columns = [table] if table.ndim == 1 else [column for _, column in table.items()]
        others = [*table.axes, *[column for column in columns if not _is_inexact(column.dtype)]]
        return any(map(is_active, self.parameters)) and not any(map(_may_be_active, others))

    def gradient(self, leaves: Sequence[Any]) -> Any:
        """A table with the same labels, of the float columns alone. A Jacobian stays an array."""
        if np.ndim(leaves[0]) > self._table.ndim:
            return leaves[0]
        return self._around(leaves, self._places)

    def with_parameters(self, leaves: Sequence[Any]) -> Any:
        """The table that the function is given, around an engine's own leaves."""
        if any(map(level_of, leaves)):
            raise GradientError(
                "An engine that wraps its values cannot differentiate in a Series or DataFrame. "
                "Use backend=Cached(), or convert it with np.asarray."
            )
        if self._is_one_array:
            return self.gradient(leaves)
        given, places = dict(zip(self._places, leaves, strict=True)), range(self._table.shape[1])
        columns = [given[at] if at in given else self._table.iloc[:, at].array for at in places]
        return self._around(columns, list(places))

    def _around(self, arrays: Sequence[Any], places: list[int]) -> Any:
        table, pandas = self._table, sys.modules["pandas"]
        if table.ndim == 1:
            return pandas.Series(arrays[0], table.index, name=table.name, copy=False)
        data = arrays[0] if self._is_one_array else dict(enumerate(arrays))
        frame = pandas.DataFrame(data, table.index, copy=False)
        frame.columns = table.columns[places]
        return frame
