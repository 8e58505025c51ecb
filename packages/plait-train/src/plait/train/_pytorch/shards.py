"""Finding the files of a model that is given as a folder, or as the index of its shards."""

import json
import re
from pathlib import Path
from typing import Any

from .file import read_tensors

_SHARD = re.compile(r"(?P<stem>.+)-(?P<number>\d+)-of-(?P<count>\d+)\.safetensors")


def read_model(path: Path) -> dict[str, Any]:
    """Read the tensors of a safetensors file, of the shards that an index lists, or of a folder."""
    if path.is_dir():
        return _read_folder(path)
    return _read_index(path) if path.suffix.lower() == ".json" else read_tensors(path)


def _read_folder(folder: Path) -> dict[str, Any]:
    # macOS leaves a hidden twin beside each file that it copies.
    files = sorted(folder.glob("[!.]*.safetensors.index.json")) or sorted(
        folder.glob("[!.]*.safetensors")
    )
    if not files:
        raise FileNotFoundError(
            f"{folder} holds no .safetensors file. Pass the folder that does, or convert a .bin or "
            ".pt file with safetensors.torch.save_file."
        )
    shards = [match for file in files if (match := _SHARD.fullmatch(file.name))]
    if len(shards) == len(files) and len({(s["stem"], s["count"]) for s in shards}) == 1:
        return _read_numbered(files, int(shards[0]["count"]))
    if len(files) > 1:
        names = [file.name for file in files]
        raise ValueError(f"{folder} holds several models. Pass one of {names}.")
    return read_model(files[0])


def _read_numbered(files: list[Path], count: int) -> dict[str, Any]:
    if len(files) < count:
        raise FileNotFoundError(
            f"{files[0].parent} holds only {len(files)} of {count} shards, "
            f"{[file.name for file in files]}. Download the rest."
        )
    arrays: dict[str, Any] = {}
    for file in files:
        shard = read_tensors(file)
        if twice := sorted(shard.keys() & arrays.keys()):
            raise ValueError(
                f"{file} holds {twice[0]}, and so does an earlier shard. Pass the shards' index, "
                "which says where each tensor is."
            )
        arrays |= shard
    return arrays


def _read_index(index: Path) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, keys in _keys_by_shard(index).items():
        file = index.parent / name
        if Path(name).anchor or ".." in Path(name).parts:
            raise ValueError(f"{index} lists {name}, outside its folder. Put the shard beside it.")
        if not file.is_file():
            raise FileNotFoundError(f"{index} lists the shard {name}, which is missing. Fetch it.")
        shard = read_tensors(file)
        if absent := [key for key in keys if key not in shard]:
            raise ValueError(
                f"{index} says that {name} holds {absent[0]}, and it does not. Download the index "
                "and the shards of one revision."
            )
        arrays |= {key: shard[key] for key in keys}
    return arrays


def _keys_by_shard(index: Path) -> dict[str, list[str]]:
    try:
        record = json.loads(index.read_bytes())
    except ValueError as error:
        raise ValueError(f"{index} is not whole JSON: {error}. Download it again.") from None
    places = record.get("weight_map") if isinstance(record, dict) else None
    if not isinstance(places, dict) or not all(isinstance(name, str) for name in places.values()):
        raise ValueError(
            f"{index} has no weight_map from tensors to files, so it is not an index of shards. "
            "Pass model.safetensors.index.json, or its folder."
        )
    keys: dict[str, list[str]] = {}
    for key, name in places.items():
        keys.setdefault(name, []).append(key)
    return keys
