"""Reading samples from one array or data set, without reading the rest."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.frames import as_numbers, is_pandas

Rows = slice | np.ndarray[Any, Any]


def is_data_set(node: Any) -> bool:
    """Tell whether a part of the data is indexed by sample, though it may look like a node."""
    if isinstance(node, list):
        # A list may be a tree of columns or a column of samples. Only samples hold scalars, or
        # repeat one structure.
        return any(map(_is_scalar, functors.fleaves(node[:1]))) or _are_records(node)
    is_indexable = hasattr(node, "__getitem__") and hasattr(node, "__len__")
    return is_indexable and not isinstance(node, dict | tuple | str | bytes)


def _are_records(items: list[Any]) -> bool:
    if len(items) < 2 or not isinstance(first := items[0], tuple | dict):
        return False
    return all(type(item) is type(first) and _keys(item) == _keys(first) for item in items)


def _keys(record: Any) -> Any:
    return record.keys() if isinstance(record, dict) else len(record)


def _is_scalar(leaf: Any) -> bool:
    return isinstance(leaf, numbers.Number | str | bytes) or getattr(leaf, "shape", None) == ()


def common_device(leaves: Iterable[Any]) -> str:
    """Name the device on which all the leaves are arrays, or else the host."""
    found = set()
    for leaf in leaves:
        if not functors.is_array(leaf) or (device := devices.device_of(leaf)) == "cpu":
            return "cpu"
        found.add(device)
    return found.pop() if len(found) == 1 else "cpu"


def take(source: Any, rows: Rows) -> Any:
    """Read a batch. A slice of an array is a view."""
    if isinstance(source, np.memmap):
        return np.asarray(source)[rows]
    if hasattr(source, "iloc"):  # A pandas object, whose [] looks up labels and not positions.
        return np.asarray(source.iloc[rows])
    if is_pandas(source):
        return np.asarray(source[rows])
    if functors.is_sparse(source):
        return source[rows]
    if functors.is_array(source):
        device = devices.device_of(source)
        if isinstance(rows, slice) or isinstance(devices.unwrap(source), np.ndarray):
            return source[rows]
        if device != "cpu":
            return source[devices.to(rows, device)]
    indices = range(rows.start, rows.stop) if isinstance(rows, slice) else rows.tolist()
    return _collate([source[index] for index in indices], indices)


def sample(source: Any, row: int) -> Any:
    """Read one sample. That of a sparse matrix is a matrix of one row."""
    if functors.is_sparse(source):
        return source[[row]]
    return take(source, slice(row, row + 1))[0] if is_pandas(source) else source[row]


def _collate(samples: list[Any], indices: Sequence[int]) -> Any:
    """Stack trees of the same structure along a new first axis."""

    def stack(path: functors.KeyPath, *column: Any) -> Any:
        for index, item in zip(indices, column, strict=True):
            if np.shape(item) != np.shape(column[0]):
                raise ValueError(
                    f"Samples {indices[0]} and {index} cannot be stacked: at {path.describe()} "
                    f"they have shapes {np.shape(column[0])} and {np.shape(item)}. Pad them."
                )
        if column[0] is None:
            return None
        if is_pandas(column[0]):
            column = tuple(map(as_numbers, column))
        return np.stack(column) if functors.is_array(column[0]) else np.array(column)

    return functors.fmap_with_path(stack, *samples, is_leaf=_is_row)


def _is_row(node: Any) -> bool:
    return isinstance(node, list) and all(isinstance(item, numbers.Number) for item in node)
