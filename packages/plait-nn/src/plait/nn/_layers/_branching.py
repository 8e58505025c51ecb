"""Layers that send values along several paths, and join the results."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import ShapeError, name_layer
from .._module import Module
from .._plain import as_plain
from .._types import Array, Layer
from ._container import Container
from ._settings import check_layer

Connection = Callable[..., Any]


class _Branches(Container):
    def __init__(self, /, *layers: Layer, **named: Layer) -> None:
        if not (layers or named):
            raise TypeError(f"{type(self).__name__} needs at least one layer.")
        super().__init__(*layers, **named)


class _JoinedBranches(_Branches):
    def __init__(self, connection: Connection, /, *layers: Layer, **named: Layer) -> None:
        self.connection = _checked_connection(self, connection)
        super().__init__(*layers, **named)

    def _inputs_for_each(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """Give one input for each layer: a lone input goes to all of them."""
        if len(inputs) == 1:
            return inputs * len(self.layers)
        if len(inputs) != len(self.layers):
            raise ValueError(
                f"{name_layer(self)} has {len(self.layers)} layers, and got {len(inputs)} inputs. "
                "Give it one input, or one for each layer."
            )
        return inputs


class Parallel(_JoinedBranches):
    """Apply several layers side by side, and give ``connection(*outputs)``.

    One input goes to every layer. Several inputs, or a tuple of them, go one to each layer, or all
    through the same layer if there is only one. A NumPy function of two arrays, such as ``np.add``,
    joins any number of outputs.

    >>> from plait import nn
    >>> side_by_side = lambda *outputs: np.concatenate(outputs, axis=-1)
    >>> Parallel(side_by_side, nn.Dense(4, 2), nn.Dense(4, 3))(np.ones((8, 4), np.float32)).shape
    (8, 5)
    """

    def __call__(self, x: Any, /, *more: Any) -> Any:
        inputs, layers = _unpacked(x, more), list(self)
        if len(layers) == 1:
            outputs = [layers[0](each) for each in inputs]
        else:
            pairs = zip(layers, self._inputs_for_each(inputs), strict=True)
            outputs = [layer(each) for layer, each in pairs]
        return _connect(self, outputs)


class SkipConnection(Module):
    """Give ``connection(layer(x), x)``. By default that is their sum: a residual block.

    >>> SkipConnection(np.square)(np.array([2.0, 3.0]))
    array([ 6., 12.])
    """

    def __init__(self, layer: Layer, connection: Connection = np.add) -> None:
        check_layer(self, "layer", layer)
        self.layer = layer
        self.connection = _checked_connection(self, connection)

    def __call__(self, x: Any) -> Any:
        return _connect(self, [self.layer(x), x])


class Maxout(_Branches):
    """Give the largest of several layers' outputs, element by element. They must have one shape.

    >>> Maxout(np.negative, np.square)(np.array([-0.5, 3.0]))
    array([0.5, 9. ])
    """

    def __call__(self, x: Any) -> Array:
        outputs = [as_plain(layer(x)) for layer in self]
        shapes = [output.shape for output in outputs]
        if any(shape != shapes[0] for shape in shapes):
            raise ShapeError(f"{name_layer(self)} needs outputs of one shape, and got {shapes}.")
        return np.max(np.stack(outputs), axis=0)


class PairwiseFusion(_JoinedBranches):
    """Apply layers in turn, joining a further input to each output. Give the tuple of outputs.

    That is ``y1 = layer1(x1)``, ``y2 = layer2(connection(y1, x2))``, and so on. The inputs are
    one for each layer, or a tuple of them, or a single one that stands for all.

    >>> PairwiseFusion(np.add, np.square, np.negative)(np.array([3.0]), np.array([1.0]))
    (array([9.]), array([-10.]))
    """

    def __call__(self, x: Any, /, *more: Any) -> tuple[Any, ...]:
        inputs = self._inputs_for_each(_unpacked(x, more))
        outputs: list[Any] = []
        for layer, each in zip(self, inputs, strict=True):
            outputs.append(layer(_connect(self, [outputs[-1], each]) if outputs else each))
        return tuple(outputs)


def _unpacked(x: Any, more: tuple[Any, ...]) -> tuple[Any, ...]:
    """Take a lone tuple for several inputs, since that is all that a chain can pass on."""
    return x if type(x) is tuple and not more else (x, *more)


def _connect(layer: Parallel | SkipConnection | PairwiseFusion, values: list[Any]) -> Any:
    connection = layer.connection
    is_binary_ufunc = isinstance(connection, np.ufunc) and connection.nin == 2
    if not (is_binary_ufunc or connection is operator.add or connection is operator.mul):
        return connection(*values)
    values = [as_plain(value) for value in values]
    if not is_binary_ufunc or connection.signature is None:  # type: ignore[attr-defined]
        _check_broadcast(layer, [np.shape(value) for value in values])
    return functools.reduce(connection, values)  # A ufunc would write into a third argument.


def _check_broadcast(layer: Module, shapes: list[tuple[int, ...]]) -> None:
    if len(set(shapes)) > 1:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise ShapeError(
                f"{name_layer(layer)} joins its branches element by element, and they have shapes "
                f"{shapes}. Make the shapes agree, or pass another connection."
            ) from None


def _checked_connection(layer: Module, connection: Connection) -> Connection:
    check_layer(layer, "connection", connection)
    if connection in (np.concatenate, np.hstack, np.stack, np.sum, sum):
        raise TypeError(
            f"{type(layer).__name__} calls its connection with one argument for each branch, but "
            f"{connection.__name__} takes a list. Wrap it, as in "
            "lambda *parts: np.concatenate(parts, axis=-1), or for a sum pass np.add."
        )
    return connection
