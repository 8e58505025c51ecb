"""Layers applied in turn."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from .._module import Module

Layer: TypeAlias = Callable[[Any], Any]


class Chain(Module):
    """Apply layers in turn. Any function of one argument is a layer.

    A chain is indexed by position or name. A slice is a chain that shares the same layers.

    Attributes:
        layers: A list, or a dict if the layers were named.

    >>> from plait import nn
    >>> model = nn.Chain(encode=nn.Dense(8, 2, nn.tanh), decode=nn.Dense(2, 8))
    >>> model["decode"]
    Dense(2, 8)
    >>> model[:1]
    Chain(
      encode=Dense(8, 2, tanh),  # 18 parameters
    )  # 18 parameters
    """

    layers: Any

    def __init__(self, /, *layers: Layer, **named: Layer) -> None:
        if layers and named:
            raise TypeError("Chain takes its layers by position or by name. Name all, or none.")
        for key, layer in named.items() or enumerate(layers):
            if not callable(layer) or (isinstance(layer, type) and issubclass(layer, Module)):
                raise TypeError(
                    f"layers.{key} of Chain must be a layer or a function, and is {layer!r}. Call "
                    "a class to make a layer, and unpack a list of layers with *."
                )
        self.layers = named or list(layers)

    def __call__(self, x: Any) -> Any:
        layers = self.layers
        for layer in layers.values() if isinstance(layers, dict) else layers:
            x = layer(x)
        return x

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers.values() if isinstance(self.layers, dict) else self.layers)

    def __getitem__(self, key: int | str | slice) -> Any:
        is_named = isinstance(self.layers, dict)
        if isinstance(key, str):
            if not is_named or key not in self.layers:
                names = list(self.layers) if is_named else "no names"
                raise KeyError(f"The chain has no layer {key!r}. Its layers have {names}.")
            return self.layers[key]
        if not isinstance(key, slice):
            return list(self)[key]
        part = Chain()
        part.layers = dict(list(self.layers.items())[key]) if is_named else self.layers[key]
        part._mode = self._mode
        return part
