"""Cutting data into batches."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from plait import functors
from plait.devices.frames import as_numbers

from ._distributed.world import Solo, World, world_of
from ._sources import Rows, is_data_set, take


class DataLoader:
    """The batches of a tree of arrays, which all have one sample per row. Iterate once an epoch.

    A batch is a tree like ``data``. Its arrays are views unless they are shuffled. A leaf may
    also be memory-mapped, or any data set with ``len`` and ``[index]``, whose samples are stacked.
    Only the samples of the batch are read.

    Args:
        shuffle: Draw a new order for each epoch from ``rng``, a generator or a seed.
        drop_last: Leave out a last batch that is short.
        distributed: True, or a `World`, gives each rank its share of every batch. False keeps
            batches whole even in a distributed `fit`, for data that is already one rank's own.

    >>> for x, y in DataLoader((np.ones((5, 3)), np.arange(5)), 2):
    ...     print(x.shape, y)
    (2, 3) [0 1]
    (2, 3) [2 3]
    (1, 3) [4]
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        rng: np.random.Generator | int | None = None,
        distributed: bool | World | None = None,
    ) -> None:
        if not hasattr(batch_size, "__index__") or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, and got {batch_size!r}.")
        self.batch_size = operator.index(batch_size)
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.rng = np.random.default_rng(rng)
        self._world = None if distributed is None else world_of(distributed)
        self._flat = functors.flatten(data, is_leaf=is_data_set)
        self._count = _count_samples(self._flat)
        # Whole, so that a batch's dtype does not depend on whether it has a missing value.
        self._sources = list(map(as_numbers, self._flat.leaves))

    def __len__(self) -> int:
        whole, rest = divmod(self._count, self.batch_size)
        return whole + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        return (batch for batch, _ in self._weighted(Solo()))

    def _weighted(self, world: Solo) -> Iterator[tuple[Any, float]]:
        """Yield this rank's batches, each with the number of samples that it stands for."""
        world = self._world or world
        sizes = world.gather((self._count, self.batch_size, self.drop_last))
        if len(set(sizes)) > 1:
            raise ValueError(
                f"The ranks share out one data set, but their (samples, batch_size, drop_last) are "
                f"{sizes}. If each has its own data, pass distributed=False to DataLoader."
            )
        # The ranks' generators need not agree, so the first rank's order holds.
        order = world.share(self.rng.permutation(self._count) if self.shuffle else None)
        for first in range(0, len(self) * self.batch_size, self.batch_size):
            start, stop, weight = _shard(first, min(first + self.batch_size, self._count), world)
            yield self._read(slice(start, stop) if order is None else order[start:stop]), weight

    def _read(self, rows: Rows) -> Any:
        leaves = self._sources
        return self._flat.rebuild([None if leaf is None else take(leaf, rows) for leaf in leaves])


def _shard(start: int, stop: int, world: Solo) -> tuple[int, int, float]:
    count = stop - start
    if count < world.size:  # All take the whole batch, so that no loss sees an empty one.
        return start, stop, count / world.size
    first, last = (start + count * rank // world.size for rank in (world.rank, world.rank + 1))
    return first, last, last - first


def _count_samples(flat: functors.Flattened) -> int:
    lengths = {}
    for path, leaf in zip(flat.paths(), flat.leaves, strict=True):
        if leaf is None:
            continue
        if not is_data_set(leaf) or getattr(leaf, "shape", None) == ():
            raise TypeError(
                f"The data at {path.describe()}, of type {type(leaf).__name__}, has no rows. Each "
                "leaf must be an array or a data set, with one sample per row."
            )
        if isinstance(leaf, Mapping) and 0 not in leaf:
            raise TypeError(
                f"The data at {path.describe()}, of type {type(leaf).__name__}, is indexed by name "
                "and not by sample. Convert it with dict()."
            )
        lengths[path.describe()] = leaf.shape[0] if functors.is_sparse(leaf) else len(leaf)
    if not lengths:
        raise ValueError("The data holds no arrays. Pass a tree of them, such as (x, y).")
    first, count = next(iter(lengths.items()))
    for name, length in lengths.items():
        if length != count:
            raise ValueError(
                f"The data has unequal lengths: {first} has {count} samples, and {name} has "
                f"{length}. Each array must have one sample per row of its first axis. Join a "
                "list of samples with np.stack."
            )
    return count
