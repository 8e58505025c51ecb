"""Distances as a symmetric matrix, and as the vector of its upper triangle."""

import numpy as np
from scipy.spatial import distance

from ...._define import rrule
from ...._types import Array, Cotangents, Pullback
from ..._offer import offer


@offer(distance.squareform, rrule)
def squareform(X: Array, force: str = "no", checks: bool = True) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        if X.ndim == 1:
            return squareform(dy + dy.T, checks=False), None, None
        return squareform(dy)[: len(X), : len(X)] * ~np.tri(len(X), dtype=bool), None, None

    return squareform(X, force, checks), pullback
