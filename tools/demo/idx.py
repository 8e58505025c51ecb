"""Reading a folder of IDX files, the format of MNIST and Fashion-MNIST."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


class DataError(Exception):
    """A data file is missing or wrong."""


def read_folder(folder: Path) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Give the training and the test ``(images, labels)``, as bytes."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Pass the one that holds the four IDX files.")
    folder = _locate(folder)
    train, test = _read_pair(folder, "train"), _read_pair(folder, "t10k")
    if train[0].shape[1:] != test[0].shape[1:]:
        raise DataError(
            f"{_find(folder, 'train-images', 3)} has images of shape {train[0].shape[1:]}, and "
            f"{_find(folder, 't10k-images', 3)} of {test[0].shape[1:]}. Use files of one data set."
        )
    return train, test


def _locate(folder: Path) -> Path:
    """Look also where torchvision puts the files below its root, as in ``MNIST/raw``."""
    for below in ("", "raw/", "*/raw/"):
        found = sorted({path.parent for path in folder.glob(f"{below}train-images*")})
        if len(found) > 1:
            raise DataError(f"{folder} holds several data sets. Pass one of {[*map(str, found)]}.")
        if found:
            return found[0]
    return folder


def _read_pair(folder: Path, part: str) -> tuple[Array, Array]:
    image_file, label_file = _find(folder, f"{part}-images", 3), _find(folder, f"{part}-labels", 1)
    images, labels = _read(image_file, 3), _read(label_file, 1)
    if len(images) != len(labels):
        raise DataError(
            f"{image_file} has {len(images)} images, and {label_file} has {len(labels)} labels. "
            "Use files of one data set."
        )
    if not len(images) or min(images.shape[1:]) < 4:
        raise DataError(f"{image_file} has shape {images.shape}. It needs images of 4x4 or more.")
    return images, labels


def _find(folder: Path, stem: str, rank: int) -> Path:
    """Unpacking tools turn the dash before ``idx`` into a dot, or make a folder for each file."""
    names = [f"{stem}{mark}idx{rank}-ubyte{end}" for mark in "-." for end in ("", ".gz")]
    for parent in (folder, *(folder / name for name in names)):
        for name in names:
            if (parent / name).is_file():
                return parent / name
    raise DataError(f"{folder / names[0]} is missing. It may also be named {', '.join(names[1:])}.")


def _read(path: Path, rank: int) -> Array:
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):  # Browsers unpack files and leave the name as it was.
            data = gzip.decompress(data)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is cut short or damaged ({error}). Fetch it again.") from error
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error

    header, magic = 4 + 4 * rank, bytes([0, 0, 8, rank])
    if not magic.startswith(data[:4]):
        raise DataError(
            f"{path} is not an IDX file of {'images' if rank == 3 else 'labels'}: it starts with "
            f"{data[:4].hex()} and not {magic.hex()}."
        )
    if len(data) < header:
        raise DataError(f"{path} is cut short, inside its header. Fetch it again.")
    shape = struct.unpack_from(f">{rank}I", data, 4)
    size = header + math.prod(shape)
    if len(data) != size:
        raise DataError(
            f"{path} is {'cut short' if len(data) < size else 'too long'}: its shape {shape} needs "
            f"{size} bytes, and it has {len(data)}. Fetch it again."
        )
    return np.frombuffer(data, np.uint8, offset=header).reshape(shape)
