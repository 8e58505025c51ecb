"""Loading the weights of a PyTorch model from a safetensors file, with no need for PyTorch."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from plait import devices, functors, nn

from .._paths import PathLike, expanded
from .flattening import channels_last, readers_of_images
from .layouts import Tensor, translate
from .patterns import compile_pattern, rename, select
from .shards import read_model

Model = TypeVar("Model")


def load_pytorch(
    path: PathLike,
    model: Model,
    *,
    names: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
    keep: Iterable[str] = (),
    transposed: Iterable[str] = (),
    flattened: Mapping[str, int] | None = None,
) -> Model:
    """Load a PyTorch ``state_dict`` from a safetensors file into a model, and return the model.

    Each layer finds its parameters under PyTorch's names and in PyTorch's layouts, and a `Chain`
    stands for a ``Sequential``. Values take the model's dtype and device. If any key is missing,
    extra or misshapen, a ValueError lists them all and nothing is loaded.

    The options are patterns. A pattern matches the first components of a dotted name, with ``*``
    for any one component, and it is an error if it matches nothing.

    Args:
        path: The file, the ``.index.json`` of a model in shards, or the folder that holds either.
            The tensors may be float16 and bfloat16.
        model: Any tree of layers and arrays. It is changed in place.
        names: From patterns for the file's keys to the model's paths, such as
            ``{"h.*.ln_1": "blocks.*.norm"}``. Of those that match a key, the longest is used.
        ignore: Keys of the file that are not wanted.
        keep: Paths of the model that keep their values, such as a new head.
        transposed: Keys whose matrices are ``(in, out)``, as those of GPT-2 are.
        flattened: The keys of linear layers that read flattened images, each with the number of
            channels. PyTorch flattens channels first, so their columns must be reordered.

    >>> import tempfile
    >>> from safetensors.numpy import save_file
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = f"{folder}/model.safetensors"
    ...     save_file({"fc.weight": np.array([[1, 2]], np.float16)}, path)
    ...     model = load_pytorch(path, nn.Chain(nn.Dense(2, 1, bias=False)), names={"fc": "0"})
    >>> model[0].weight
    array([[1.],
           [2.]], dtype=float32)
    """
    arrays = read_model(expanded(path))
    state, faults = fitted(arrays, model, names or {}, transposed, flattened or {}, ignore, keep)
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise ValueError(
            f"{path} does not fit the model, so nothing was loaded:{listed}\n"
            "Map keys with names=, drop them with ignore=, or spare a part of the model with keep=."
        )
    try:
        return nn.load_state(model, state)
    except ValueError as error:
        raise ValueError(f"{path} could not be loaded. {error}") from None


def fitted(
    arrays: Mapping[str, Any],
    model: Any,
    names: Mapping[str, str],
    transposed: Iterable[str],
    flattened: Mapping[str, int],
    ignore: Iterable[str] = (),
    keep: Iterable[str] = (),
) -> tuple[dict[str, Any], list[str]]:
    """Give the model's state from the arrays of a file, and a list of what does not fit."""
    places = _places(model)
    paths = [name for _, aliases in places for name in aliases]
    faults: list[str] = []
    ignored = select("ignore", ignore, arrays, faults)
    kept = select("keep", keep, paths, faults)
    renamed = select("names", names, arrays, faults)
    turned = select("transposed", transposed, arrays, faults)
    reordered = select("flattened", flattened, arrays, faults)

    tensors = []
    for key in sorted(arrays.keys() - ignored.keys()):
        name = rename(key, renamed[key], names[renamed[key]]) if key in renamed else key
        tensor = Tensor((key,), name, arrays[key])
        if key in turned:
            tensor = tensor.changed(name, np.transpose)
        if key in reordered and arrays[key].ndim == 2:
            channels = flattened[reordered[key]]
            tensor = tensor.changed(name, functools.partial(channels_last, channels))
        tensors.append(tensor)

    found: dict[str, Tensor] = {}
    for tensor in translate(model, tensors):
        if (earlier := found.setdefault(tensor.name, tensor)) is not tensor:
            faults.append(f"twice: {earlier.source} and {tensor.source} both go to {tensor.name}")
    for name, channels in readers_of_images(model):
        if name in found and name not in kept and found[name].source not in reordered:
            faults.append(
                f"order: {name} reads flattened images, which PyTorch orders channels first. If "
                f"they have {channels} channels, pass flattened={ {found[name].source: channels} }"
            )
    return _match(places, found, kept, arrays, faults), faults


def _places(model: Any) -> list[tuple[Any, list[str]]]:
    """List the leaves that `nn.state` would, each with all of its paths."""
    flat = functors.flatten(model)
    trainable = set(flat.trainable)
    return [
        (devices.unwrap(leaf), [str(path) for path in paths])
        for at, (leaf, paths) in enumerate(zip(flat.leaves, flat.all_paths(), strict=True))
        if functors.is_array(leaf) or at in trainable
    ]


def _match(
    places: list[tuple[Any, list[str]]],
    found: dict[str, Tensor],
    kept: Mapping[str, str],
    arrays: Mapping[str, Any],
    faults: list[str],
) -> dict[str, Any]:
    """Give the state to be loaded, and note each key that is missing, misshapen or extra."""
    state, unused = {}, dict(found)
    for leaf, aliases in places:
        given = [unused.pop(name) for name in aliases if name in unused]
        if any(name in kept for name in aliases):
            state[aliases[0]] = leaf
            continue
        if not given:
            faults.append(f"missing: {aliases[0]} {np.shape(leaf)} gets nothing from the file")
        for tensor in given:
            if tensor.array is None or tensor.array.shape != np.shape(leaf):
                shapes = " + ".join(str(arrays[key].shape) for key in tensor.sources)
                here = (
                    "" if tensor.array is None else f", or {tensor.array.shape} in plait's layout"
                )
                faults.append(
                    f"misshapen: {tensor.source} is {shapes}{here}, and {tensor.name} is "
                    f"{np.shape(leaf)}"
                )
            state[tensor.name] = tensor.array
    for tensor in unused.values():
        if not any(compile_pattern(pattern).match(tensor.name) for pattern in set(kept.values())):
            goes = "" if tensor.name == tensor.source else f" would go to {tensor.name}, which"
            faults.append(f"extra: {tensor.source}{goes} is not in the model")
    return state
