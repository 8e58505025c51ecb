"""Writing a model as the ``state_dict`` of its PyTorch twin, with no need for PyTorch."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._checkpoints.file import replace_file
from .._paths import PathLike, expanded
from .._tensors import pieces_of_file
from .exports import Export, export
from .flattening import channels_first
from .layouts import PROJECTIONS
from .load import fitted
from .patterns import compile_pattern, rename, select


def save_pytorch(
    path: PathLike,
    model: Any,
    *,
    names: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
    transposed: Iterable[str] = (),
    flattened: Mapping[str, int] | None = None,
) -> None:
    """Write a model to a safetensors file, under PyTorch's names and in PyTorch's layouts.

    It is the inverse of `load_pytorch`, and takes the same options: their patterns match the keys
    of the file. A tied array is written under each of its names, unless ``ignore`` drops some.
    Arrays keep their dtypes. If the file would not load back, a ValueError says why and nothing
    is written.

    >>> import tempfile
    >>> import safetensors.numpy
    >>> from plait import nn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = f"{folder}/model.safetensors"
    ...     save_pytorch(path, nn.Chain(nn.Dense(3, 2, bias=False)), names={"fc": "0"})
    ...     {key: array.shape for key, array in safetensors.numpy.load_file(path).items()}
    {'fc.weight': (2, 3)}
    """
    names, flattened = names or {}, flattened or {}
    transposed = [transposed] if isinstance(transposed, str) else list(transposed)
    stacks = all(set(ours.split(".")).isdisjoint(PROJECTIONS) for ours in names.values())
    exports = export(model, stacks)
    if not exports:
        raise ValueError(
            f"The model, a {type(model).__name__}, has no arrays to save. A class that holds them "
            "must be an nn.Module or a @functor."
        )
    arrays = {_key_of(each, names): each.array for each in exports}
    for key, pattern in select("flattened", flattened, arrays, []).items():
        if arrays[key].ndim == 2 and arrays[key].shape[1] % flattened[pattern] == 0:
            arrays[key] = channels_first(flattened[pattern], arrays[key])
    for key in select("transposed", transposed, arrays, []):
        arrays[key] = arrays[key].T
    _, faults = fitted(arrays, model, names, transposed, flattened)
    ignored = select("ignore", ignore, arrays, faults)
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise ValueError(f"{path} would not load back into the model, so it was not saved:{listed}")
    kept = {key: np.asarray(x, order="C") for key, x in arrays.items() if key not in ignored}
    replace_file(expanded(path), pieces_of_file(kept, {"format": "pt"}))


def _key_of(export: Export, names: Mapping[str, str]) -> str:
    """Apply ``names`` backward, by the pattern that leaves least of one of the array's names."""
    matches = [
        (name[match.end() :], name, ours, theirs)
        for name in export.names
        for theirs, ours in names.items()
        if (match := compile_pattern(ours).match(name))
    ]
    if not matches:
        return export.names[0]
    _, name, ours, theirs = min(
        matches, key=lambda m: (bool(m[0]), m[0].count("."), m[2].count("*"))
    )
    return rename(name, ours, theirs)
