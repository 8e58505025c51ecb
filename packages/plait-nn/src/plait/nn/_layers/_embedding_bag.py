"""One vector for each bag of ids."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from plait import devices, rules

from .._errors import name_layer, shape_error
from .._inputs import as_indices, beside
from .._kernels._arrays import narrowed, widened
from .._kernels._embedding import embedding_gradient
from .._module import Module
from .._ops._embedding import lookup
from .._parameters import Init, ParameterMaker, Seed, check_sizes
from .._types import Array, Pullback
from ..init import normal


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
        ids, lengths = self._flatten_bags(ids, offsets)
        leading, lengths = lengths.shape, lengths.ravel()
        vectors = widened(lookup(self.weight, ids))
        bags = beside(np.repeat(np.arange(lengths.size), lengths), ids)
        if self.reduction == "max":
            vectors = np.where(_is_first_peak(vectors, bags, lengths.size), vectors, 0)
        pooled = _bag_sums(vectors, bags, lengths.size)
        if self.reduction == "mean":
            pooled = pooled / beside(np.maximum(lengths, 1)[:, None].astype(pooled.dtype), ids)
        return np.reshape(narrowed(pooled, self.weight), (*leading, self.weight.shape[1]))

    def _flatten_bags(self, ids: Any, offsets: Any) -> tuple[Array, Array]:
        """Give all the ids as a vector, and on the host the length of each bag."""
        lengths = None
        if offsets is None and isinstance(ids, list) and ids and np.ndim(ids[0]) == 1:
            lengths = np.array([len(bag) for bag in ids])
            ids = np.concatenate([bag for bag in ids if len(bag)]) if lengths.any() else []
        ids = as_indices(self, ids, "ids", len(self.weight), self.weight)
        if ids.ndim == 0 or (offsets is not None and ids.ndim != 1):
            raise shape_error(self, "ids of shape (..., bag), or a vector with offsets", ids)
        if offsets is not None:
            lengths = self._lengths_from(offsets, len(ids))
        elif lengths is None:
            lengths = np.full(ids.shape[:-1], ids.shape[-1])
        return np.ravel(ids), lengths

    def _lengths_from(self, offsets: Any, total: int) -> Array:
        offsets = devices.cpu(as_indices(self, offsets, "offsets", total + 1, self.weight))
        if offsets.ndim != 1:
            raise shape_error(self, "a vector of offsets", offsets)
        lengths = np.diff(offsets.astype(np.intp), append=total)
        if lengths.sum() != total or (lengths < 0).any():
            raise ValueError(
                f"{name_layer(self)} needs offsets that start at 0 and never fall, and got "
                f"{offsets}."
            )
        return lengths

    def _settings(self) -> dict[str, Any]:
        count, size = self.weight.shape
        return {"count": count, "size": size, "reduction": self.reduction}


@rules.primitive
def _bag_sums(vectors: Array, bags: Array, count: int) -> Array:
    return embedding_gradient(vectors, bags, count)  # Which adds each row to the row it names.


@rules.rrule(_bag_sums)
def _bag_sums_rule(vectors: Array, bags: Array, count: int) -> tuple[Array, Pullback]:
    return _bag_sums(vectors, bags, count), lambda dy: (dy[bags], None, None)


@rules.non_differentiable
def _is_first_peak(vectors: Array, bags: Array, count: int) -> Array:
    """Mark one largest element for each bag and feature. NaN counts as the largest."""
    peaks = np.full_like(vectors, -np.inf, shape=(count, vectors.shape[1]))
    with np.errstate(invalid="ignore"):
        np.maximum.at(peaks, bags, vectors)
    is_peak = (vectors == peaks[bags]) | np.isnan(vectors)
    places = np.arange(len(vectors), dtype=np.int32, like=vectors)[:, None]
    first = np.full_like(places, len(vectors), shape=peaks.shape)
    np.minimum.at(first, bags, np.where(is_peak, places, len(vectors)))
    return first[bags] == places
