"""Layers applied in turn."""

from typing import Any

from ._container import Container


class Chain(Container):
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

    def __call__(self, x: Any) -> Any:
        layers = self.layers
        for layer in layers.values() if isinstance(layers, dict) else layers:
            x = layer(x)
        return x

    def __getitem__(self, key: int | str | slice) -> Any:
        if not isinstance(key, slice):
            return super().__getitem__(key)
        part, layers = Chain(), self.layers
        part.layers = dict(list(layers.items())[key]) if isinstance(layers, dict) else layers[key]
        part._mode = self._mode
        return part
