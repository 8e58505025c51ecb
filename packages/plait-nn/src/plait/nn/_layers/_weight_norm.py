"""Learning the length of a layer's weights apart from their direction."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from plait import devices, functors

from .._arrays import narrowed, sums, widened
from .._module import Module
from .._types import Array


class WeightNorm(Module):
    """Run a layer with ``scale * weight / norm(weight)`` in place of one of its weights.

    There is one norm for each position on ``axis``, which by default is each output. At first the
    result is the same as the layer's own. ``name`` is the attribute that holds the weight.

    Attributes:
        layer: The layer, whose weight now gives only the direction.
        scale: A vector, with the length for each position on ``axis``.

    >>> from plait import nn
    >>> layer = WeightNorm(nn.Dense(2, 1, init=[[3], [4]]))
    >>> layer.scale
    array([5.], dtype=float32)
    >>> layer.scale *= 2
    >>> layer.folded().weight.ravel()
    array([6., 8.], dtype=float32)
    """

    def __init__(self, layer: Any, name: str = "weight", *, axis: int = -1) -> None:
        weight: Array = getattr(layer, name, None)
        if not functors.is_array(weight) or not any(
            leaf is weight for leaf in functors.trainables(layer)
        ):
            raise ValueError(
                f"WeightNorm needs the name of one of the layer's parameters, and "
                f"{type(layer).__name__} has none named {name!r}."
            )
        self.layer = layer
        self.name = name
        self.axis = normalize_axis_index(axis, weight.ndim)
        plain = devices.unwrap(weight)
        scale = np.ravel(self._norms(plain))
        if not scale.all():
            raise ValueError(
                f"WeightNorm got a {name} that is all zero at some position on axis {axis}, and so "
                "has no direction. Initialise it with values that are not zero."
            )
        self.scale = devices.rewrap(weight, scale)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.folded()(*args, **kwargs)

    def folded(self) -> Any:
        """Give a plain layer that computes the same, and shares all its other parameters."""
        direction = getattr(self.layer, self.name)
        norms = self._norms(direction)
        weight = direction * (np.reshape(self.scale, norms.shape) / norms)
        return _replacing(self.layer, direction, weight)

    def _norms(self, weight: Array) -> Array:
        others = tuple(axis for axis in range(weight.ndim) if axis != self.axis)
        squares = sums(np.square(widened(weight)), others)
        return narrowed(np.sqrt(squares), weight)


def _replacing(layer: Any, old: Array, new: Array) -> Any:
    return functors.fmap(lambda leaf: new if leaf is old else leaf, layer)
