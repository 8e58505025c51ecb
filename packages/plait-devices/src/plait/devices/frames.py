"""The frames, series and arrays of pandas as NumPy arrays, with no need for pandas itself."""

import numbers
import sys
from typing import Any

import numpy as np

__all__ = ["as_numbers", "columns_of", "is_pandas", "number_dtype"]


def is_pandas(value: Any) -> bool:
    """Tell whether a value is a frame, series, index or array of pandas."""
    if (pandas := sys.modules.get("pandas")) is None:
        return False
    kinds = pandas.DataFrame, pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray
    return isinstance(value, kinds)


def columns_of(table: Any) -> list[Any]:
    """List the columns as series. An object with one axis is one column."""
    frame = sys.modules["pandas"].DataFrame(table)
    return [frame.iloc[:, at] for at in range(frame.shape[1])]


def number_dtype(column: Any) -> np.dtype[Any] | None:
    """The dtype of the values that are not missing, or None if they are not all numbers."""
    if column.dtype == object:
        values = column.dropna().tolist()
        if not all(isinstance(value, numbers.Number | np.bool_) for value in values):
            return None
        dtype = np.array(values).dtype
    else:
        dtype = getattr(column.dtype, "categories", column).dtype
    dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))  # Nullable, or sparse.
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "biufc" else None


def as_numbers(value: Any) -> Any:
    """Convert a pandas object of numbers that NumPy would make an array of objects of.

    Those have columns that are nullable, or booleans beside other numbers. A missing value becomes
    NaN. Anything else is returned as it is.
    """
    if not is_pandas(value):
        return value
    columns = columns_of(value)
    if len({c.dtype for c in columns}) < 2 and all(map(_is_plain, columns)):
        return value
    dtypes = [dtype for column in columns if (dtype := number_dtype(column)) is not None]
    if len(dtypes) < len(columns):
        return value
    array = np.empty((len(value), len(columns)), _common_dtype(dtypes, columns))
    for at, column in enumerate(columns):
        is_present = column.notna().to_numpy(bool)
        array[is_present, at] = column[is_present].to_numpy(array.dtype)
        if not is_present.all():
            array[~is_present, at] = np.nan
    return array.reshape(value.shape)


def _is_plain(column: Any) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype != object


def _common_dtype(dtypes: list[np.dtype[Any]], columns: list[Any]) -> np.dtype[Any]:
    dtype = np.result_type(*dtypes)
    needs_nan = dtype.kind in "biu" and any(column.hasnans for column in columns)
    return np.dtype(np.float64) if needs_nan else dtype
