"""Cutting data into batches."""

import copy
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.frames import as_numbers

from ._distributed.world import Solo, World, world_of
from ._generators import Generators, generators_held_by
from ._samplers import Sampler, check_sampler, sampled
from ._sources import Rows, common_device, is_data_set, sample, take
from ._workers import prefetched


class DataLoader:
    """The batches of a tree of arrays, which all have one sample per row. Iterate once an epoch.

    A batch is a tree like ``data``. Its arrays are views unless they are shuffled. A leaf may
    also be memory-mapped, or any data set with ``len`` and ``[index]``, whose samples are stacked.
    Only the samples of the batch are read.

    Args:
        shuffle: Draw a new order for each epoch from ``rng``, a generator or a seed.
        drop_last: Leave out a last batch that is short.
        sampler: The indices of an epoch's samples, or a function of ``rng`` that draws them. With
            no ``batch_size``, it gives the indices of each batch.
        collate: Makes a batch of a list of samples, in the place of stacking. If it has a
            parameter ``rng``, that is given a generator which belongs to the batch.
        workers: Threads that read batches ahead. The batches are the same for any number.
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
        batch_size: int | None = None,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        rng: np.random.Generator | int | None = None,
        sampler: Sampler | None = None,
        collate: Callable[..., Any] | None = None,
        workers: int = 0,
        distributed: bool | World | None = None,
    ) -> None:
        is_sized = hasattr(batch_size, "__index__") and operator.index(batch_size or 0) > 0
        if not is_sized and (batch_size is not None or sampler is None):
            raise ValueError(f"batch_size must be a positive integer, and got {batch_size!r}.")
        if not hasattr(workers, "__index__") or workers < 0:
            raise ValueError(f"workers must be an integer that is not negative, not {workers!r}.")
        if collate is not None and not callable(collate):
            raise TypeError(f"collate must be a function of a list of samples, not {collate!r}.")
        if sampler is not None:
            check_sampler(sampler, shuffle)
        self.batch_size = None if batch_size is None else operator.index(batch_size)
        self.sampler, self.collate, self._workers = sampler, collate, operator.index(workers)
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.rng = np.random.default_rng(rng)
        self._world = None if distributed is None else world_of(distributed)
        self._flat = functors.flatten(data, is_leaf=is_data_set if collate is None else _is_column)
        self._count = _count_samples(self._flat)
        # Whole, so that a batch's dtype does not depend on whether it has a missing value.
        self._sources = list(map(as_numbers, self._flat.leaves))

    def __len__(self) -> int:
        if self.sampler is None or isinstance(self.sampler, Sized):
            count = self._count if self.sampler is None else len(self.sampler)
            whole, rest = divmod(count, self.batch_size or 1)
            return whole + (rest > 0 and not self.drop_last)
        if isinstance(self.sampler, Iterable):
            raise TypeError("The loader has no length, since its sampler has none.")
        return len(self._plan(copy.deepcopy(self.rng))[1]) - 1

    def __iter__(self) -> Iterator[Any]:
        for batch, _ in self._weighted(Solo()):
            yield batch

    def _weighted(
        self, world: Solo, skip: int = 0, note: Callable[[Any], None] | None = None
    ) -> Iterator[tuple[Any, float]]:
        """Give this rank's batches, each with the number of samples that it stands for.

        The epoch's draws from ``rng`` are made at once, so no batch depends on when it is read.
        ``note`` is given the order that a sampler chose.
        """
        world = self._world or world
        sizes = world.gather((self._count, self.batch_size, self.drop_last))
        if len(set(sizes)) > 1:
            raise ValueError(
                f"The ranks share out one data set, but their (samples, batch_size, drop_last) are "
                f"{sizes}. If each has its own data, pass distributed=False to DataLoader."
            )
        plan = self._plan(self.rng)
        seed = self.rng.bytes(16) if _takes_rng(self.collate) else None
        # The ranks' generators need not agree, so the first rank's draws hold.
        (order, edges), seed = world.share((plan, seed))
        if note is not None and self.sampler is not None:
            note(order)
        device = common_device(source for source in self._sources if source is not None)
        if order is not None and self.collate is None and device != "cpu":
            order = devices.to(order, device)  # Once, and not for each batch.

        def read(at: int) -> tuple[Any, float]:
            start, stop, weight = _shard(int(edges[at]), int(edges[at + 1]), world)
            rows = slice(start, stop) if order is None else order[start:stop]
            keywords = {} if seed is None else {"rng": np.random.default_rng([*seed, start])}
            return self._read(rows, keywords), weight

        shared = self._generators() if self._workers else {}
        return prefetched(read, range(skip, len(edges) - 1), self._workers, shared)

    def _plan(self, rng: np.random.Generator) -> tuple[Any, Any]:
        """The order of an epoch's samples, if it is not their own, and the edges of its batches."""
        if self.sampler is None:
            return rng.permutation(self._count) if self.shuffle else None, self._edges(self._count)
        order, edges = sampled(self.sampler, rng, self._count, self.batch_size is None)
        return order, self._edges(len(order)) if edges is None else edges

    def _edges(self, count: int) -> Any:
        size = self.batch_size or 1
        end = count - count % size if self.drop_last else count
        return np.append(np.arange(0, end, size), end)

    def _read(self, rows: Rows, keywords: dict[str, Any]) -> Any:
        if self.collate is None:
            return self._each(take, rows)
        indices = range(rows.start, rows.stop) if isinstance(rows, slice) else rows.tolist()
        return self.collate([self._each(sample, index) for index in indices], **keywords)

    def _each(self, read: Callable[[Any, Any], Any], where: Any) -> Any:
        return self._flat.rebuild([None if x is None else read(x, where) for x in self._sources])

    def _generators(self) -> Generators:
        """Those that reading a batch may draw from."""
        holders = {str(at): source for at, source in enumerate(self._sources)}
        return generators_held_by(holders | {"collate": self.collate})


def _is_column(node: Any) -> bool:
    """A collate function is for samples that differ in shape, which come in lists."""
    return isinstance(node, list) or is_data_set(node)


def _takes_rng(collate: Any) -> bool:
    try:
        parameter = inspect.signature(collate).parameters.get("rng")
    except (TypeError, ValueError):
        return False
    return parameter is not None and parameter.default in (parameter.empty, None)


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
        if not _is_column(leaf) or getattr(leaf, "shape", None) == ():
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
