"""How PyTorch names and lays out the parameters of each layer that plait has too."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plait import functors, nn

NORMS = nn.BatchNorm | nn.LayerNorm | nn.RMSNorm | nn.GroupNorm | nn.InstanceNorm | nn.Scale
PROJECTIONS = "query", "key", "value"
BLOCK_NAMES = {
    "norm1": "attention_norm",
    "self_attn": "attention",
    "norm2": "mlp_norm",
    "linear1": "expand",
    "linear2": "contract",
}


class Tensor(NamedTuple):
    """An array on its way from a file to a model.

    Attributes:
        sources: The keys in the file that it was made from.
        name: Its dotted path from the node that it has reached.
        array: Its values, or None if they could not be laid out as its layer needs.
    """

    sources: tuple[str, ...]
    name: str
    array: Any

    @property
    def source(self) -> str:
        """Where it came from, for messages."""
        return " + ".join(self.sources)

    def changed(self, name: str, change: Callable[[Any], Any] = np.asarray) -> "Tensor":
        """Give this tensor under another name, in another layout."""
        try:
            return Tensor(self.sources, name, None if self.array is None else change(self.array))
        except ValueError:  # It has the wrong shape, which is reported with every other fault.
            return Tensor(self.sources, name, None)


def translate(node: Any, tensors: list[Tensor]) -> list[Tensor]:
    """Rename and lay out tensors for a tree. One that no layer knows is left as it is."""
    for types, layout in _LAYOUTS:
        if isinstance(node, types):
            tensors = layout(node, tensors)
            break
    for path, layer in sublayers(node):
        prefix = f"{path}."
        inside = [each for each in tensors if each.name.startswith(prefix)]
        inside = translate(layer, [each.changed(each.name.removeprefix(prefix)) for each in inside])
        tensors = [each for each in tensors if not each.name.startswith(prefix)]
        tensors += [each.changed(prefix + each.name) for each in inside]
    return tensors


def sublayers(node: Any) -> list[tuple[functors.KeyPath, nn.Module]]:
    """List the nearest modules below a node. A shared one is listed under each of its paths."""

    def is_sublayer(part: Any) -> bool:
        return part is not node and isinstance(part, nn.Module)

    flat = functors.flatten(node, is_leaf=is_sublayer)
    pairs = zip(flat.leaves, flat.all_paths(), strict=True)
    return [(path, leaf) for leaf, paths in pairs if is_sublayer(leaf) for path in paths]


Layout = Callable[[Any, list[Tensor]], list[Tensor]]


def _weight_layout(change: Callable[[Any], Any]) -> Layout:
    return lambda _, tensors: [
        each.changed("weight", change) if each.name == "weight" else each for each in tensors
    ]


def _renamed(tensors: list[Tensor], names: dict[str, str]) -> list[Tensor]:
    """Replace the first component of each name."""
    parts = [each.name.partition(".") for each in tensors]
    return [
        each.changed(names.get(first, first) + dot + rest)
        for each, (first, dot, rest) in zip(tensors, parts, strict=True)
    ]


def _norm(_: Any, tensors: list[Tensor]) -> list[Tensor]:
    used = [each for each in tensors if each.name != "num_batches_tracked"]
    return _renamed(used, {"weight": "scale"})


def _attention(_: Any, tensors: list[Tensor]) -> list[Tensor]:
    result = []
    for each in _renamed(tensors, {"out_proj": "output"}):
        if stacked := re.fullmatch(r"in_proj[._](weight|bias)", each.name):
            for at, part in enumerate(PROJECTIONS):
                result.append(each.changed(f"{part}.{stacked[1]}", _third(at)))
        else:
            result.append(each)
    return result


def _third(at: int) -> Callable[[Any], Any]:
    return lambda array: np.split(np.atleast_1d(array), 3)[at]


def _transformer_block(_: Any, tensors: list[Tensor]) -> list[Tensor]:
    return _renamed(tensors, BLOCK_NAMES)


def _recurrence(layer: Any, tensors: list[Tensor]) -> list[Tensor]:
    """PyTorch has a bias for the input and one for the state, where their sum is enough."""
    weights = {"weight_ih": "input_weight", "weight_hh": "hidden_weight"}
    result, biases = [], {}
    for each in tensors:
        name = each.name.removesuffix("_l0")
        if name in weights:
            result.append(each.changed(weights[name], np.transpose))
        elif name in ("bias_ih", "bias_hh") and name not in biases:
            biases[name] = each
        else:
            result.append(each)
    if len(biases) < 2:
        return [*result, *biases.values()]
    of_input, of_state = biases["bias_ih"], biases["bias_hh"]
    if isinstance(layer, nn.GRU | nn.GRUCell):  # Its reset gate multiplies the last third.
        result.append(of_state.changed("candidate_bias", _third(2)))
        of_state = of_state.changed("bias", _without_last_third)

    def add_to_input(array: Any) -> Any:
        return np.stack([of_input.array, array]).sum(axis=0, dtype=np.float64)

    total = of_state.changed("bias", add_to_input)
    return [*result, total._replace(sources=of_input.sources + of_state.sources)]


def _without_last_third(array: Any) -> Any:
    reset, update, candidate = np.split(np.atleast_1d(array), 3)
    return np.concatenate([reset, update, np.zeros_like(candidate)])


def _bidirectional(_: Any, tensors: list[Tensor]) -> list[Tensor]:
    result = []
    for each in tensors:
        if match := re.fullmatch(r"(\w+_l0)(_reverse)?", each.name):
            each = each.changed(f"{'backward' if match[2] else 'forward'}.{match[1]}")
        result.append(each)
    return result


def _container(container: Any, tensors: list[Tensor]) -> list[Tensor]:
    """A ``Sequential`` has no ``layers`` in its keys, and a stacked RNN numbers them at the end."""
    keys = [str(key) for key in keys_of(container.layers)]
    recurrent = [
        key
        for key in keys_of(container.layers)
        if isinstance(container.layers[key], nn.RNN | nn.LSTM | nn.GRU | nn.Bidirectional)
    ]
    result = []
    for each in tensors:
        stacked = re.fullmatch(r"(\w+_[ih]h)_l(\d+)(_reverse)?", each.name)
        if stacked and int(stacked[2]) < len(recurrent):
            name = f"{stacked[1]}_l0{stacked[3] or ''}"
            each = each.changed(f"layers.{recurrent[int(stacked[2])]}.{name}")
        elif each.name.partition(".")[0] in keys:
            each = each.changed(f"layers.{each.name}")
        result.append(each)
    return result


def keys_of(layers: Any) -> list[Any]:
    return list(layers if isinstance(layers, dict) else range(len(layers)))


def _weight_norm(norm: nn.WeightNorm, tensors: list[Tensor]) -> list[Tensor]:
    name = norm.name

    def as_scale(lengths: Any) -> Any:
        """PyTorch keeps the weight's axes, which shows whether it normalised along the same one."""
        (laid_out,) = translate(norm.layer, [Tensor((), name, lengths)])
        others = [axis for axis in range(lengths.ndim) if axis != norm.axis]
        return np.squeeze(laid_out.array, tuple(others))

    result = []
    for each in tensors:
        if each.name in (f"{name}_g", f"parametrizations.{name}.original0"):
            each = each.changed("scale", as_scale)
        elif each.name in (f"{name}_v", f"parametrizations.{name}.original1"):
            each = each.changed(f"layer.{name}")
        elif each.name != "scale" and not each.name.startswith("layer."):
            each = each.changed(f"layer.{each.name}")
        result.append(each)
    return result


_LAYOUTS: list[tuple[Any, Layout]] = [
    (nn.Dense, _weight_layout(np.transpose)),
    (nn.Conv | nn.ConvTranspose, _weight_layout(lambda w: np.moveaxis(w, (0, 1), (-1, -2)))),
    (nn.Bilinear, _weight_layout(lambda w: np.moveaxis(w, 0, -1))),
    (NORMS, _norm),
    (nn.MultiHeadAttention, _attention),
    (nn.TransformerBlock, _transformer_block),
    (nn.RNN | nn.LSTM | nn.GRU | nn.RNNCell | nn.LSTMCell | nn.GRUCell, _recurrence),
    (nn.Bidirectional, _bidirectional),
    (nn.Chain | nn.Parallel | nn.Maxout | nn.PairwiseFusion, _container),
    (nn.WeightNorm, _weight_norm),
]
