"""A table of vectors, one for each token."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._inputs import as_features, as_indices
from .._module import Module
from .._ops._dense import dense_transposed
from .._ops._embedding import lookup
from .._types import Array, Seed
from ..init import normal
from ._parameters import Init, ParameterMaker
from ._settings import check_sizes


class Embedding(Module):
    """Look up a vector for each integer id, from shape ``(...)`` to ``(..., size)``.

    An id that is negative, or not less than ``count``, is an error.

    Attributes:
        weight: ``(count, size)``.

    >>> Embedding(3, 2, init=[[0, 1], [2, 3], [4, 5]])([2, 0])
    array([[4., 5.],
           [0., 1.]], dtype=float32)
    """

    def __init__(
        self,
        count: int,
        size: int,
        *,
        init: Init = normal,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        check_sizes(self, count=count, size=size)
        self.weight = ParameterMaker(self, rng, dtype).weight(init, (count, size))

    def __call__(self, ids: Array) -> Array:
        weight = self.weight
        return lookup(weight, as_indices(self, ids, "ids", weight.shape[0], weight))

    def attend(self, x: Array) -> Array:
        """Score ``(..., size)`` against every vector, giving ``(..., count)``: a tied output layer.

        >>> Embedding(3, 2, init=[[0, 1], [2, 3], [4, 5]]).attend([1, 0])
        array([0., 2., 4.], dtype=float32)
        """
        weight = self.weight
        return dense_transposed(as_features(self, x, weight, weight.shape[1]), weight)

    def _settings(self) -> dict[str, Any]:
        return {"count": self.weight.shape[0], "size": self.weight.shape[1]}
