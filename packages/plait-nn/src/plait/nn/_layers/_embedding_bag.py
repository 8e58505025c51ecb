"""One vector for each bag of ids."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from .._errors import require_of_layer, shape_error
from .._inputs import as_indices
from .._module import Module
from .._ops._embedding import lookup, pool_bags
from .._types import Array, Seed
from ..init import normal
from ._parameters import Init, ParameterMaker
from ._settings import check_sizes


class EmbeddingBag(Module):
    """Look up a vector for each id, and give the mean, sum or maximum of each bag of them.

    Bags are given in one of three ways. An empty bag gives zeros.

    - An array ``(..., bag)`` gives ``(..., size)``.
    - A list of sequences, of any lengths, gives ``(bags, size)``.
    - A vector of ids, with the ``offsets`` at which bags start, gives ``(bags, size)``.

    Attributes:
        weight: ``(count, size)``.

    >>> layer = EmbeddingBag(3, 1, init=[[1], [2], [6]])
    >>> layer([[0, 1, 2], [], [1]]).ravel()
    array([3., 0., 2.], dtype=float32)
    >>> layer(np.array([0, 1, 2, 1]), offsets=[0, 3, 3]).ravel()
    array([3., 0., 2.], dtype=float32)
    """

    def __init__(
        self,
        count: int,
        size: int,
        reduction: Literal["mean", "sum", "max"] = "mean",
        *,
        init: Init = normal,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, count=count, size=size)
        if reduction not in ("mean", "sum", "max"):
            raise ValueError(
                f"EmbeddingBag needs a reduction of 'mean', 'sum' or 'max', and got {reduction!r}."
            )
        self.weight = ParameterMaker(self, rng, dtype).weight(init, (count, size))
        self.reduction = reduction

    def __call__(self, ids: Any, offsets: Any = None) -> Array:
        if offsets is None and isinstance(ids, list | tuple) and ids and np.ndim(ids[0]) == 1:
            ids, offsets = _joined(ids)
        ids = as_indices(self, ids, "ids", len(self.weight), self.weight)
        if ids.ndim == 0 or (offsets is not None and ids.ndim != 1):
            raise shape_error(self, "ids of shape (..., bag), or a vector with offsets", ids)
        if offsets is None:
            leading = ids.shape[:-1]
            ends = ids.shape[-1] * np.arange(1, math.prod(leading) + 1, like=ids)
        else:
            ends = self._ends_from(offsets, ids)
            leading = ends.shape
        pooled = pool_bags(lookup(self.weight, np.ravel(ids)), ends, self.reduction)
        return np.reshape(pooled, (*leading, self.weight.shape[1]))

    def _ends_from(self, offsets: Any, ids: Array) -> Array:
        """Give the place after each bag's last id. The offsets are checked on their own device."""
        offsets = as_indices(self, offsets, "offsets", len(ids) + 1, ids).astype(np.intp)
        if offsets.ndim != 1 or (len(ids) and not len(offsets)):
            raise shape_error(self, "a vector of offsets, with one for each bag", offsets)
        bounds = np.concatenate([offsets, np.full_like(offsets, len(ids), shape=(1,))])
        require_of_layer(
            self,
            (bounds[0] == 0) & np.all(bounds[1:] >= offsets),
            lambda name: ValueError(
                f"{name} needs offsets that start at 0 and never fall, and got {offsets}."
            ),
        )
        return bounds[1:]

    def _settings(self) -> dict[str, Any]:
        return {"count": self.weight.shape[0], "size": self.weight.shape[1]}


def _joined(bags: Any) -> tuple[Any, Array]:
    """Give a list of bags as one sequence of ids, and the offsets at which they start."""
    filled = [bag for bag in bags if len(bag)]  # An empty list would be taken for floats.
    offsets = np.cumsum([0, *[len(bag) for bag in bags[:-1]]])
    return np.concatenate(filled) if filled else [], offsets
