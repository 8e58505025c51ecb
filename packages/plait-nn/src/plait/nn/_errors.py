"""Errors that name a layer by its place in the model."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from plait import devices, functors
from plait.rules.engine import inspection

from ._module import Module
from ._printing import call_of


class ShapeError(ValueError):
    """An array does not have the shape that a layer or a loss needs.

    >>> import numpy as np
    >>> from plait import nn
    >>> nn.Chain(nn.relu, nn.Dense(3, 1))(np.ones((8, 2), np.float32))
    Traceback (most recent call last):
    plait.nn.ShapeError: layers.1 (Dense(3, 1)) needs 3 features on the last axis, and got shape
    (8, 2).
    """

    __module__ = "plait.nn"


class RangeError(ValueError, IndexError):
    """An integer, such as a token id, is outside the range that a layer serves."""


def shape_error(layer: Any, needs: str, x: Any) -> ShapeError:
    """The error for a layer that ``needs`` something of an array, and was given ``x``."""
    return ShapeError(f"{name_layer(layer)} needs {needs}, and got shape {x.shape}.")


def require_of_layer(layer: Any, condition: Any, error: Callable[[str], Exception]) -> None:
    """Raise ``error(name of the layer)`` unless a boolean, perhaps still on a device, is true."""
    if isinstance(condition, bool | np.bool_) and condition:
        return
    # A device may answer many steps later. To keep the layer and its models until then would keep
    # each step's copy of all their parameters.
    name = name_layer(layer)
    devices.extend.require(condition, lambda: error(name))


def check_tree(model: Any) -> None:
    """Refuse a model that a walk cannot see into, and so would silently leave as it is."""
    is_leaf = any(leaf is model for leaf in functors.fleaves(model))
    if not is_leaf or functors.is_array(model) or functors.trainables(model):
        return
    parts = functors.fcollect(getattr(model, "__dict__", {}))
    if any(isinstance(part, Module) or functors.is_array(part) for part in parts):
        raise TypeError(
            f"The model, a {type(model).__name__}, holds layers or arrays, but is not a tree. Make "
            "its class an nn.Module, or mark it with @functor."
        )


@inspection
def name_layer(layer: Any) -> str:
    """Name a running layer, as ``layers.2 (Dense(128, 10))``. A string stands for itself.

    The path is found from the models on the call stack, so that layers need not know their place.
    """
    if isinstance(layer, str):
        return layer
    call = call_of(layer) or type(layer).__name__
    for model in reversed(_running_models()):
        for path, leaf in functors.fleaves_with_path(model, is_leaf=lambda node: node is layer):
            if leaf is layer and path:
                return f"{path} ({call})"
    return call


def _running_models() -> list[Any]:
    """List the objects whose methods are running and may hold layers, innermost first."""
    models = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if isinstance(owner, Module) or frame.f_code.co_name == "__call__":
                models.append(owner)
        frame = frame.f_back
    return models
