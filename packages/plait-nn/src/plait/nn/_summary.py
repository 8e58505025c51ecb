"""A table of a model's layers, with the shape of each one's output."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import devices, functors

from ._layers._chain import Chain
from ._layers._embedding import Embedding
from ._layers._embedding_bag import EmbeddingBag
from ._modes import testmode
from ._module import Module
from ._printing import call_of, count_parameters


class _Table(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


@dataclass
class _Row:
    path: str
    layer: str
    parameters: int
    outputs: list[str] = field(default_factory=list)

    def watching(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            output = call(*args, **kwargs)
            if (shape := _shape_of(output)) not in self.outputs:
                self.outputs.append(shape)
            return output

        return watched


def summary(
    model: Any,
    input_shape: tuple[int, ...],
    *more_shapes: tuple[int, ...],
    dtype: DTypeLike | None = None,
) -> str:
    """Tabulate a model's layers, their output shapes and their counts of parameters.

    A copy of the model runs once in test mode, on zeros of each shape, batch axis included. By
    default they have the dtype of the model's first parameter, or are ids if that is an embedding.

    >>> from plait import nn
    >>> summary(nn.Chain(nn.Dense(4, 8), nn.relu, nn.Dense(8, 2)), (32, 4))
    Path      Layer        Output   Parameters
              Chain        (32, 2)          58
    layers.0  Dense(4, 8)  (32, 8)          40
    layers.1  relu         (32, 8)
    layers.2  Dense(8, 2)  (32, 2)          18
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary needs an nn.Module, and got {model!r}. Put it in an nn.Chain.")
    dtype = _input_dtype(model) if dtype is None else dtype
    zeros = [np.zeros(shape, dtype) for shape in (input_shape, *more_shapes)]
    copy = testmode(functors.fmap(lambda leaf: leaf, model))
    rows = list(_watch(copy, functors.KeyPath(), set()))
    copy(*devices.to(zeros, devices.device_of(model)))
    return _tabulate(rows)


def _input_dtype(model: Module) -> DTypeLike:
    first = next(iter(functors.trainables(model)), None)
    for part in functors.fcollect(model):
        if isinstance(part, Embedding | EmbeddingBag) and part.weight is first:
            return np.intp
    return getattr(first, "dtype", np.float32)


def _watch(layer: Any, path: functors.KeyPath, seen: set[int]) -> Iterator[_Row]:
    """Make a layer, and those below it, note their outputs in the rows that this yields."""
    seen.add(id(layer))
    cls, call = type(layer), call_of(layer)
    row = _Row(str(path), call or cls.__name__, count_parameters(layer))
    yield row
    if call is None:  # A layer that prints as one line is one row.
        yield from _watch_children(layer, path, seen)
    if callable(layer):
        # Python finds __call__ on the class, so the copy gets a class of its own.
        members = {"__call__": row.watching(cls.__call__), "__module__": cls.__module__}
        object.__setattr__(layer, "__class__", type(cls.__name__, (cls,), members))


def _watch_children(layer: Any, path: functors.KeyPath, seen: set[int]) -> Iterator[_Row]:
    def is_child(node: Any) -> bool:
        return node is not layer and isinstance(node, Module)

    for keys, child in functors.fleaves_with_path(layer, is_leaf=is_child):
        below = functors.KeyPath(*path, *keys)
        if is_child(child):
            if id(child) not in seen:
                yield from _watch(child, below, seen)
        elif isinstance(layer, Chain) and len(keys) == 2 and callable(child):
            row = _Row(str(below), getattr(child, "__name__", type(child).__name__), 0)
            layer.layers[keys[1]] = row.watching(child)
            yield row


def _shape_of(output: Any) -> str:
    if isinstance(output, tuple | list):
        return f"[{', '.join(map(_shape_of, output))}]"
    return str(getattr(output, "shape", type(output).__name__))


def _tabulate(rows: list[_Row]) -> str:
    cells = [("Path", "Layer", "Output", "Parameters")]
    for row in rows:
        count = f"{row.parameters:,}" if row.parameters else ""
        cells.append((row.path, row.layer, ", ".join(row.outputs) or "-", count))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>", widths, strict=True))
    return _Table("\n".join(layout.format(*line).rstrip() for line in cells))
