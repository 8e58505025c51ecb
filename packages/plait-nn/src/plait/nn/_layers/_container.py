"""The base of the layers that hold a list of other layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._module import Module
from .._types import Layer
from ._settings import check_layer


class Container(Module):
    """Holds layers, and is indexed by their positions or names.

    Attributes:
        layers: A list, or a dict if the layers were named.
    """

    layers: Any

    def __init__(self, /, *layers: Layer, **named: Layer) -> None:
        if layers and named:
            raise TypeError(
                f"{type(self).__name__} takes its layers by position or by name. Name all, or none."
            )
        for key, layer in named.items() or enumerate(layers):
            check_layer(self, f"item layers.{key}", layer)
        self.layers = named or list(layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers.values() if isinstance(self.layers, dict) else self.layers)

    def __getitem__(self, key: int | str) -> Any:
        if not isinstance(key, str):
            return list(self)[key]
        names = list(self.layers) if isinstance(self.layers, dict) else []
        if key not in names:
            raise KeyError(
                f"{type(self).__name__} has no layer {key!r}. Its layers have "
                f"{names or 'no names'}."
            )
        return self.layers[key]
