"""Checksums of arrays, wherever they are kept and however they lie in memory."""

import math
import re
import zlib
from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.frames import columns_of, is_pandas, number_dtype
from plait.functors.origins import package_of

MOST_BYTES = 2**30
BLOCK_BYTES = 2**22

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def holds_values(value: Any) -> bool:
    return functors.is_array(value) or is_pandas(value) or functors.is_sparse(value)


def describe_values(value: Any) -> str:
    """Give the dtype, the shape and a checksum of an array, a sparse matrix or a pandas object."""
    value = devices.unwrap(value)
    checksum = 0
    for array in _arrays(value):
        checksum = _checksum(array, checksum)
    return f"{getattr(value, 'dtype', 'a frame')}{tuple(value.shape)} with checksum {checksum:08x}"


def _arrays(value: Any) -> list[Any]:
    if is_pandas(value):
        labels = np.array([*map(str, getattr(value, "columns", ()))])
        return [labels, *map(_column, columns_of(value))]
    if functors.is_sparse(value):
        rows = value.tocsr()
        return [rows.data, rows.indices, rows.indptr]
    if isinstance(value, np.ma.MaskedArray):
        return [value.filled(), np.ma.getmaskarray(value)]
    if package_of(type(value).__module__) == "torch":
        value = value.detach().cpu()
        return [value.float() if str(value.dtype) == "torch.bfloat16" else value]
    return [value]


def _column(column: Any) -> Any:
    dtype = number_dtype(column)
    if dtype is None or isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    return column.to_numpy(np.promote_types(dtype, np.float64), na_value=np.nan)


def _checksum(array: Any, checksum: int) -> int:
    """Of a very large array, which may be on a disk, read only evenly spaced blocks of rows."""
    if not array.shape:
        return zlib.crc32(_bytes(array[...]), checksum)
    length = array.shape[0]
    row_bytes = max(math.prod(array.shape[1:]) * array.dtype.itemsize, 1)
    rows = max(BLOCK_BYTES // row_bytes, 1)
    stride = rows * max(math.ceil(length * row_bytes / MOST_BYTES), 1)
    for start in range(0, length, stride):
        checksum = zlib.crc32(_bytes(array[start : start + rows]), checksum)
    return checksum


def _bytes(block: Any) -> bytes:
    array = np.asarray(devices.cpu(block))
    if not array.dtype.hasobject:
        return array.tobytes()
    return b"\0".join(map(_item_bytes, array.flat))


def _item_bytes(item: Any) -> bytes:
    if isinstance(item, np.ndarray):
        return _bytes(item)
    return _ADDRESS.sub("", repr(item)).encode()
