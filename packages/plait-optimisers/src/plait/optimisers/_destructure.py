"""A model as one flat vector, for code that knows nothing of trees."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import devices, functors

from ._arrays import as_array, as_leaf
from ._rule import Array, is_recording


def destructure(model: Any) -> tuple[Array, Callable[[Array], Any]]:
    """Copy a model's parameters into one vector, and give a function that makes a model from one.

    A tied parameter is in the vector once, and a gradient is ordered as its model is. The vector
    has the parameters' common dtype. ``rebuild`` copies, restores dtypes and ties, and can be
    differentiated.

    >>> vector, rebuild = destructure({"weight": np.ones((1, 2)), "offset": 3.0, "name": "line"})
    >>> vector
    array([1., 1., 3.])
    >>> rebuild(2 * vector)
    {'weight': array([[2., 2.]]), 'offset': 6.0, 'name': 'line'}
    """
    if hasattr(model, "__plait_gradient_tree__"):  # The implicit style's, in its Params' order.
        model = list(model.values())
    flat = functors.flatten(model)
    functors.check_trainable(flat)
    leaves = flat.parameters
    if not leaves and any(leaf is model for leaf in flat.leaves):
        raise TypeError(
            f"destructure needs a tree of parameters, and got a {type(model).__name__}. A class "
            "that holds them must be an nn.Module or a @functor."
        )
    parts = _as_arrays(leaves, devices.device_of(model))
    vector = np.concatenate([part.reshape(-1) for part in parts]) if parts else np.zeros(0)
    if functors.is_bfloat16(vector.dtype):  # A search along it needs float32's arithmetic.
        vector = vector.astype(np.float32)
    stops = list(itertools.accumulate(part.size for part in parts))
    size = vector.size

    def rebuild(vector: Array) -> Any:
        if not hasattr(vector, "dtype"):
            vector = np.array(vector)
        if vector.shape != (size,):
            raise ValueError(
                f"The model has {size} parameters, so rebuild takes a vector of shape ({size},), "
                f"and got shape {vector.shape}."
            )
        pieces = []
        for leaf, part, stop in zip(leaves, parts, stops, strict=True):
            piece = vector[stop - part.size : stop].reshape(part.shape)
            if part.dtype.kind != "c" and piece.dtype.kind == "c":
                piece = np.real(piece)
            pieces.append(as_leaf(leaf, piece.astype(part.dtype)))
        return flat.with_parameters(pieces)

    return vector, rebuild


def _as_arrays(leaves: list[Any], device: str) -> list[Array]:
    """A number joins the model's arrays on their device."""

    def convert(leaf: Any) -> Array:
        if is_recording(leaf):
            return leaf
        return as_array(leaf) if functors.is_array(leaf) else devices.to(as_array(leaf), device)

    return [convert(leaf) for leaf in leaves]
