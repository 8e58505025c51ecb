"""A model's arrays under PyTorch's names and in its layouts: the inverse of `layouts`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plait import devices, functors, nn

from .layouts import BLOCK_NAMES, NORMS, PROJECTIONS, keys_of, sublayers


class Export(NamedTuple):
    """An array on its way from a model to a file.

    Attributes:
        names: Each name by which `load_pytorch` would find its place. PyTorch's own is first.
        array: Its values, in PyTorch's layout.
    """

    names: tuple[str, ...]
    array: Any

    def under(self, path: object) -> "Export":
        """Give this export as the layer's parent knows it."""
        return Export(tuple(f"{path}.{name}" for name in self.names), self.array)

    def renamed(self, rename: Callable[[str], str]) -> "Export":
        """Put new names ahead of those that it has."""
        return Export(tuple(dict.fromkeys([*map(rename, self.names), *self.names])), self.array)


def export(node: Any, stacks: bool) -> list[Export]:
    """List the arrays of a tree, with a tied one under each of its paths.

    With ``stacks``, the three projections of attention are joined, as ``in_proj`` has them.
    """
    flat = functors.flatten(node, is_leaf=lambda n: n is not node and isinstance(n, nn.Module))
    trainable = set(flat.trainable)
    found = [
        Export((str(path),), np.asarray(devices.cpu(devices.unwrap(leaf))))
        for at, (leaf, paths) in enumerate(zip(flat.leaves, flat.all_paths(), strict=True))
        if functors.is_array(leaf) or at in trainable
        for path in paths
    ]
    for path, layer in sublayers(node):
        found += [each.under(path) for each in export(layer, stacks)]
    if isinstance(node, nn.MultiHeadAttention) and stacks:
        found = _stacked(_stacked(found, "weight"), "bias")
    return _laid_out(node, found)


def _laid_out(node: Any, exports: list[Export]) -> list[Export]:
    for types, layout in _LAYOUTS:
        if isinstance(node, types):
            return layout(node, exports)
    return exports


Layout = Callable[[Any, list[Export]], list[Export]]


def _weight_layout(change: Callable[[Any], Any]) -> Layout:
    return lambda _, exports: [
        Export(each.names, change(each.array)) if each.names == ("weight",) else each
        for each in exports
    ]


def _renaming(names: dict[str, str]) -> Layout:
    """Replace the first component of each name."""

    def rename(name: str) -> str:
        first, dot, rest = name.partition(".")
        return names.get(first, first) + dot + rest

    return lambda _, exports: [each.renamed(rename) for each in exports]


def _norm(layer: Any, exports: list[Export]) -> list[Export]:
    if isinstance(layer, nn.BatchNorm):
        exports = [*exports, Export(("num_batches_tracked",), np.zeros((), np.int64))]
    return _renaming({"scale": "weight"})(layer, exports)


def _stacked(exports: list[Export], kind: str) -> list[Export]:
    wanted = [f"{projection}.{kind}" for projection in PROJECTIONS]
    parts = {each.names[0]: each.array for each in exports if each.names[0] in wanted}
    if len(parts) < len(wanted) or len({part.shape for part in parts.values()}) > 1:
        return exports
    joined = np.concatenate([parts[name] for name in wanted])
    others = [each for each in exports if each.names[0] not in wanted]
    return [Export((f"in_proj_{kind}", f"in_proj.{kind}"), joined), *others]


def _recurrence(layer: Any, exports: list[Export]) -> list[Export]:
    """All of a bias goes to the input's, but for the part that a GRU's reset gate multiplies."""
    arrays = {each.names[0]: each.array for each in exports}
    theirs = {"weight_ih": arrays["input_weight"].T, "weight_hh": arrays["hidden_weight"].T}
    if "bias" in arrays:
        of_state = np.zeros_like(arrays["bias"])
        if "candidate_bias" in arrays:
            of_state[-len(arrays["candidate_bias"]) :] = arrays["candidate_bias"]
        theirs |= {"bias_ih": arrays["bias"], "bias_hh": of_state}
    suffix = "_l0" if isinstance(layer, nn.RNN | nn.LSTM | nn.GRU) else ""
    ours = "input_weight", "hidden_weight", "bias", "candidate_bias"
    others = [each for each in exports if each.names[0] not in ours]
    return [*(Export((name + suffix,), array) for name, array in theirs.items()), *others]


def _bidirectional(_: Any, exports: list[Export]) -> list[Export]:
    def rename(name: str) -> str:
        direction, _, rest = name.partition(".")
        return {"forward": rest, "backward": f"{rest}_reverse"}.get(direction, name)

    return [each.renamed(rename) for each in exports]


def _container(container: Any, exports: list[Export]) -> list[Export]:
    """A chain whose arrays are all in recurrent layers is one layer with ``num_layers``."""
    layers = container.layers
    filled = [key for key in keys_of(layers) if functors.trainables(layers[key])]
    is_stack = isinstance(container, nn.Chain) and all(
        isinstance(layers[key], nn.RNN | nn.LSTM | nn.GRU | nn.Bidirectional) for key in filled
    )
    depths = {str(key): depth for depth, key in enumerate(filled) if is_stack}

    def in_stack(name: str) -> str:
        key, _, rest = name.partition(".")
        return rest.replace("_l0", f"_l{depths[key]}") if key in depths else name

    return [
        each.renamed(lambda name: name.removeprefix("layers.")).renamed(in_stack)
        for each in exports
    ]


def _weight_norm(norm: nn.WeightNorm, exports: list[Export]) -> list[Export]:
    if norm.name != "weight":
        raise ValueError(
            f"A WeightNorm of {norm.name} cannot be written for PyTorch. Put its folded() layer "
            "in its place."
        )
    prefix, rank = f"parametrizations.{norm.name}", getattr(norm.layer, norm.name).ndim
    result = []
    for each in exports:
        if each.names == ("scale",):
            lengths = each.array.reshape([-1 if axis == norm.axis else 1 for axis in range(rank)])
            laid_out = _laid_out(norm.layer, [Export((norm.name,), lengths)])[-1]
            result.append(Export((f"{prefix}.original0",), laid_out.array))
        elif f"layer.{norm.name}" in each.names:
            result.append(Export((f"{prefix}.original1",), each.array))
        else:
            result.append(each.renamed(lambda name: name.removeprefix("layer.")))
    return result


_LAYOUTS: list[tuple[Any, Layout]] = [
    (nn.Dense, _weight_layout(np.transpose)),
    (nn.Conv | nn.ConvTranspose, _weight_layout(lambda w: np.moveaxis(w, (-1, -2), (0, 1)))),
    (nn.Bilinear, _weight_layout(lambda w: np.moveaxis(w, -1, 0))),
    (NORMS, _norm),
    (nn.MultiHeadAttention, _renaming({"output": "out_proj"})),
    (nn.TransformerBlock, _renaming({ours: theirs for theirs, ours in BLOCK_NAMES.items()})),
    (nn.RNN | nn.LSTM | nn.GRU | nn.RNNCell | nn.LSTMCell | nn.GRUCell, _recurrence),
    (nn.Bidirectional, _bidirectional),
    (nn.Chain | nn.Parallel | nn.Maxout | nn.PairwiseFusion, _container),
    (nn.WeightNorm, _weight_norm),
]
