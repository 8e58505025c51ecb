"""The indices that a sampler gives for an epoch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

Sampler = Iterable[Any] | Callable[[np.random.Generator], Iterable[Any]]


def check_sampler(sampler: Any, shuffle: bool) -> None:
    if shuffle:
        raise ValueError("A sampler decides the order, so leave out shuffle=True.")
    if isinstance(sampler, Iterator) or not (isinstance(sampler, Iterable) or callable(sampler)):
        raise TypeError(
            f"sampler must give indices for every epoch, and is a {type(sampler).__name__}. Pass "
            "an array, an object that can be iterated again, or a function of rng."
        )


def sampled(
    sampler: Sampler, rng: np.random.Generator, count: int, gives_batches: bool
) -> tuple[Any, Any]:
    """Give all the indices in one array, and the edges of the batches if they came in batches."""
    items = sampler if isinstance(sampler, Iterable) else sampler(rng)
    if not gives_batches:
        return _checked(items, count, "With a batch_size, it gives single indices"), None
    fix = "With no batch_size, it gives a list of indices for each batch"
    batches = [rows for batch in items if len(rows := _checked(batch, count, fix))]
    return np.concatenate(batches or [[]]), np.cumsum([0, *map(len, batches)])


def _checked(items: Any, count: int, fix: str) -> Any:
    try:
        rows = np.asarray(items if hasattr(items, "shape") else list(items))
    except (TypeError, ValueError):  # A lone index, or lists of several lengths.
        rows = np.empty(())
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(f"The sampler did not give a flat sequence of integers. {fix}.")
    if (outside := rows[(rows < 0) | (rows >= count)]).size:
        raise IndexError(f"The sampler gave the index {outside[0]}, and there are {count} samples.")
    return rows.astype(np.intp)
