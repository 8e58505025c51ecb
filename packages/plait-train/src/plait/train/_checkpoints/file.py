"""The file of a checkpoint: safetensors, with a version and a JSON record in its metadata."""

import glob
import json
import os
import secrets
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from plait import devices, functors

from .._paths import PathLike
from .._tensors import TensorFile, pieces_of_file

VERSION = 1
_RECORD = "@record"


class CheckpointError(ValueError):
    """A file is not a checkpoint that can be loaded here. Nothing was changed.

    >>> from plait.train import load
    >>> load(os.__file__, {"weight": np.ones(2)})
    Traceback (most recent call last):
    plait.train._checkpoints.file.CheckpointError: ...os.py is not a safetensors file...
    """


@dataclass
class Contents:
    arrays: dict[str, Any]
    record: dict[str, Any]

    def copies_under(self, prefix: str) -> dict[str, Any]:
        """Those of `arrays_under`, in memory, so that they outlive the file."""
        return {name: np.copy(array) for name, array in self.arrays_under(prefix).items()}

    def arrays_under(self, prefix: str) -> dict[str, Any]:
        """The arrays whose names start with a prefix, by the rest of their names."""
        return {
            name.removeprefix(prefix): array
            for name, array in self.arrays.items()
            if name.startswith(prefix)
        }


def write(path: PathLike, contents: Contents) -> None:
    arrays = {name: _storable(path, name, array) for name, array in contents.arrays.items()}
    pairs = [name for name, array in contents.arrays.items() if array.dtype.kind == "c"]
    record = json.dumps({**contents.record, "complex": pairs})
    metadata = {
        "format": "plait",
        "format_version": str(VERSION),
        "record": record,
        "checksums": json.dumps(_checksums(arrays, record)),
    }
    replace_file(path, pieces_of_file(arrays, metadata))


def replace_file(path: PathLike, pieces: list[Any]) -> None:
    """Replace a file in one step: after any failure or crash it is the old one or the new."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            for piece in pieces:
                file.write(piece)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except OSError as error:
        raise OSError(
            error.errno,
            f"The checkpoint {path} was not saved, and any earlier file there is as it was: "
            f"{error.strerror or error}",
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def prepare(path: PathLike) -> None:
    """Check before a long run that it can save, and clear what killed saves left behind."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The checkpoint {path} needs the folder {target.parent}. Make it.")
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)


def read(path: PathLike) -> Contents:
    """The arrays are read-only views of the file. Copy any that is to be kept."""
    with open(path, "rb", buffering=0) as file:
        start = file.read(9)
    try:
        tensors = TensorFile(path)
        _check_version(path, metadata := tensors.metadata)
        arrays = tensors.arrays()
        _check_sums(path, arrays, metadata)
        record = json.loads(metadata["record"])
        for name in record["complex"]:
            pairs = np.ascontiguousarray(arrays[name])
            arrays[name] = pairs.view(np.promote_types(pairs.dtype, np.complex64))[..., 0]
    except safetensors.SafetensorError as error:
        if start[8:] in (b"{", b""):
            cause = f"is cut short or damaged ({error}). Restore it from a copy"
        else:
            cause = "is not a safetensors file, and so not a plait checkpoint. Check the path"
        raise CheckpointError(f"{path} {cause}.") from error
    except (json.JSONDecodeError, LookupError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error
    return Contents(arrays, record)


def damaged(path: PathLike, error: Exception) -> CheckpointError:
    return CheckpointError(f"{path} has a damaged record ({error!r}). Restore it from a copy.")


def _check_version(path: PathLike, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "plait" or not version.isdecimal():
        raise CheckpointError(
            f"{path} is a safetensors file, but not a plait checkpoint: its metadata has no plait "
            "format version. For weights from PyTorch, use train.load_pytorch."
        )
    if int(version) > VERSION:
        raise CheckpointError(
            f"{path} has format version {version}, which is newer than the version {VERSION} that "
            "this plait-train reads. Upgrade plait-train."
        )


def _checksums(arrays: dict[str, Any], record: str) -> dict[str, int]:
    sums = {_RECORD: zlib.crc32(record.encode())}
    for name, array in arrays.items():
        layout = f"{array.dtype.name}{array.shape}"
        sums[name], data = zlib.crc32(layout.encode()), array.reshape(-1).view(np.uint8)
        for block in devices.extend.blocks_of(data):
            sums[name] = zlib.crc32(data[block], sums[name])
    return sums


def _check_sums(path: PathLike, arrays: dict[str, Any], metadata: dict[str, str]) -> None:
    """A name with no checksum passes: the file may have none, and a stray name is found later."""
    saved = json.loads(metadata.get("checksums", "{}"))
    for name, found in _checksums(arrays, metadata["record"]).items():
        if saved.get(name, found) != found:
            part = "record" if name == _RECORD else f"array, {name}"
            raise CheckpointError(
                f"{path} has a damaged {part}: its checksum does not match. Restore it from a "
                "copy. If you edited it, remove 'checksums' from its metadata."
            )


def _storable(path: PathLike, name: str, array: Any) -> Any:
    array = devices.cpu(array)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if functors.is_bfloat16(array.dtype):
        return np.asarray(array, order="C")
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise TypeError(
            f"The checkpoint {path} cannot hold {name}, an array of {array.dtype}. Convert it to "
            "numbers of at most 64 bits, or keep it outside the model."
        )
    # safetensors writes memory as it lies, and a checksum must be of the bytes in the file.
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C")
