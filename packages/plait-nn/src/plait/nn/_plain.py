"""Plain arrays from the other things that data comes in: subclasses, tables and sparse matrices."""

from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices import frames
from plait.rules.context import in_machine_code
from plait.rules.engine import inspection, user_line

_PLAIN = frozenset({float, int, bool, list, tuple, type(None)})


@inspection
def is_foreign(x: Any) -> bool:
    """Tell whether a value stands for an array, and may not have an array's arithmetic."""
    if in_machine_code():
        return False
    if (cls := type(x)) is np.ndarray or isinstance(x, np.generic):
        return x.dtype.kind == "V" and functors.is_bfloat16(x.dtype)
    if cls in _PLAIN:
        return False
    if hasattr(cls, "__plait_primitive__") or hasattr(cls, "__plait_unwrap__"):
        return False  # An engine's own value, which would lose its gradient as an ndarray.
    if functors.is_array(x):
        if devices.device_of(x) != "cpu":
            return functors.is_bfloat16(x.dtype)
        return hasattr(x, "__array__")
    return hasattr(x, "__array__") or functors.is_sparse(x)


def as_plain(x: Any) -> Any:
    """Give a foreign value as an ndarray, and any other as it is.

    ``*`` would otherwise multiply an ``np.matrix`` as a matrix, and align a table by its index.
    A bfloat16 array is given in float32, since its own sums stop growing at 256 terms.
    """
    if not is_foreign(x):
        return x
    if functors.is_sparse(x):
        raise TypeError(
            f"{user_line()} passes a sparse matrix where only Dense, Dropout and the target of a "
            "loss take one. Put a Dense layer first, or convert the batch with toarray()."
        )
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise ValueError(
            f"{user_line()} passes an array with masked elements, which layers and losses cannot "
            "leave out. Replace them with filled(value). To leave them out of a loss, use "
            "ignore_label, or select from the losses that reduction='none' gives."
        )
    if functors.is_array(x) and devices.device_of(x) != "cpu":
        return x.astype(np.float32)
    array = np.asarray(frames.as_numbers(x))
    if array.dtype.kind not in "biufc" and frames.is_pandas(x):
        columns = frames.columns_of(x)
        odd = [column.name for column in columns if frames.number_dtype(column) is None]
        raise TypeError(
            f"{user_line()} passes a table whose columns {odd} do not hold numbers. Drop them, or "
            "encode them, as pandas.get_dummies does."
        )
    return array.astype(np.float32) if functors.is_bfloat16(array.dtype) else array
