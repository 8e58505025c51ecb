"""Reading and writing the tensors of a safetensors file, with no copy of them in memory."""

import json
import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors

from plait import devices, functors

from ._paths import PathLike

_DTYPES = {"BOOL": "?", "C64": "<c8", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}
_KINDS = {np.dtype(dtype): kind for kind, dtype in _DTYPES.items()}


def pieces_of_file(arrays: Mapping[str, Any], metadata: dict[str, str]) -> list[Any]:
    """Give the bytes of a file in pieces: its header, and views of arrays that are in C's order."""
    header: dict[str, Any] = {"__metadata__": metadata}
    views, start = [], 0
    # The widest go first, so that each array is aligned.
    for name, array in sorted(arrays.items(), key=lambda item: (-item[1].itemsize, item[0])):
        kind = "BF16" if functors.is_bfloat16(array.dtype) else _KINDS.get(array.dtype)
        if kind is None:
            raise TypeError(f"safetensors cannot hold {name}, an array of {array.dtype}.")
        offsets = [start, start := start + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        views.append(array.reshape(-1).view(np.uint8))
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *views]


class TensorFile:
    """A file whose layout is sound, or else a ``SafetensorError``.

    Attributes:
        metadata: The text in its header.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = path
        # The errors of open name the file, and those of safetensors, which checks it, do not.
        with open(path, "rb", buffering=0) as file, safetensors.safe_open(path, framework="numpy"):
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._start = 8 + int.from_bytes(self._mapping[:8], "little")
        self._entries = json.loads(self._mapping[8 : self._start])
        self.metadata: dict[str, str] = self._entries.pop("__metadata__", None) or {}

    def arrays(self, *, may_widen: bool = False) -> dict[str, Any]:
        """With ``may_widen``, bfloat16 is read as float32 if the package for it is missing."""
        return {name: self._array(name, may_widen) for name in sorted(self._entries)}

    def _array(self, name: str, may_widen: bool) -> Any:
        kind = self._entries[name]["dtype"]
        if kind in _DTYPES:
            return self._view(name, _DTYPES[kind])
        if kind != "BF16":
            raise TypeError(
                f"{self._path} holds {name} as {kind}, which NumPy does not have. Save it in "
                "bfloat16 or a wider type."
            )
        try:
            return self._view(name, devices.extend.bfloat16())
        except ImportError:
            if not may_widen:
                raise
        return _widened(self._view(name, "<u2"))

    def _view(self, name: str, dtype: Any) -> Any:
        entry = self._entries[name]
        offset = self._start + entry["data_offsets"][0]
        return np.ndarray(entry["shape"], dtype, self._mapping, offset)


def _widened(halves: Any) -> Any:
    """A bfloat16 is the upper half of a float32."""
    bits = np.empty(halves.shape, np.uint32)
    for block in devices.extend.blocks_of(halves):
        bits[block] = halves[block].astype(np.uint32) << 16
    return bits.view(np.float32)
